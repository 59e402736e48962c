"""A hunt: random schedules in parallel until one fails, which is then shrunk, all within a budget."""

import itertools
import math
import random
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from hypothesis.configuration import set_hypothesis_home_dir

from queuequake.check.formatting import format_count
from queuequake.check.trial_result import TrialResult
from queuequake.errors import BadInput
from queuequake.execute.pool import TrialPool
from queuequake.execute.run import Run, RunOptions, write_scenario
from queuequake.execute.runner import TrialTask
from queuequake.explore.baseline import DEFAULT_JOB_INTERVAL, BaselineTrial, build_allowances
from queuequake.explore.hunt import candidates
from queuequake.explore.hunt.generator import ScheduleGenerator, uses_lease
from queuequake.explore.hunt.lease import build_lease_probe, measure_lease
from queuequake.explore.hunt.schedule import Schedule
from queuequake.explore.hunt.shrink import shrink_schedule
from queuequake.explore.system_under_test import (
    Document,
    SystemUnderTest,
    format_run_command,
    get_trial_count,
)
from queuequake.history import manifest
from queuequake.history.actors import get_process_name
from queuequake.history.events import ExchangeCompleted
from queuequake.history.reader import read_history
from queuequake.scenario.units import format_long_duration

MINIMAL_SCENARIO_FILE = "minimal.yaml"
_BATCH_SIZE = 16  # schedules drawn at a time, from what is known by then
_CONFIRMATION_COUNT = 5
_MAX_TRIALS = 30
_MAX_MISS_PROBABILITY = 0.01  # the chance that a run of the minimal file may have of not failing
_SHUTDOWN_RESERVE = 1.0  # seconds reserved, to end the trials and write the reports
# Of a job that fails and is not retried, which is the app's choice and no finding.
_NO_RETRY_OUTCOMES = frozenset(("lost", "missing", "dead", "stranded"))
_NO_CANDIDATE_MESSAGE = "the settings claim to survive none of the chosen faults; add one with --with"


class _BudgetExhaustedError(Exception):
    pass


@dataclass(kw_only=True)
class _Finding:
    """The smallest failure so far."""

    system: SystemUnderTest
    schedule: Schedule
    failed_task: TrialTask  # a trial in which it failed
    initial_schedule: Schedule
    found_after: float
    reruns: Sequence[TrialTask] = ()


class HuntRun(Run):
    def __init__(
        self,
        pool: TrialPool,
        options: RunOptions,
        *,
        deadline: float,
        budget: float,
        allowed: Sequence[str],
        hit_target: int | None = None,
    ) -> None:
        super().__init__(pool, options, "hunt")
        self._started_at = deadline - budget
        self._deadline = deadline - min(_SHUTDOWN_RESERVE, budget / 10)
        self._allowed = allowed
        self._hit_target = hit_target
        # Each shard hunts on its own, with its own random sequence.
        self._random = random.Random(f"{options.seed}/{options.shard}")
        self.manifest.shard = None
        self.manifest.hunt = self._summary = manifest.HuntSummary(budget=budget, spent=0, schedules=0, hit=0)
        self._covered = Counter[str]()
        self._inconclusive_reasons = Counter[str]()
        self._temporary_directory = self.output_directory / "tried"
        self._trial_numbers = itertools.count(1)
        self._failed_tasks: dict[Schedule, TrialTask] = {}
        self._lease_probes: dict[SystemUnderTest, Schedule] = {}
        self._finding: _Finding | None = None

    def search_schedules(
        self,
        systems: Sequence[SystemUnderTest],
        fault_filter: candidates.FaultFilter,
        on_progress: Callable[[str], object],
    ) -> None:
        """However this ends, the manifest then holds the best failure that was found."""
        set_hypothesis_home_dir(self._temporary_directory / "hypothesis")
        try:
            with self.scheduler, suppress(_BudgetExhaustedError):
                if generators := self._run_baselines(systems, fault_filter):
                    self._finding = finding = self._run_probes(
                        generators, fault_filter
                    ) or self._find_failure(generators, on_progress)
                    self._shrink_finding(finding, on_progress)
        finally:
            self._summary.spent = round(time.monotonic() - self._started_at, 2)
            self._summary.covered = dict(self._covered)
            self.manifest.notes += [
                f"Inconclusive in {format_count(count, 'schedule')}: {reason}."
                for reason, count in self._inconclusive_reasons.most_common(3)
            ]
            if self._finding:
                self._record_finding(self._finding)
            shutil.rmtree(self._temporary_directory, ignore_errors=True)

    def _run_baselines(
        self, systems: Sequence[SystemUnderTest], fault_filter: candidates.FaultFilter
    ) -> dict[SystemUnderTest, ScheduleGenerator]:
        """Run each system without faults. Return no generator if any of those trials fails."""
        directories = (self.output_directory / "watched" / str(number) for number in itertools.count(1))
        baselines = [
            BaselineTrial.start(
                self, system, "worker", DEFAULT_JOB_INTERVAL, next(directories), self._allowed
            )
            for system in systems
        ]
        for _ in baselines:
            self._wait_for_trial()
        generators = {}
        for baseline in baselines:
            if not (recording := baseline.get_recording(self)):
                return {}
            unsupported = candidates.find_unsupported_guarantees(
                baseline.system, {each.store: each.settings for each in recording.servers}
            )
            drawn = []
            for candidate in filter(
                fault_filter.is_allowed, candidates.list_fault_candidates(baseline.system)
            ):
                if (
                    reason := unsupported.get((candidate.do, candidate.target))
                ) and not fault_filter.is_forced(candidate):
                    self._summary.left_out[str(candidate)] = reason
                else:
                    drawn.append(candidate)
            if not drawn:
                raise BadInput(_NO_CANDIDATE_MESSAGE)
            steps = recording.find_steps("worker")
            # A second scheduler would enqueue each periodic job twice, which is no fault of the app.
            handlers = {get_process_name(each.actor) for step in steps for each in step.occurrences}
            bystanders = {
                each.process_name for each in baseline.system.setup.actors if not each.role.enqueues
            }
            system = baseline.system.limit_to_one_instance(
                [name for name in baseline.system.process_names if name in bystanders - handlers]
            )
            generators[system] = ScheduleGenerator(system, drawn, recording)
            needs_lease = any(map(uses_lease, drawn))
            if needs_lease and (probe := build_lease_probe(system, steps)):
                self._lease_probes[system] = probe
        return generators

    def _run_probes(
        self, generators: dict[SystemUnderTest, ScheduleGenerator], fault_filter: candidates.FaultFilter
    ) -> _Finding | None:
        """Measure each system's lease, and find out at which effects it retries a job that fails."""
        probes = [*self._lease_probes.items()]
        probes += [
            (system, Schedule(has_failing_job=True, failing_effect=effect))
            for system in generators
            for effect in system.served_effects
        ]
        running = {self._submit_schedule(*probe, record_wire=True): probe for probe in probes}
        for _ in probes:
            task, result = self._wait_for_trial()
            system, probe = running[task]
            if not probe.has_failing_job:
                self._record_lease(system, generators[system], probe, task)
            elif reason := self._get_retry_exclusion_reason(result):
                suffix = f" at {probe.failing_effect}" if probe.failing_effect else ""
                self._summary.left_out[f"jobs that fail once{suffix}"] = reason
            elif self._is_failure(result):
                return self._build_finding(system, probe, task)
            else:
                generators[system].retried_effects.append(probe.failing_effect)
                self._add_to_corpus(generators[system], probe, task)
        for system, generator in generators.items():
            generator.retried_effects.sort(key=system.served_effects.index)
            for candidate in generator.fault_candidates if not generator.retried_effects else ():
                is_reply_drop = (candidate.do, candidate.target) == candidates.SINK_REPLY_DROP
                if is_reply_drop and not fault_filter.is_forced(candidate):
                    self._summary.left_out[str(candidate)] = "it fails a job, and no retry was seen"
                    generator.exclude_candidate(*candidates.SINK_REPLY_DROP)
            if not generator.fault_candidates:
                raise BadInput(_NO_CANDIDATE_MESSAGE)
        return None

    def _record_lease(
        self, system: SystemUnderTest, generator: ScheduleGenerator, probe: Schedule, task: TrialTask
    ) -> None:
        assert task.result
        if (lease := measure_lease(probe, task.result, read_history(task.history_path)[0])) is None:
            note = "no other worker was seen to take over a killed worker's job, so no fault outlasts a lease"
        else:
            note = (
                f"another worker took over a killed worker's job after {format_long_duration(lease)}, so "
                f"freezes and partitions last up to {format_long_duration(generator.record_lease(lease))}"
            )
        self.manifest.notes.append(f"In {system.name}, {note}.")

    def _generate_schedules(
        self, generators: dict[SystemUnderTest, ScheduleGenerator]
    ) -> Iterator[tuple[SystemUnderTest, Schedule]]:
        while time.monotonic() < self._deadline:
            for system, generator in generators.items():
                drawn = dict.fromkeys(generator.generate_schedules(_BATCH_SIZE, self._random.getrandbits(64)))
                yield from ((system, schedule) for schedule in drawn)
        raise _BudgetExhaustedError

    def _find_failure(
        self, generators: dict[SystemUnderTest, ScheduleGenerator], on_progress: Callable[[str], object]
    ) -> _Finding:
        schedules = self._generate_schedules(generators)
        running: dict[TrialTask, tuple[SystemUnderTest, Schedule]] = {}
        while True:
            while len(running) < self.scheduler.capacity:
                system, schedule = next(schedules)
                running[self._submit_schedule(system, schedule, record_wire=True)] = system, schedule
            task, result = self._wait_for_trial()
            system, schedule = running.pop(task)
            self._record_coverage(schedule, result)
            on_progress(f"{self._summary.schedules:,} schedules tried")
            if self._is_failure(result):
                return self._build_finding(system, schedule, task)
            if self._summary.hit == self._hit_target:
                raise _BudgetExhaustedError
            self._add_to_corpus(generators[system], schedule, task)

    def _build_finding(self, system: SystemUnderTest, schedule: Schedule, task: TrialTask) -> _Finding:
        found_after = round(time.monotonic() - self._started_at, 2)
        return _Finding(
            system=system,
            schedule=schedule,
            failed_task=task,
            initial_schedule=schedule,
            found_after=found_after,
        )

    def _add_to_corpus(self, generator: ScheduleGenerator, schedule: Schedule, task: TrialTask) -> None:
        events = read_history(task.history_path)[0]
        generator.record_trial(schedule, (event for event in events if isinstance(event, ExchangeCompleted)))
        shutil.rmtree(task.directory, ignore_errors=True)

    def _get_retry_exclusion_reason(self, result: TrialResult) -> str | None:
        """Why no more jobs that fail are drawn, unless the trial of the first one is a finding."""
        is_abandoned = bool(result.nonzero_counts & _NO_RETRY_OUTCOMES)
        # A job that stops halfway can leave the app's records inconsistent.
        consequences = {"violations"} if is_abandoned else set()
        if result.nonzero_counts.difference(_NO_RETRY_OUTCOMES, consequences, self._allowed):
            return None
        if result.inconclusive_reason:
            return f"the trial of one was inconclusive: {result.inconclusive_reason}"
        return "the queue did not retry one" if is_abandoned else None

    def _record_coverage(self, schedule: Schedule, result: TrialResult) -> None:
        self._summary.schedules += 1
        self._summary.inconclusive += bool(result.inconclusive_reason) and not self._is_failure(result)
        self._summary.hit = (self._summary.hit or 0) + (
            not result.inconclusive_reason and any(result.hit_counts)
        )
        # A random schedule often has a trigger that never fires. Only other reasons are reported.
        if result.inconclusive_reason and not result.has_unfired_fault:
            self._inconclusive_reasons[result.inconclusive_reason] += 1
        if result.is_complete:
            for fault, hits in zip(schedule.scheduled_faults, result.hit_counts, strict=True):
                self._covered[f"{fault.do} {fault.target}"] += hits

    def _shrink_finding(self, finding: _Finding, on_progress: Callable[[str], object]) -> None:
        def find_failures(schedules: Sequence[Schedule]) -> list[Schedule]:
            return [
                schedule
                for schedule, task in self._run_schedules(finding.system, schedules)
                if self._has_failed(task)
            ]

        def save_finding() -> None:
            # On disk at once, so that not even SIGKILL loses it.
            write_scenario(
                self.output_directory / MINIMAL_SCENARIO_FILE, self._build_minimal_document(finding)
            )
            on_progress(
                f"shrinking a failure: {finding.schedule.firing_count} faults, "
                f"{finding.schedule.job_count} jobs"
            )

        save_finding()
        self.scheduler.cancel_all()
        assert finding.failed_task.report
        # The file is still to be tried when shrinking runs out of time.
        report = finding.failed_task.report
        deadline, reserve = self._deadline, 2 * (report.result.duration - report.skipped_seconds)
        confirmations = get_trial_count(self.options, _CONFIRMATION_COUNT)
        for is_flaky in (False, True):
            self._deadline = deadline - reserve
            with self.scheduler, suppress(_BudgetExhaustedError):
                for smaller in shrink_schedule(
                    finding.schedule, find_failures, batch_size=self.scheduler.capacity, is_flaky=is_flaky
                ):
                    finding.schedule, finding.failed_task, finding.reruns = (
                        smaller,
                        self._failed_tasks[smaller],
                        (),
                    )
                    save_finding()
            self._deadline = deadline
            if not finding.reruns:
                for _, task in self._run_schedules(finding.system, [finding.schedule] * confirmations):
                    finding.reruns = [*finding.reruns, task]
            if all(map(self._has_failed, finding.reruns)):
                return

    def _run_schedules(
        self, system: SystemUnderTest, schedules: Sequence[Schedule]
    ) -> Iterator[tuple[Schedule, TrialTask]]:
        running = {self._submit_schedule(system, schedule): schedule for schedule in schedules}
        for _ in schedules:
            task, result = self._wait_for_trial()
            if self._is_failure(result):
                self._failed_tasks[running[task]] = task
            yield running[task], task

    def _submit_schedule(
        self, system: SystemUnderTest, schedule: Schedule, *, record_wire: bool = False
    ) -> TrialTask:
        case = system.plan_case("default", self._build_scenario_keys(schedule), record_wire=record_wire)
        # A number of its own, from which the trial draws its targets.
        return self.scheduler.submit_trial(
            case, number := next(self._trial_numbers), self._temporary_directory / str(number)
        )

    def _wait_for_trial(self) -> tuple[TrialTask, TrialResult]:
        timeout = self._deadline - time.monotonic()
        if timeout <= 0 or not (task := self.scheduler.wait_for_next(timeout)):
            raise _BudgetExhaustedError
        assert task.result
        return task, task.result

    def _is_failure(self, result: TrialResult) -> bool:
        return bool(result.nonzero_counts.difference(self._allowed))

    def _has_failed(self, task: TrialTask) -> bool:
        return bool(task.result and self._is_failure(task.result))

    def _build_scenario_keys(self, schedule: Schedule) -> Document:
        return schedule.to_document() | build_allowances(self._allowed)

    def _build_minimal_document(self, finding: _Finding) -> Document:
        """The minimal file, with as many trials as it takes for a run of it to fail."""
        keys = self._build_scenario_keys(finding.schedule)
        if (miss_count := sum(not self._has_failed(task) for task in finding.reruns)) > 0:
            # The trial that found it counts as one more that failed.
            trial_count = math.log(_MAX_MISS_PROBABILITY) / math.log(miss_count / (len(finding.reruns) + 1))
            keys["trials"] = min(math.ceil(trial_count), _MAX_TRIALS)
        return finding.system.build_document(keys)

    def _record_finding(self, finding: _Finding) -> None:
        document = self._build_minimal_document(finding)
        file = write_scenario(self.output_directory / MINIMAL_SCENARIO_FILE, document)
        tasks = [finding.failed_task, *finding.reruns]
        planned = manifest.ManifestCase(
            scenario=finding.system.name,
            name="minimal",
            trials=len(tasks),
            origins=[(task.case.name, task.number) for task in tasks],
            folder="cases/minimal",
            repeat=format_run_command(file, self.options),
        )
        (self.output_directory / planned.folder).mkdir(exist_ok=True)
        for number, task in enumerate(tasks, 1):
            task.directory.rename(planned.get_history_path(self.output_directory, number).parent)
        self.manifest.cases.append(planned)
        self._summary.finding = manifest.HuntFinding(
            file=MINIMAL_SCENARIO_FILE,
            found_after=finding.found_after,
            first_faults=finding.initial_schedule.firing_count,
            first_jobs=finding.initial_schedule.job_count,
            reproduced=sum(map(self._has_failed, finding.reruns)),
            attempts=len(finding.reruns),
        )
        if "trials" in document:
            self.manifest.notes.append(
                f"The failure comes and goes, so {MINIMAL_SCENARIO_FILE} asks for "
                f"{document['trials']} trials."
            )
