from queuequake.stores.store import Store
from queuequake.trial.nemesis.fault import Fault, FaultTraits
lazy from queuequake.trial.nemesis.environment import FaultEnvironment
lazy from queuequake.trial.stores import StoreController
lazy from queuequake.trial.triggers import TriggerEvent


class Failover(Fault["StoreController"]):
    """Kill the primary for good, and send clients to the promoted replica."""

    name = "failover"
    traits = FaultTraits(target_kinds=("store",), default_duration=0.0)

    def validate(self, store: Store | None) -> None:
        if store and not store.is_replicated:
            raise ValueError(f"`do: failover` on {store.name} requires `topology: replica`")
        if self.spec.times > 1:
            raise ValueError(f"there is one replica, so `failover` cannot have times={self.spec.times}")

    async def inject(
        self, environment: FaultEnvironment, target: StoreController, trigger: TriggerEvent | None
    ) -> None:
        await target.fail_over()
