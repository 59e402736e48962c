from queuequake.stores.store import HasMemoryLimit, Undo
from queuequake.trial.nemesis.fault import Fault, FaultTraits
lazy from queuequake.trial.nemesis.environment import FaultEnvironment
lazy from queuequake.trial.stores import StoreController
lazy from queuequake.trial.triggers import TriggerEvent


class FillMemory(Fault["StoreController"]):
    """Write other data until the server evicts or rejects writes, and remove it on heal."""

    name = "fill-memory"
    traits = FaultTraits(target_kinds=("store",), store_capability=HasMemoryLimit)

    async def inject(
        self, environment: FaultEnvironment, target: StoreController, trigger: TriggerEvent | None
    ) -> Undo:
        assert isinstance(target.store, HasMemoryLimit)
        free_memory = await target.store.fill_memory()
        target.rejecting_fault_count += 1

        async def heal() -> None:
            target.rejecting_fault_count -= 1
            await free_memory()

        return heal
