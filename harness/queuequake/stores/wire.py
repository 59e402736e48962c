"""The interface between the proxy and a store's wire protocol."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from typing import Literal

# `empty`: the request found nothing, as an idle poll does. `ok`: a bare acknowledgement, with no data.
type ReplyKind = Literal["empty", "ok", "value", "error"]

# The rest of a longer request is skipped. The limit exceeds the longest Lua script of any preset.
MAX_RETAINED_BYTES = 128 << 10
_MAX_PENDING_BYTES = 64 << 20
# The approximate size of a small Python object, so that empty values count towards the limits.
OVERHEAD_BYTES = 64


def matches_exchange(match: str, text: str, shape: str) -> bool:
    """Whether a `wire.match` picks the exchange with this text and shape."""
    match = match.lower()
    return match in text.lower() or match == shape.lower()


class Exchange(ABC):
    """One request that the server acts on as a unit, and then its reply."""

    __slots__ = ("reply",)

    reply: ReplyKind | None

    @property
    def blocking_timeout(self) -> float | None:
        """The seconds after which Redis's cron answers it, if it is a command that blocks for a time."""
        return None

    @property
    def subscribes_to_keyspace(self) -> bool:
        return False

    @property
    @abstractmethod
    def text(self) -> str:
        """The command or statement with its arguments, which `wire.match` and `link` search."""

    @property
    @abstractmethod
    def shape(self) -> str:
        """A short name that is the same for this step of every job, in every trial."""


# An exchange, with the offset from which the bytes just fed must be withheld so that the other side
# cannot act on it, while it still gets every exchange before it.
type ExchangeOffset = tuple[int, Exchange]


class ProtocolError(ValueError):
    """The bytes are not the protocol, or have left the part of it that pairs requests with replies."""


class Codec(ABC):
    """Parses one connection. It never modifies or delays bytes, and never raises.

    Bytes arrive in chunks of any size. After a parse error, it returns no more exchanges.
    """

    @abstractmethod
    def feed_requests(self, data: bytes) -> list[ExchangeOffset]:
        """The requests that these bytes from the client complete."""

    @abstractmethod
    def feed_replies(self, data: bytes) -> list[ExchangeOffset]:
        """The exchanges whose replies these bytes from the server complete, each with `reply` set."""


class ParsingCodec(Codec):
    """Stops parsing both directions at the first parse error."""

    _is_parsing = True

    def feed_requests(self, data: bytes) -> list[ExchangeOffset]:
        return self._parse(self._read_requests, data)

    def feed_replies(self, data: bytes) -> list[ExchangeOffset]:
        return self._parse(self._read_replies, data)

    def _parse(
        self, read: Callable[[bytes, list[ExchangeOffset]], None], data: bytes
    ) -> list[ExchangeOffset]:
        offsets: list[ExchangeOffset] = []
        if self._is_parsing:
            try:
                read(data, offsets)
            except ValueError:
                self._is_parsing = False
        return offsets

    @abstractmethod
    def _read_requests(self, data: bytes, offsets: list[ExchangeOffset]) -> None:
        """Append the completed exchanges to `offsets`. Raises ValueError if `data` cannot be parsed."""

    @abstractmethod
    def _read_replies(self, data: bytes, offsets: list[ExchangeOffset]) -> None:
        """Append the completed exchanges to `offsets`. Raises ValueError if `data` cannot be parsed."""


class LoginRewriter(ABC):
    """Rewrites the start of one connection, whose client has production's credentials. It never raises.

    Bytes arrive in chunks of any size. Once it `is_done`, it holds none back and changes no more.
    """

    is_done = False
    database_index = 0  # the numbered database that the client has selected

    @abstractmethod
    def rewrite_requests(self, data: bytes) -> bytes:
        """Return the bytes for the server."""

    def rewrite_replies(self, data: bytes) -> tuple[bytes, bytes]:
        """Return the bytes for the client, and any password message to send the server on its behalf."""
        return data, b""


class PendingRequests[Request]:
    """Requests that await their replies, oldest first, in bounded memory."""

    def __init__(self) -> None:
        self._requests: deque[tuple[Request, int]] = deque()
        self._total_bytes = 0

    def add(self, request: Request, size: int = 0) -> None:
        size += OVERHEAD_BYTES
        self._requests.append((request, size))
        self._total_bytes += size
        if self._total_bytes > _MAX_PENDING_BYTES:
            self._requests.clear()
            raise ProtocolError("too many requests have no reply")

    def peek_oldest(self) -> Request | None:
        return self._requests[0][0] if self._requests else None

    def pop_oldest(self) -> Request | None:
        if not self._requests:
            return None
        request, size = self._requests.popleft()
        self._total_bytes -= size
        return request
