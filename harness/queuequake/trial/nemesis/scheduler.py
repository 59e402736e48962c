"""All the faults of a trial."""

from collections.abc import Sequence
from random import Random

from queuequake.scenario.model import BUILT_IN_POINTS
from queuequake.trial.nemesis.environment import FaultEnvironment
from queuequake.trial.nemesis.fault import Fault
from queuequake.trial.nemesis.lifecycle import FaultLifecycle
from queuequake.trial.proxy.connection import ProxyConnection


class Nemesis:
    def __init__(self, environment: FaultEnvironment, faults: Sequence[Fault], random: Random) -> None:
        trigger_connections: dict[str, ProxyConnection | None] = {}
        self.lifecycles = [
            FaultLifecycle(environment, index, fault, random, trigger_connections)
            for index, fault in enumerate(faults)
        ]

    @property
    def is_done(self) -> bool:
        return all(lifecycle.is_done for lifecycle in self.lifecycles)

    @property
    def has_fired(self) -> bool:
        return any(lifecycle.has_fired and not lifecycle.spec.is_marker for lifecycle in self.lifecycles)

    @property
    def has_permanent_fault(self) -> bool:
        return any(lifecycle.permanent_firings for lifecycle in self.lifecycles)

    def cancel_triggers(self, *, sink_points_only: bool = False) -> bool:
        """This releases whatever waits for their faults. Return whether any trigger was armed."""
        armed = [lifecycle for lifecycle in self.lifecycles if lifecycle.is_armed]
        selected = [lifecycle for lifecycle in armed if lifecycle.is_job_offered]
        if sink_points_only:
            selected = [lifecycle for lifecycle in selected if lifecycle.spec.at in BUILT_IN_POINTS]
        else:
            # A trigger on a job that is still to come may be waiting for one of the others.
            selected = selected or armed
        for lifecycle in selected:
            lifecycle.cancel_trigger()
        return bool(selected)
