"""Who calls the sink, and over which connection."""

import asyncio
import select
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, cast

from queuequake.scenario.roles import Role
from queuequake.trial.jobs.holdings import Holdings
from queuequake.trial.jobs.registry import TrackedJob
from queuequake.trial.triggers import TriggerEvent


class CallingActor(Protocol):
    name: str
    role: Role
    holdings: Holdings
    permanent_fault_count: int
    job: TrackedJob | None  # whose enqueue is open

    @property
    def is_frozen(self) -> bool: ...

    async def kill(self) -> None: ...


@dataclass(eq=False)
class Caller:
    """One process of an actor, or a command that the harness runs."""

    actor: CallingActor | None
    is_dead: bool = False

    @property
    def name(self) -> str:
        return self.actor.name if self.actor else "command"


class CallConnection(asyncio.Protocol):
    caller: Caller | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self.fd: int = transport.get_extra_info("socket").fileno()
        self.client_port: int = (transport.get_extra_info("peername") or (None, 0))[1]

    def abort(self) -> None:
        self._transport.abort()

    @property
    def is_disconnected(self) -> bool:
        """Whether the caller has closed its end, even if the event loop has yet to notice."""
        if self._transport.is_closing() or (self.caller is not None and self.caller.is_dead):
            return True
        poll = select.poll()
        poll.register(self.fd, select.POLLRDHUP)
        return bool(poll.poll(0))


class PointTrigger(TriggerEvent):
    def __init__(
        self,
        point: str,
        resume: Callable[[], object],
        connection: CallConnection,
        job: TrackedJob,
        effect: str | None,
    ) -> None:
        actor = connection.caller and connection.caller.actor
        super().__init__(point, actor.name if actor else None, resume)
        self.connection = connection
        self.job = job
        self.effect = effect
