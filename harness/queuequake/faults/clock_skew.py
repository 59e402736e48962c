from typing import Annotated

from msgspec import Struct

from queuequake.scenario.units import annotate_parser, parse_signed_duration
from queuequake.stores.store import Store, Undo
from queuequake.trial.nemesis.fault import Fault, FaultTraits
lazy from queuequake.trial.actors.actor import Actor
lazy from queuequake.trial.nemesis.environment import FaultEnvironment
lazy from queuequake.trial.stores import StoreController
lazy from queuequake.trial.triggers import TriggerEvent


class SkewOptions(Struct, frozen=True):
    by: Annotated[float, annotate_parser(parse_signed_duration)]


class ClockSkew(Fault["Actor | StoreController"]):
    """Step the wall clock of an actor or a server. Its monotonic clock is unaffected, as under NTP."""

    name = "clock-skew"
    traits = FaultTraits(
        target_kinds=("actor", "store"),
        default_duration="forever",
        options_type=SkewOptions,
        needs_duration=True,
        needs_virtual_clock=True,
        affects_all_jobs=True,
    )

    def validate(self, store: Store | None) -> None:
        if not self.options.by:
            raise ValueError("this clock-skew would do nothing; give it a `by` other than 0")
        # The step applies to the first primary, so after a failover it would hit and change nothing.
        if store and store.is_replicated:
            raise ValueError(f"clock-skew on {store.name} is not supported with a replica under `topology`")

    async def inject(
        self, environment: FaultEnvironment, target: Actor | StoreController, trigger: TriggerEvent | None
    ) -> Undo:
        return await environment.virtual_time.skew_clock(target.name, self.options.by)
