from queuequake.stores.store import Undo
from queuequake.trial.nemesis.fault import Fault, FaultTraits
lazy from queuequake.trial.nemesis.environment import FaultEnvironment
lazy from queuequake.trial.stores import StoreController
lazy from queuequake.trial.triggers import TriggerEvent


class PowerLoss(Fault["StoreController"]):
    """SIGKILL the server, and discard from its files whatever it had not made durable."""

    name = "power-loss"
    traits = FaultTraits(target_kinds=("store",), default_duration=0.0, simulates_disk=True)

    async def inject(
        self, environment: FaultEnvironment, target: StoreController, trigger: TriggerEvent | None
    ) -> Undo:
        return await target.take_down(target.store.cut_power)
