"""Pairs the commands on a Redis connection with their replies."""

from queuequake.stores.redis.exchange import RedisExchange
from queuequake.stores.redis.frames import ARRAY, PUSH, Frame, FrameParser
from queuequake.stores.wire import (
    MAX_RETAINED_BYTES,
    ExchangeOffset,
    ParsingCodec,
    PendingRequests,
    ProtocolError,
)

_ENDS_TRANSACTION = frozenset((b"exec", b"discard", b"reset"))
_MESSAGES = frozenset((b"message", b"pmessage", b"smessage"))
_CHANNELS, _PATTERNS, _SHARDS = range(3)
# Each of these is confirmed once per channel, by a frame that begins with its name.
_SUBSCRIPTIONS = {
    prefix + verb: family
    for prefix, family in ((b"", _CHANNELS), (b"p", _PATTERNS), (b"s", _SHARDS))
    for verb in (b"subscribe", b"unsubscribe")
}

# A command's name in lower case, its number of arguments, and the exchange that its reply completes.
type _PendingCommand = tuple[bytes, int, RedisExchange | None]


class RedisCodec(ParsingCodec):
    def __init__(self) -> None:
        self._requests = FrameParser(inline=True)
        self._replies = FrameParser(inline=False)
        self._pending_requests = PendingRequests[_PendingCommand]()
        self._transaction: list[list[bytes]] | None = None
        self._transaction_bytes = 0
        self._subscription_counts = [0, 0, 0]
        self._pending_confirmations = 0  # still due to the last subscription command
        self._messages_are_arrays = False  # as they are while a RESP2 connection is subscribed

    def _read_requests(self, data: bytes, offsets: list[ExchangeOffset]) -> None:
        for offset, frame in self._requests.feed(data):
            if not frame.values:
                continue  # Redis ignores an empty command
            name, size = frame.values[0].lower(), MAX_RETAINED_BYTES - frame.remaining_bytes
            exchange = None
            if self._transaction is not None:
                if self._transaction_bytes < MAX_RETAINED_BYTES or name in _ENDS_TRANSACTION:
                    self._transaction.append(frame.values)
                    self._transaction_bytes += size
                size = 0
                if name in _ENDS_TRANSACTION:
                    exchange, size = RedisExchange(self._transaction), self._transaction_bytes
                    self._transaction = None
            elif name == b"multi":
                self._transaction, self._transaction_bytes = [frame.values], size
            else:
                exchange = RedisExchange([frame.values])
            if exchange:
                offsets.append((offset, exchange))
            if _disables_reply_pairing(name, frame.values):
                raise ProtocolError("replies no longer answer requests one for one")
            self._pending_requests.add((name, frame.length - 1, exchange), size)

    def _read_replies(self, data: bytes, offsets: list[ExchangeOffset]) -> None:
        for offset, frame in self._replies.feed(data):
            if self._pending_confirmations and _is_confirmation(frame):
                self._pending_confirmations -= 1
                self._count_subscriptions(frame)
                continue
            if self._is_unsolicited(frame) or not (pending := self._pending_requests.pop_oldest()):
                continue
            name, argument_count, exchange = pending
            is_confirmed = name in _SUBSCRIPTIONS and _is_confirmation(frame)
            if is_confirmed:
                # With no arguments it unsubscribes from every channel of its family.
                self._pending_confirmations = (
                    argument_count or self._subscription_counts[_SUBSCRIPTIONS[name]] or 1
                ) - 1
                self._count_subscriptions(frame)
            elif name == b"reset":
                self._subscription_counts, self._messages_are_arrays = [0, 0, 0], False
            if exchange:
                exchange.reply = "ok" if is_confirmed else exchange.classify_reply(frame)
                offsets.append((offset, exchange))

    def _is_unsolicited(self, frame: Frame) -> bool:
        if frame.kind == PUSH:
            pending = self._pending_requests.peek_oldest()
            return not (pending and _is_confirmation(frame) and frame.values[0] == pending[0])
        return self._messages_are_arrays and frame.length > 2 and not _MESSAGES.isdisjoint(frame.values[:1])

    def _count_subscriptions(self, confirmation: Frame) -> None:
        family, total = _SUBSCRIPTIONS[confirmation.values[0]], int(confirmation.values[-1])
        # Redis reports channels and patterns as one sum, and shard channels apart.
        others = {
            _CHANNELS: self._subscription_counts[_PATTERNS],
            _PATTERNS: self._subscription_counts[_CHANNELS],
        }
        self._subscription_counts[family] = total - others.get(family, 0)
        self._messages_are_arrays = confirmation.kind == ARRAY and any(self._subscription_counts)


def _is_confirmation(frame: Frame) -> bool:
    return frame.length == 3 and bool(frame.values) and frame.values[0] in _SUBSCRIPTIONS


def _disables_reply_pairing(name: bytes, command: list[bytes]) -> bool:
    if name == b"client":
        return [word.lower() for word in command[1:3]] in ([b"reply", b"off"], [b"reply", b"skip"])
    return name in (b"monitor", b"sync", b"psync")
