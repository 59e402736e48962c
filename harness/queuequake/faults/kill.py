from queuequake.stores.store import Undo
from queuequake.trial.nemesis.fault import ActorFault, FaultTraits, ServerFault
lazy from queuequake.trial.actors.actor import Actor
lazy from queuequake.trial.nemesis.environment import FaultEnvironment
lazy from queuequake.trial.stores import StoreController
lazy from queuequake.trial.triggers import TriggerEvent


class KillActor(ActorFault):
    """SIGKILL the actor's whole process tree."""

    name = "kill"
    traits = FaultTraits(target_kinds=("actor",), default_duration=0.0)

    async def inject(
        self, environment: FaultEnvironment, target: Actor, trigger: TriggerEvent | None
    ) -> Undo:
        target.disable()
        await target.kill()

        async def restart() -> None:
            target.enable()

        return restart


class KillStore(ServerFault):
    """SIGKILL the server. What it wrote stays in the page cache, and survives."""

    name = "kill"
    traits = FaultTraits(target_kinds=("store",), default_duration=0.0)

    async def inject(
        self, environment: FaultEnvironment, target: StoreController, trigger: TriggerEvent | None
    ) -> Undo:
        return await target.take_down(target.store.kill)
