"""A scenario file as a collector, and each of its cases as a test."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from queuequake.errors import BadInput, Unavailable
from queuequake.execute.run import RunOptions
from queuequake.plan.cases import CasePlan, group_dependent_cases, plan_scenario
from queuequake.pytest_plugin.executor import CaseGroup, CaseGroupExecutor
from queuequake.pytest_plugin.hooks import RUN_KEY
from queuequake.scenario.load import load_scenario_file
lazy from queuequake.report.explain import explain_case

_EXECUTOR_KEY = pytest.StashKey[CaseGroupExecutor]()


def _build_run_options(config: pytest.Config) -> RunOptions:
    output_directory, seed = config.stash[RUN_KEY]
    arguments = config.option
    return RunOptions(
        output_directory=Path(output_directory),
        seed=seed,
        parallel=arguments.quake_parallel,
        override_arguments=arguments.quake_set,
        runtime=arguments.quake_runtime,
    )


class ScenarioFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        try:
            options = _build_run_options(self.config)
            scenario = load_scenario_file(Path(os.path.relpath(self.path)))
            cases = plan_scenario(scenario, options.overrides, runtime=options.runtime)
        except BadInput as error:
            raise self.CollectError(str(error)) from None
        groups = [
            CaseGroup(f"{self.path}::{members[0].name}", members) for members in group_dependent_cases(cases)
        ]
        for case in cases:
            group = next(group for group in groups if any(case is member for member in group.cases))
            yield CaseItem.from_parent(self, name=case.name, case=case, case_group=group)


class CaseItem(pytest.Item):
    def __init__(self, *, case: CasePlan, case_group: CaseGroup, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.case = case
        self.case_group = case_group
        self.add_marker("queuequake")

    def runtest(self) -> None:
        config = self.config
        try:
            if _EXECUTOR_KEY not in config.stash:
                config.stash[_EXECUTOR_KEY] = CaseGroupExecutor(
                    _build_run_options(config), is_xdist_worker=hasattr(config, "workerinput")
                )
                config.add_cleanup(config.stash[_EXECUTOR_KEY].close)
            result = config.stash[_EXECUTOR_KEY].get_result(
                self.case_group, upcoming_groups=self._iterate_upcoming_groups()
            )
        except (BadInput, Unavailable) as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        verdict = next(case for case in result.cases if case.case == self.case.name)
        self.user_properties += [("guarantee", verdict.guarantee), ("status", verdict.status)]
        if verdict.status != "pass":
            pytest.fail(explain_case(verdict), pytrace=False)

    def _iterate_upcoming_groups(self) -> Iterator[CaseGroup]:
        """Yield the groups of the following tests, up to the first that is not a scenario's case."""
        tests = self.session.items
        for test in tests[tests.index(self) + 1 :]:
            if not isinstance(test, CaseItem):
                return
            yield test.case_group

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.case.scenario.name} / {self.case.name}"
