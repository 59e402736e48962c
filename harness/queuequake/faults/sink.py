from abc import abstractmethod
from collections.abc import Mapping

from queuequake.scenario.model import AFTER_EFFECT
from queuequake.stores.store import Undo
from queuequake.trial.nemesis.fault import DefersInjection, Fault, FaultTraits, ReportsHits
lazy from queuequake.trial.nemesis.environment import FaultEnvironment
lazy from queuequake.trial.sink.calls import PointTrigger
lazy from queuequake.trial.sink.deliveries import DeliveryHandler, SinkOutage
lazy from queuequake.trial.triggers import TriggerEvent


class SinkFault(Fault[None], ReportsHits[None]):
    """It hits only if a delivery runs into it: one that is still at its `work` may outlast it."""

    traits = FaultTraits(target_kinds=("sink",), needs_duration=True)

    @abstractmethod
    def get_outages(self, deliveries: DeliveryHandler) -> Mapping[str | None, SinkOutage]: ...

    def list_affected(self, target: None) -> list[str]:
        count = self._outage.affected_count - self._initial_count
        return [f"{count} of the deliveries"] if count else []

    async def inject(self, environment: FaultEnvironment, target: None, trigger: TriggerEvent | None) -> Undo:
        deliveries = environment.sink.deliveries
        self._outage = outage = self.get_outages(deliveries)[self.spec.effect or deliveries.default_effect]
        self._initial_count = outage.affected_count - outage.waiting_count
        outage.fault_count += 1

        async def heal() -> None:
            outage.fault_count -= 1

        return heal


class FailSink(SinkFault):
    """Answer each delivery with an error, and apply nothing."""

    name = "fail"

    def get_outages(self, deliveries: DeliveryHandler) -> Mapping[str | None, SinkOutage]:
        return deliveries.failures


class StallSink(SinkFault):
    """Hold each delivery before its effect."""

    name = "stall"

    def get_outages(self, deliveries: DeliveryHandler) -> Mapping[str | None, SinkOutage]:
        return deliveries.stalls


class DropSinkReply(Fault[None], DefersInjection[None], ReportsHits[None]):
    """Apply an effect, then reset its connection in place of the reply."""

    name = "drop-reply"
    traits = FaultTraits(target_kinds=("sink",), default_duration=None)

    async def wait_for_injection(
        self, environment: FaultEnvironment, targets: list[None], trigger: TriggerEvent | None
    ) -> TriggerEvent:
        job = trigger.job if isinstance(trigger, PointTrigger) else None
        if trigger and trigger.kind == AFTER_EFFECT:
            return trigger
        if trigger:
            trigger.release()
        effect = self.spec.effect or environment.sink.deliveries.default_effect
        return await environment.triggers.wait_for_event(
            PointTrigger, AFTER_EFFECT, lambda event: event.effect == effect and job in (None, event.job)
        )

    def list_affected(self, target: None) -> list[str]:
        return self._affected

    async def inject(self, environment: FaultEnvironment, target: None, trigger: TriggerEvent | None) -> None:
        assert isinstance(trigger, PointTrigger)
        self._affected = [] if trigger.connection.is_disconnected else [trigger.job.key]
        trigger.connection.abort()
