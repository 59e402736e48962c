from queuequake.stores.store import Undo
from queuequake.trial.nemesis.fault import ActorFault, FaultTraits, ServerFault
lazy from queuequake.trial.actors.actor import Actor
lazy from queuequake.trial.nemesis.environment import FaultEnvironment
lazy from queuequake.trial.stores import StoreController
lazy from queuequake.trial.triggers import TriggerEvent


class FreezeActor(ActorFault):
    """SIGSTOP the actor's process tree and leave its connections open, as a long pause would."""

    name = "freeze"
    traits = FaultTraits(target_kinds=("actor",), needs_duration=True)

    async def inject(
        self, environment: FaultEnvironment, target: Actor, trigger: TriggerEvent | None
    ) -> Undo:
        target.freeze()

        async def thaw() -> None:
            target.traffic.mark_disrupted()
            target.thaw()

        return thaw


class FreezeStore(ServerFault):
    name = "freeze"
    traits = FaultTraits(target_kinds=("store",), needs_duration=True)

    async def inject(
        self, environment: FaultEnvironment, target: StoreController, trigger: TriggerEvent | None
    ) -> Undo:
        return await target.freeze()
