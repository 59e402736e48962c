"""What faults and batches wait for: points of a job's lifecycle, exchanges on the wire, and named signals."""

import asyncio
from collections import defaultdict
from collections.abc import Callable

# No point can have these names, since a point's name has no space.
REQUEST, REPLY = "wire request", "wire reply"


class TriggerEvent:
    """An actor has reached a point or an exchange, and waits there while any fault holds the event."""

    def __init__(self, kind: str, actor_name: str | None, resume: Callable[[], object]) -> None:
        self.kind = kind  # the name of a point, REQUEST or REPLY
        self.actor_name = actor_name
        self._resume = resume
        self.hold_count = 0

    def release(self) -> None:
        self.hold_count -= 1
        if not self.hold_count:
            self._resume()


class TriggerBus:
    def __init__(self) -> None:
        self._watchers = defaultdict[
            str, dict[asyncio.Future[TriggerEvent], Callable[[TriggerEvent], object]]
        ](dict)
        self.signals = defaultdict[str, asyncio.Event](asyncio.Event)  # `enqueued`, `ID.fired`, `ID.healed`

    def is_watched(self, kind: str) -> bool:
        return bool(self._watchers.get(kind))

    async def wait_for_event[T: TriggerEvent](
        self, event_type: type[T], kind: str, predicate: Callable[[T], object]
    ) -> T:
        """Return the next matching event, which is held until the caller releases it."""
        future: asyncio.Future[TriggerEvent] = asyncio.get_running_loop().create_future()
        self._watchers[kind][future] = lambda event: isinstance(event, event_type) and predicate(event)
        try:
            event = await future
        except asyncio.CancelledError:
            if not future.cancelled():
                future.result().release()
            raise
        finally:
            del self._watchers[kind][future]
        assert isinstance(event, event_type)
        return event

    def publish_event(self, event: TriggerEvent) -> bool:
        """Return whether any watcher holds `event`. If so, its `resume` is called later."""
        for future, predicate in self._watchers[event.kind].items():
            if not future.done() and predicate(event):
                event.hold_count += 1
                future.set_result(event)
        return bool(event.hold_count)
