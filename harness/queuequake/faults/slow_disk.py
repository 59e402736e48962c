from msgspec import Struct

from queuequake.scenario.units import Duration
from queuequake.stores.store import Store, Undo
from queuequake.trial.nemesis.fault import Fault, FaultTraits, ReportsHits
lazy from queuequake.trial.nemesis.environment import FaultEnvironment
lazy from queuequake.trial.stores import StoreController
lazy from queuequake.trial.triggers import TriggerEvent


class DelayOptions(Struct, frozen=True):
    delay: Duration = 1.5


class SlowDisk(Fault["StoreController"], ReportsHits["StoreController"]):
    """Make each of the server's fsyncs take `delay`."""

    name = "slow-disk"
    traits = FaultTraits(
        target_kinds=("store",), options_type=DelayOptions, needs_duration=True, simulates_disk=True
    )

    def validate(self, store: Store | None) -> None:
        if not self.options.delay:
            raise ValueError("this slow-disk would do nothing; give it a `delay` above 0")

    def list_affected(self, target: StoreController) -> list[str]:
        count = target.store.delayed_fsync_count - self._initial_count
        return [f"{count} of the fsyncs"] if count else []

    async def inject(
        self, environment: FaultEnvironment, target: StoreController, trigger: TriggerEvent | None
    ) -> Undo:
        self._initial_count = target.store.delayed_fsync_count
        return await target.store.slow_disk(self.options.delay)
