"""A queue of trials: started in order as capacity allows, and checked as they end."""

import logging
import os
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

lazy import msgspec

from queuequake.check.trial_result import TrialResult
from queuequake.errors import Unavailable
from queuequake.execute.pool import TrialPool
from queuequake.history.events import ErrorRecorded, TrialEnded
from queuequake.history.failure import TrialFailure
from queuequake.history.manifest import HISTORY_FILE
from queuequake.plan.cases import CasePlan
from queuequake.platform import environments
from queuequake.platform.scenario_secrets import add_scenario_secrets
from queuequake.platform.secrets import mask_secrets
from queuequake.report.trial_report import TrialReport, load_trial_report
from queuequake.trial.nemesis.fault import NeedsDependencies
from queuequake.trial.spec import CaseSetup, TrialSpec

# A trial mostly waits. An app's interpreters cost more to start than a reference queue's forks.
_SLOTS_PER_CORE = 4
_SLOTS_PER_APP_TRIAL = 2


@dataclass(eq=False, kw_only=True)
class TrialTask:
    """One trial of a case."""

    case: CasePlan
    number: int
    directory: Path
    hold: bool = False
    report: TrialReport | None = None  # once it has ended
    hold_instructions: list[str] | None = None  # with `hold`, how to reach its servers
    failure: TrialFailure | None = None

    @property
    def result(self) -> TrialResult | None:
        return self.report.result if self.report else None

    @property
    def history_path(self) -> Path:
        return self.directory / HISTORY_FILE


class TrialScheduler:
    def __init__(self, pool: TrialPool, *, seed: int, parallel: int | None = None) -> None:
        self._pool = pool
        self._seed = seed
        self._is_weighted = parallel is None
        self.capacity = parallel or _SLOTS_PER_CORE * (os.process_cpu_count() or 1)
        self._queued: deque[TrialTask] = deque()
        self._running: dict[int, TrialTask] = {}
        self._ended: deque[TrialTask] = deque()
        self._dependencies: dict[int, tuple[CaseSetup, dict[str, str] | Unavailable]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel_all()

    def submit_trial(self, case: CasePlan, number: int, directory: Path, *, hold: bool = False) -> TrialTask:
        """Queue a trial, whose history and logs go into `directory`, which must not exist."""
        add_scenario_secrets(case.setup.document)
        task = TrialTask(case=case, number=number, directory=directory, hold=hold)
        self._queued.append(task)
        self._start_queued_trials()
        return task

    def wait_for_next(self, timeout: float | None = None) -> TrialTask | None:
        """The next trial to end, with its `result`. None if none ends within `timeout` seconds."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while self._running and not self._ended:
            message = self._pool.receive_message(
                None if deadline is None else max(0, deadline - time.monotonic())
            )
            if not message:
                return None
            self._handle_message(*message)
        if not self._ended:
            return None
        task = self._ended.popleft()
        task.report = load_trial_report(task.history_path, task.failure)
        return task

    def cancel_all(self) -> None:
        """Drop every pending trial, and wait until those that run are gone."""
        self._queued.clear()
        for trial_id in self._running:
            self._pool.cancel_trial(trial_id)
        while self._running and (message := self._pool.receive_message()):
            self._handle_message(*message)
        self._ended.clear()

    def _handle_message(self, kind: str, trial_id: int, detail: str | list[str] | None) -> None:
        if not (task := self._running.get(trial_id)):
            return
        if isinstance(detail, list):
            task.hold_instructions = detail
        elif detail and not task.failure:
            start_event = task.case.setup.build_start_event(task.number, self._seed)
            task.failure = TrialFailure(mask_secrets(detail), start_event)
        if kind != "failed":
            if task.failure:
                # On a full disk, `entry.failure` still reaches the checker.
                with suppress(OSError):
                    task.failure.save(task.history_path)
            self._ended.append(self._running.pop(trial_id))
            self._start_queued_trials()

    def _get_slot_count(self, task: TrialTask) -> int:
        if task.case.is_exclusive:
            return self.capacity
        return min(
            self.capacity, _SLOTS_PER_APP_TRIAL if self._is_weighted and task.case.setup.case.app else 1
        )

    def _start_queued_trials(self) -> None:
        while (
            self._queued
            and sum(map(self._get_slot_count, [self._queued[0], *self._running.values()])) <= self.capacity
        ):
            task = self._queued.popleft()
            setup = task.case.setup
            dependencies = self.ensure_dependencies(setup)
            if isinstance(dependencies, Unavailable):
                self._write_unstarted_history(task, mask_secrets(str(dependencies)))
                self._ended.append(task)
                continue
            spec = TrialSpec(
                setup=setup,
                number=task.number,
                seed=self._seed,
                directory=task.directory.absolute(),
                is_verbose=logging.getLogger("queuequake").isEnabledFor(logging.INFO),
                environment=dict(os.environ),
                requirements=dependencies,
                hold=task.hold,
            )
            self._running[self._pool.start_trial(spec)] = task

    def ensure_dependencies(self, setup: CaseSetup) -> dict[str, str] | Unavailable:
        """Install the case's servers and packages, and return the app's environment for the packages."""
        if id(setup) not in self._dependencies:
            try:
                dependencies: dict[str, str] | Unavailable = install_dependencies(setup)
            except Unavailable as error:
                dependencies = error
            self._dependencies[id(setup)] = (setup, dependencies)
        return self._dependencies[id(setup)][1]

    def _write_unstarted_history(self, task: TrialTask, reason: str) -> None:
        events = [
            task.case.setup.build_start_event(task.number, self._seed),
            ErrorRecorded(0.0, reason),
            TrialEnded(0.0),
        ]
        task.directory.mkdir(parents=True, exist_ok=True)
        task.history_path.write_bytes(msgspec.json.Encoder().encode_lines(events))


def install_dependencies(setup: CaseSetup) -> dict[str, str]:
    for store in setup.all_stores:
        store.install_dependencies()
    for fault in setup.faults:
        if isinstance(fault, NeedsDependencies):
            fault.install_dependencies()
    return environments.install_requirements(setup.case.requires) if setup.case.requires else {}
