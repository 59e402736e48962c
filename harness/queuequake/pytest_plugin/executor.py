"""Runs case groups for one pytest process: ahead of their tests, or exactly once across xdist workers."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
lazy import fcntl

from queuequake.check.result import Result
from queuequake.execute.pool import TrialPool
from queuequake.execute.run import Run, RunOptions
from queuequake.execute.runner import TrialScheduler
from queuequake.plan.cases import CasePlan
from queuequake.pytest_plugin.summary import GROUPS_DIRECTORY, REPORTED_MARKER
from queuequake.report.run_result import load_result


@dataclass(eq=False)
class CaseGroup:
    id: str
    cases: list[CasePlan]


class CaseGroupExecutor:
    def __init__(self, options: RunOptions, *, is_xdist_worker: bool) -> None:
        assert options.output_directory
        self._options = options
        self._is_xdist_worker = is_xdist_worker
        self._groups_directory = options.output_directory / GROUPS_DIRECTORY
        self._pool = TrialPool()
        self._scheduler = TrialScheduler(self._pool, seed=options.seed, parallel=options.parallel)
        self._runs: dict[CaseGroup, Run] = {}

    def get_result(self, group: CaseGroup, upcoming_groups: Iterable[CaseGroup]) -> Result:
        directory = self._get_group_directory(group)
        with self._acquire_lock(directory.name, exclusive=True):
            if (directory / REPORTED_MARKER).exists():
                return load_result(directory)
            with self._acquire_lock("machine", exclusive=any(case.is_exclusive for case in group.cases)):
                run = self._ensure_submitted(group)
                # Under xdist the next tests may be another process's.
                for upcoming_group in () if self._is_xdist_worker else upcoming_groups:
                    self._ensure_submitted(upcoming_group)
                run.wait_for_trials()
            (directory / REPORTED_MARKER).touch()
            return run.build_result()

    def close(self) -> None:
        self._pool.close()

    def _get_group_directory(self, group: CaseGroup) -> Path:
        return self._groups_directory / hashlib.sha256(group.id.encode(errors="replace")).hexdigest()[:12]

    def _ensure_submitted(self, group: CaseGroup) -> Run:
        if group not in self._runs:
            run = Run(
                self._pool,
                replace(self._options, output_directory=self._get_group_directory(group)),
                scheduler=self._scheduler,
            )
            self._runs[group] = run
            run.submit_cases(run.register_cases(group.cases))
        return self._runs[group]

    @contextmanager
    def _acquire_lock(self, name: str, *, exclusive: bool) -> Iterator[None]:
        self._groups_directory.mkdir(parents=True, exist_ok=True)
        with (self._groups_directory / f".{name}.lock").open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH)
            yield
