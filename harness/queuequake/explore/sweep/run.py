"""A sweep: one case for each step of a job's lifecycle and each way to fail there."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from queuequake.check.result import Result
from queuequake.errors import BadInput
from queuequake.execute.pool import TrialPool
from queuequake.execute.run import Run, RunOptions, write_scenario
from queuequake.explore.baseline import BaselineTrial, build_workload
from queuequake.explore.lifecycle import WireRecording
from queuequake.explore.steps import ExchangeStep, Lifecycle, get_lifecycle_role
from queuequake.explore.sweep.failure_modes import (
    FAILURE_FAULT_ID,
    WINDOW_SIGNAL,
    FailureMode,
    group_equivalent_kills,
    list_failure_modes,
)
from queuequake.explore.sweep.ticks import list_tick_failures
from queuequake.explore.system_under_test import (
    Document,
    SystemUnderTest,
    format_run_command,
    get_trial_count,
)
from queuequake.history.actors import get_process_name
from queuequake.history.manifest import ManifestCase, SweepCell
from queuequake.plan.cases import CasePlan
from queuequake.scenario.units import format_long_duration


def select_lifecycles(system: SystemUnderTest, requested: Sequence[str]) -> list[Lifecycle]:
    app = system.setup.case.app
    requested = requested or (["producer", "worker"] if app and app.request else ["worker"])
    obstacles: dict[Lifecycle, str | None] = {
        "producer": None,
        "relay": None if system.setup.program.relay else "has no relay",
        "worker": None,
        "retry": None if system.served_effects else "has no effect that the harness serves, and can fail",
    }
    for lifecycle, obstacle in obstacles.items():
        if obstacle and lifecycle in requested:
            raise BadInput(f"--life {lifecycle}: {system.name} {obstacle}")
    selected = [name for name in obstacles if not obstacles[name] and {name, "all"}.intersection(requested)]
    # The worker's steps then include the producer's.
    if "worker" in selected and any(
        each.role.enqueues and each.role.runs_jobs for each in system.setup.actors
    ):
        return [name for name in selected if name != "producer"]
    return selected


class SweepRun(Run):
    def __init__(self, pool: TrialPool, options: RunOptions, repeat: str) -> None:
        super().__init__(pool, options, "sweep")
        self._repeat_command = repeat
        self._documents: dict[tuple[str, str], Document] = {}  # each case, as a scenario of its own

    def plan_cases(self, lifecycles: dict[SystemUnderTest, list[Lifecycle]], pause: float) -> list[CasePlan]:
        """Record each lifecycle without faults, and plan the cases of its steps."""
        requested: list[tuple[SystemUnderTest, Lifecycle]] = []
        for system, names in lifecycles.items():
            app = system.setup.case.app
            processes = app.processes if app and isinstance(app.processes, dict) else {}
            single = system.limit_to_one_instance([name for name, each in processes.items() if each.count])
            requested += [(single, lifecycle) for lifecycle in names]
        baselines: dict[tuple[SystemUnderTest, bool], BaselineTrial] = {}
        with self.scheduler as scheduler:
            for system, lifecycle in requested:
                # One recording shows the producer, the relay and the worker.
                if (system, lifecycle == "retry") not in baselines:
                    directory = self.output_directory / "watched" / str(len(baselines) + 1)
                    baselines[system, lifecycle == "retry"] = BaselineTrial.start(
                        self, system, lifecycle, pause, directory
                    )
            while scheduler.wait_for_next():
                pass
        recordings = {name: baseline.get_recording(self) for name, baseline in baselines.items()}
        return [
            case
            for system, lifecycle in requested
            if (recording := recordings[system, lifecycle == "retry"])
            for case in self._plan_lifecycle_cases(system, lifecycle, recording)
        ]

    def _plan_lifecycle_cases(
        self, system: SystemUnderTest, lifecycle: Lifecycle, recording: WireRecording
    ) -> Iterator[CasePlan]:
        steps, description = recording.find_steps(lifecycle), f"the {lifecycle} of {system.name}"
        if unswept := recording.find_irregular_shapes(lifecycle):
            shown = ", ".join(f'"{shape}"' for shape in unswept[:5]) + (" and more" if unswept[5:] else "")
            self.manifest.notes.append(f"Not swept in {description}, since not every job had them: {shown}.")
        if not any(isinstance(step, ExchangeStep) for step in steps):
            self.manifest.empty_lifecycles.append(description)
            return
        modes = list(list_failure_modes(steps, recording))
        is_grouped = _should_group_kills(system)
        for mode, *equivalents in group_equivalent_kills(modes, recording) if is_grouped else zip(modes):
            name = f"{lifecycle} step {mode.step_number}: {mode.failure}"
            if mode.window and (latency := recording.get_latency(mode.step)) > mode.window.duration:
                self.manifest.reason = self.manifest.reason or (
                    f"{name} may have hit a periodic job in place of the trial's: a job takes "
                    f"{format_long_duration(latency)} to reach {mode.request}, longer than the time between "
                    "two periodic jobs. Schedule them less often for the sweep"
                )
            cell = _build_cell(system, lifecycle, mode)
            cell.equivalents = [_build_cell(system, lifecycle, each) for each in equivalents]
            keys, batch = build_workload(system, lifecycle)
            batches = [batch | {"when": WINDOW_SIGNAL} if mode.window else batch]
            # The first enqueue may stay unknown, and a case needs an accepted job.
            if lifecycle == "producer" or recording.precedes_answer(mode.step):
                batches.append(batch | {"when": f"{FAILURE_FAULT_ID}.healed"})
            about = f"The {cell.process or get_lifecycle_role(lifecycle)} at {mode.request}: {mode.failure}."
            case = {"about": about, **keys, "jobs": batches, "faults": mode.faults}
            case |= {"trials": trials} if (trials := get_trial_count(self.options, 1)) > 1 else {}
            self._documents[system.name, name] = system.build_document(case)
            yield replace(
                system.plan_case(name, case, record_wire=True),
                sweep_cell=cell,
                repeat_command=self._repeat_command,
            )

    def build_result(self) -> Result:
        """Also write a scenario file for each step that is unsafe."""
        for planned in self.manifest.cases:
            paths = (planned.get_history_path(self.output_directory, n + 1) for n in range(planned.trials))
            reports = filter(None, map(self.trial_reports.get, paths))
            if planned.swept and any(report.result.nonzero_counts for report in reports):
                self._write_unsafe_scenario(planned, planned.swept)
        return super().build_result()

    def plan_tick_cases(self, system: SystemUnderTest, number: int) -> list[CasePlan]:
        """Record the schedule without jobs or faults, and plan the cases of a tick's steps."""
        if not system.setup.case.periodic:
            return []
        keys: Document = {"jobs": 0}
        directory = self.output_directory / "watched" / f"ticks-{number}"
        with self.scheduler as scheduler:
            task = scheduler.submit_trial(
                system.plan_case("ticks", keys, record_wire=True), 1, directory / "1"
            )
            scheduler.wait_for_next()
        baseline = BaselineTrial(system=system, document=keys, task=task, allowed_outcomes=())
        if not baseline.check_result(self):
            return []
        trials, cases = get_trial_count(self.options, 1), []
        for cell, faults in list_tick_failures(task.history_path):
            name = f"tick step {cell.step}: {cell.failure}"
            case = keys | {"about": f"A tick at {cell.request}: {cell.failure}.", "faults": faults}
            case |= {"trials": trials} if trials > 1 else {}
            self._documents[system.name, name] = system.build_document(case)
            planned = system.plan_case(name, case, record_wire=True)
            cases.append(replace(planned, sweep_cell=cell, repeat_command=self._repeat_command))
        if not cases:
            self.manifest.empty_lifecycles.append(
                f"the ticks of {system.name}, which needs three in periodic.for"
            )
        return cases

    def _write_unsafe_scenario(self, planned: ManifestCase, swept: SweepCell) -> None:
        stem = re.sub(r"[^a-z0-9]+", "-", f"{planned.scenario[:100]} {planned.name}".lower()).strip("-")
        name = f"unsafe/{stem}.yaml"
        try:
            (self.output_directory / "unsafe").mkdir(exist_ok=True)
            file = write_scenario(
                self.output_directory / name, self._documents[planned.scenario, planned.name]
            )
        except OSError as error:
            self.manifest.notes.append(f"{name} could not be written: {error.strerror}.")
        else:
            swept.file, planned.repeat = name, format_run_command(file, self.options)


def _should_group_kills(system: SystemUnderTest) -> bool:
    """Whether a trial may wait for hours, and every effect is seen on the wire or at the sink."""
    program, effects = system.setup.program, system.setup.case.named_effects.values()
    has_unseen_effect = program.effects or any(effect.command for effect in effects)
    return system.clock.is_virtual and program.lease is None and not has_unseen_effect


def _build_cell(system: SystemUnderTest, lifecycle: Lifecycle, mode: FailureMode) -> SweepCell:
    process = get_process_name(mode.step.occurrences[0].actor)
    return SweepCell(
        life=lifecycle,
        step=mode.step_number,
        request=mode.request,
        phase=mode.phase,
        failure=mode.failure,
        process=process if process in system.process_names else "",
    )
