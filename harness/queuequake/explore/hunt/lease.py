"""How long a job stays with a worker that has stopped, which a freeze or a partition must outlast."""

from collections.abc import Sequence

from queuequake.check.trial_result import TrialResult
from queuequake.explore.hunt.schedule import Schedule, ScheduledFault
from queuequake.explore.steps import EffectStep, ExchangeStep, LifecycleStep
from queuequake.explore.system_under_test import SystemUnderTest
from queuequake.history import events as ev
from queuequake.scenario.model import BEFORE_EFFECT
from queuequake.scenario.roles import WORKER


def build_lease_probe(system: SystemUnderTest, steps: Sequence[LifecycleStep]) -> Schedule | None:
    """Return a schedule that kills one of two workers for good, as it holds a job.

    Return None if the app declares its lease, or if the probe would have to wait for it in real time.
    """
    if system.setup.program.lease is not None or not system.clock.is_virtual:
        return None
    if effect_step := next((step for step in steps if isinstance(step, EffectStep)), None):
        fault = ScheduledFault(
            do="kill", target=WORKER.name, at=BEFORE_EFFECT, effect=effect_step.effect, duration="forever"
        )
    elif requests := [step.request for step in steps if isinstance(step, ExchangeStep) and step.request]:
        # The last request is the acknowledgement, if the queue has one.
        fault = ScheduledFault(do="kill", target=WORKER.name, wire=requests[-1], duration="forever")
    else:
        return None
    return Schedule(worker_count=2, scheduled_faults=(fault,))


def measure_lease(probe: Schedule, result: TrialResult, events: Sequence[ev.AnyEvent]) -> float | None:
    """Return the seconds from the probe's kill until another worker had the job, or None if none did."""
    killed_at = next((event.t for event in events if isinstance(event, ev.FaultFired)), None)
    if killed_at is None or result.inconclusive_reason:
        return None
    if wire := probe.scheduled_faults[0].wire:
        exchanges = (event for event in events if isinstance(event, ev.ExchangeCompleted))
        times = [event.t for event in exchanges if event.shape == wire.match]
    else:
        effect = probe.scheduled_faults[0].effect
        times = [event.t for event in events if isinstance(event, ev.JobDelivered) and event.effect == effect]
    return next((t - killed_at for t in times if t > killed_at), None)
