from msgspec import Struct

from queuequake.stores.store import Store, Undo
from queuequake.trial.nemesis.fault import Fault, FaultTraits
lazy from queuequake.trial.nemesis.environment import FaultEnvironment
lazy from queuequake.trial.stores import StoreController
lazy from queuequake.trial.triggers import TriggerEvent


class ScriptOptions(Struct, frozen=True):
    command: str | None = None
    sql: str | None = None


class ExecuteScript(Fault["StoreController"]):
    """Run commands or SQL on the server, in a session that stays open while the fault lasts."""

    name = "exec"
    traits = FaultTraits(target_kinds=("store",), default_duration=0.0, options_type=ScriptOptions)

    def validate(self, store: Store | None) -> None:
        assert store
        keys = [key for key in ScriptOptions.__struct_fields__ if (getattr(self.options, key) or "").strip()]
        if keys != [store.exec_key]:
            raise ValueError(f"`exec` on {store.name} takes what to run under `{store.exec_key}:`")

    async def inject(
        self, environment: FaultEnvironment, target: StoreController, trigger: TriggerEvent | None
    ) -> Undo:
        return await target.store.execute_script(getattr(self.options, target.store.exec_key))
