"""A trial without faults, in which a few jobs pass one at a time while the wire is recorded."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from queuequake.errors import BadInput
from queuequake.execute.run import Run, write_scenario
from queuequake.execute.runner import TrialTask
from queuequake.explore.lifecycle import WireRecording
from queuequake.explore.steps import BASELINE_JOB_COUNT, Lifecycle
from queuequake.explore.system_under_test import Document, SystemUnderTest, format_run_command
from queuequake.history.manifest import ManifestCase
from queuequake.history.reader import read_history
from queuequake.scenario.model import JOB_DONE_SIGNAL
from queuequake.scenario.units import format_duration

# After a job's effect, the time in which its remaining requests are expected.
DEFAULT_JOB_INTERVAL = 0.3
# Whatever a library sends beside the handler, such as an early ack, then comes before the effect every time.
_MIN_WORK = 0.05
# Long enough to show a library's periodic requests. A queue with a lease sends them within it.
_REAL_IDLE_SAMPLE_DURATION = 2.5
# Long enough for two runs of a job that is scheduled every minute.
_VIRTUAL_IDLE_SAMPLE_DURATION = 125.0


def build_workload(system: SystemUnderTest, lifecycle: Lifecycle) -> tuple[Document, Document]:
    """Return the scenario keys and the batch keys with which one job at a time goes through `lifecycle`."""
    if lifecycle == "retry":
        return {}, {"count": 1, "fail": 1}
    if not system.served_effects:
        return {}, {"count": 1}
    return {"work": format_duration(max(system.setup.case.work, _MIN_WORK))}, {"count": 1}


def build_mark_fault(name: str, target: str, **trigger: object) -> Document:
    return {"id": name, "do": "mark", "target": target, **trigger}


def build_allowances(outcomes: Sequence[str]) -> Document:
    return {"expect": dict.fromkeys(outcomes, "any")} if outcomes else {}


def build_baseline_document(system: SystemUnderTest, lifecycle: Lifecycle, pause: float) -> Document:
    keys, batch = build_workload(system, lifecycle)
    delayed_trigger = {"time": format_duration(pause), "idle": True}
    # The canary's last requests are over before the idle traffic is sampled.
    max_sample = _VIRTUAL_IDLE_SAMPLE_DURATION if system.clock.is_virtual else _REAL_IDLE_SAMPLE_DURATION
    sample = max(pause, min(system.setup.program.lease or max_sample, max_sample))
    marks = [
        build_mark_fault("quiet", "sink", **delayed_trigger),
        build_mark_fault("next-1", "sink", when="quiet.fired", time=format_duration(sample), idle=True),
    ]
    for job in range(1, BASELINE_JOB_COUNT + 1):
        done_signal = JOB_DONE_SIGNAL.format(job)
        if not system.setup.case.named_effects:
            marks.append(build_mark_fault(f"done-{job}", "worker", at="after-effect", job=job))
            done_signal = f"done-{job}.fired"
        marks.append(build_mark_fault(f"next-{job + 1}", "sink", when=done_signal, **delayed_trigger))
    batches = [batch | {"when": f"next-{job}.fired"} for job in range(1, BASELINE_JOB_COUNT + 1)]
    return keys | {"jobs": batches, "faults": marks}


@dataclass(frozen=True, kw_only=True, eq=False)
class BaselineTrial:
    system: SystemUnderTest
    document: Document
    task: TrialTask
    allowed_outcomes: Sequence[str]  # outcomes that do not count as a failure

    @classmethod
    def start(
        cls,
        run: Run,
        system: SystemUnderTest,
        lifecycle: Lifecycle,
        pause: float,
        directory: Path,
        allowed_outcomes: Sequence[str] = (),
    ) -> BaselineTrial:
        keys = build_baseline_document(system, lifecycle, pause) | build_allowances(allowed_outcomes)
        name = "a job that fails once, and no fault" if lifecycle == "retry" else "no fault"
        task = run.scheduler.submit_trial(system.plan_case(name, keys, record_wire=True), 1, directory / "1")
        return cls(system=system, document=keys, task=task, allowed_outcomes=allowed_outcomes)

    def get_recording(self, run: Run) -> WireRecording | None:
        return WireRecording(read_history(self.task.history_path)[0]) if self.check_result(run) else None

    def check_result(self, run: Run) -> bool:
        """Call after the trial has ended. If it failed, add it to `run` as a case and return False."""
        assert self.task.report
        result, directory = self.task.report.result, self.task.directory.parent
        if result.bad_input:
            raise BadInput(f"{self.system.name}: {result.bad_input}")
        if not (result.inconclusive_reason or result.nonzero_counts.difference(self.allowed_outcomes)):
            return True
        file = write_scenario(directory / "scenario.yaml", self.system.build_document(self.document))
        run.trial_reports[self.task.history_path] = self.task.report
        run.manifest.cases.append(
            ManifestCase(
                scenario=self.system.name,
                name=self.task.case.name,
                trials=1,
                folder=str(directory.relative_to(run.output_directory)),
                repeat=format_run_command(file, run.options),
            )
        )
        return False
