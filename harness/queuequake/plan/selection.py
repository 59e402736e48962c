"""Selection of cases from a run's arguments."""

from collections.abc import Sequence

from queuequake.plan.cases import CasePlan, plan_scenario
from queuequake.platform import environments
from queuequake.scenario import catalog
from queuequake.scenario.load import Overrides, Scenario
from queuequake.trial.nemesis.fault import NeedsDependencies


def plan_run(
    sources: Sequence[str | Scenario], overrides: Overrides = (), *, runtime: str = "process"
) -> tuple[list[CasePlan], dict[str, str]]:
    """Return the cases to run, and the missing dependencies of each scenario that `all` skips."""
    selectors = [source for source in sources if isinstance(source, str)]
    scenarios = [
        *catalog.find_scenarios(selectors),
        *(source for source in sources if isinstance(source, Scenario)),
    ]
    selects_all = any(selector.lower() == "all" for selector in selectors)
    explicit_names = (
        {match.name for match in catalog.find_scenarios(each for each in selectors if each.lower() != "all")}
        if selects_all
        else None
    )
    cases, skipped = [], {}
    for scenario in scenarios:
        planned = plan_scenario(scenario, overrides, runtime=runtime)
        if (
            explicit_names is not None
            and scenario.name not in explicit_names
            and (missing := _list_missing_dependencies(planned))
        ):
            skipped[scenario.name] = f"{', '.join(missing)}; try `queuequake setup {scenario.group}`"
        else:
            cases += planned
    return cases, skipped


def _list_missing_dependencies(cases: Sequence[CasePlan]) -> list[str]:
    requirements = filter(None, (case.setup.case.requires for case in cases))
    missing = [name for requires in requirements for name in environments.list_missing_requirements(requires)]
    faults = (fault for case in cases for fault in case.setup.faults if isinstance(fault, NeedsDependencies))
    missing += [name for fault in faults for name in fault.list_missing_dependencies()]
    return list(dict.fromkeys(missing))
