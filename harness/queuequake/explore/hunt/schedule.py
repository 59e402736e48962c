"""What a hunt tries: a small load, and a few faults with their triggers."""

from dataclasses import dataclass
from typing import Literal

import msgspec

from queuequake.explore.system_under_test import Document
from queuequake.scenario.model import WireTrigger
from queuequake.scenario.units import format_duration


@dataclass(frozen=True, kw_only=True)
class ScheduledFault:
    """A fault. It has one trigger: `at` with `job`, `wire`, or `time`."""

    do: str
    target: str
    at: str | None = None
    job: int = 1
    wire: WireTrigger | None = None
    time: float | None = None
    follows_previous: bool = False  # its trigger is armed when the previous fault fires
    duration: float | Literal["forever"] | None = None
    times: int = 1
    effect: str | None = None  # of `at`, or of a fault on the sink
    skew: float | None = None  # the `by` of a clock-skew

    @property
    def trigger_ordinal(self) -> int:
        """Which job, or which exchange, triggers it."""
        return self.wire.nth if self.wire else self.job


@dataclass(frozen=True, kw_only=True)
class Schedule:
    job_count: int = 1
    worker_count: int = 1
    work: float = 0.0
    rate: int | None = None
    has_failing_job: bool = False  # each job fails once
    failing_effect: str | None = None
    scheduled_faults: tuple[ScheduledFault, ...] = ()

    @property
    def firing_count(self) -> int:
        return sum(scheduled.times for scheduled in self.scheduled_faults)

    @property
    def shrink_key(self) -> tuple[float, ...]:
        """What shrinking minimizes, most significant first."""
        option_count = (
            self.has_failing_job
            + bool(self.rate)
            + bool(self.work)
            + sum(scheduled.follows_previous for scheduled in self.scheduled_faults)
        )
        ordinal_sum = sum(scheduled.trigger_ordinal for scheduled in self.scheduled_faults)
        return self.firing_count, self.job_count, self.worker_count, option_count, ordinal_sum

    def to_document(self) -> Document:
        """As the keys of a scenario."""
        batch: Document = {"count": self.job_count, "fail": 1}
        batch |= {"effect": self.failing_effect} if self.failing_effect else {}
        keys: Document = {"jobs": [batch] if self.has_failing_job else self.job_count}
        keys |= {"workers": self.worker_count} if self.worker_count > 1 else {}
        keys |= {"work": format_duration(self.work)} if self.work else {}
        keys |= {"rate": self.rate} if self.rate else {}
        faults: list[Document] = []
        for number, scheduled in enumerate(self.scheduled_faults):
            fault: Document = {"do": scheduled.do, "target": scheduled.target}
            if follows := scheduled.follows_previous and bool(faults):
                faults[-1] = {"id": f"f{number}"} | faults[-1]
                fault["when"] = f"f{number}.fired"
            if scheduled.at:
                # A job that is named may have passed the point before the trigger was armed.
                fault |= {"at": scheduled.at, "job": "any" if follows else scheduled.job}
            fault |= {"wire": msgspec.to_builtins(scheduled.wire)} if scheduled.wire else {}
            fault |= {} if scheduled.time is None else {"time": format_duration(scheduled.time), "idle": True}
            if duration := scheduled.duration:
                fault["for"] = duration if duration == "forever" else format_duration(duration)
            fault |= {"effect": scheduled.effect} if scheduled.effect else {}
            if skew := scheduled.skew:
                fault["by"] = f"{'-' * (skew < 0)}{format_duration(abs(skew))}"
            fault |= {"times": scheduled.times} if scheduled.times > 1 else {}
            faults.append(fault)
        return keys | {"faults": faults}
