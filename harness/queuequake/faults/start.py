from queuequake.errors import BadInput
from queuequake.stores.store import Store
from queuequake.trial.nemesis.fault import Fault, FaultTraits, ReportsHits, ReservesActors
lazy from queuequake.trial.actors.actor import Actor
lazy from queuequake.trial.nemesis.environment import FaultEnvironment
lazy from queuequake.trial.triggers import TriggerEvent


class StartActor(Fault["Actor"], ReservesActors, ReportsHits["Actor"]):
    """Keep an actor down from the end of the first canary until the trigger."""

    name = "start"
    traits = FaultTraits(target_kinds=("actor",), default_duration=None, is_disruptive=False)

    def validate(self, store: Store | None) -> None:
        if self.spec.times > 1:
            raise ValueError(
                f"an actor can be started only once, so `start` cannot have times={self.spec.times}"
            )

    async def reserve_actors(self, candidates: list[Actor]) -> list[Actor]:
        enabled = [actor for actor in candidates if actor.is_enabled]
        if not enabled:
            raise BadInput(
                f"more `start` faults target {self.spec.target!r} than its {len(candidates)} actors"
            )
        reserved = enabled[-1:] if self.target.selects_one else enabled
        for actor in reserved:
            actor.disable()
            await actor.kill()
        return reserved

    def release_actors(self, actors: list[Actor]) -> None:
        for actor in actors:
            actor.enable()

    def list_affected(self, target: Actor) -> list[str]:
        return [target.name]

    async def inject(
        self, environment: FaultEnvironment, target: Actor, trigger: TriggerEvent | None
    ) -> None:
        target.enable()
