from queuequake.stores.store import Undo
from queuequake.trial.nemesis.fault import FaultTraits, ServerFault
lazy from queuequake.trial.nemesis.environment import FaultEnvironment
lazy from queuequake.trial.stores import StoreController
lazy from queuequake.trial.triggers import TriggerEvent


class RestartStore(ServerFault):
    """Shut the server down cleanly, and start it again."""

    name = "restart"
    traits = FaultTraits(target_kinds=("store",), default_duration=0.0)

    async def inject(
        self, environment: FaultEnvironment, target: StoreController, trigger: TriggerEvent | None
    ) -> Undo:
        return await target.take_down(target.store.stop)
