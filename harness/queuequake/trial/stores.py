"""The trial's stores, under faults that may overlap. A store is up again once the last has healed."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping

from queuequake.history.events import StoreReady, StoreRestartFailed
from queuequake.platform.secrets import mask_secrets
from queuequake.stores.store import Store, StoreRestartError, Undo
from queuequake.trial.context import TrialContext


class StoreController:
    def __init__(self, context: TrialContext, store: Store) -> None:
        self._context = context
        self.store = store
        self.name = store.name
        self.is_open = False
        self.has_restart_failed = False
        self.rejecting_fault_count = 0  # faults under which it runs, but may reject a job
        self.database_indexes: set[int] = set()  # that the actors have selected
        self._down_count = 0
        self._freeze_count = 0
        self._thaw: Undo | None = None
        self._lock = asyncio.Lock()

    @property
    def is_running(self) -> bool:
        return not (self._down_count or self.has_restart_failed)

    @property
    def is_responsive(self) -> bool:
        return self.is_running and not self._freeze_count

    async def record_server_info(self) -> None:
        store = self.store
        version, settings, filesystem = await store.read_server_info()
        # Without a replica there is no failover to lose data in.
        risks = [
            risk
            for risk in store.list_setting_risks(settings)
            if store.is_replicated or risk.faults != ["failover"]
        ]
        settings = {key: mask_secrets(value) for key, value in settings.items()}
        now = self._context.clock.now()
        self._context.record_event(
            StoreReady(now, self.name, version, settings, filesystem, store.setting_changes, risks)
        )

    async def take_down(self, stop_server: Callable[[], Awaitable[None]]) -> Undo:
        async with self._lock:
            self._down_count += 1
            # A stopped process would not act on a request to shut down.
            await self._end_freeze()
            await stop_server()
        return self._bring_up

    async def _bring_up(self) -> None:
        async with self._lock:
            if self._down_count == 1 and not self.has_restart_failed:
                try:
                    await self.store.start()
                except StoreRestartError as error:
                    self.has_restart_failed = True
                    now = self._context.clock.now()
                    self._context.record_event(StoreRestartFailed(now, self.name, mask_secrets(str(error))))
            self._down_count -= 1

    async def freeze(self) -> Undo:
        async with self._lock:
            if self.is_running and not self._thaw:
                self._thaw = await self.store.freeze()
            self._freeze_count += 1

        async def thaw() -> None:
            async with self._lock:
                self._freeze_count -= 1
                if not self._freeze_count:
                    await self._end_freeze()

        return thaw

    async def _end_freeze(self) -> None:
        thaw, self._thaw = self._thaw, None
        if thaw:
            await thaw()

    async def fail_over(self) -> None:
        async with self._lock:
            await self._end_freeze()
            await self.store.failover()


class StoreGroup(dict[str, StoreController]):
    def __init__(self, context: TrialContext, stores: Mapping[str, Store]) -> None:
        super().__init__({name: StoreController(context, store) for name, store in stores.items()})

    @property
    def is_responsive(self) -> bool:
        return all(controller.is_responsive for controller in self.values())

    @property
    def is_healthy(self) -> bool:
        return self.is_responsive and not any(each.rejecting_fault_count for each in self.values())

    def list_failed(self) -> list[str]:
        """Return the names of the stores that did not start again."""
        return [name for name, controller in self.items() if controller.has_restart_failed]

    def get_ports(self) -> dict[str, int]:
        return {name: controller.store.port for name, controller in self.items()}

    def get_database_indexes(self) -> dict[str, int]:
        """Return the database of each store that commands are given: the lowest that an actor has used."""
        return {name: min(controller.database_indexes, default=0) for name, controller in self.items()}

    def check_disk_space(self) -> None:
        for controller in self.values():
            controller.store.check_disk_space()

    async def make_durable(self) -> None:
        for controller in self.values():
            await controller.store.make_durable()
