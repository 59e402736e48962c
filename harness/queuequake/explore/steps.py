"""The steps of a job's lifecycle, and the triggers that aim a fault at one."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from queuequake.history import events as ev
from queuequake.scenario.model import WireTrigger
from queuequake.scenario.roles import WORKER
from queuequake.stores.wire import ReplyKind, matches_exchange

type Lifecycle = Literal["worker", "retry", "producer", "relay"]
type ExchangeKind = tuple[str, ReplyKind]  # a shape, and the class of its reply
type Occurrences = list[ev.ExchangeCompleted]  # one step, as each job had it
type Point = tuple[str, str | None]  # a point, with the name of its effect

BASELINE_JOB_COUNT = 3
ANCHOR_FAULT_ID = "earlier"  # the id of the mark on a step's anchor


@dataclass(frozen=True, kw_only=True)
class ExchangeStep:
    """Its triggers count from `anchor`, which counts from the first job's `point`. Either may be absent."""

    target: str  # of a fault at this step
    occurrences: Occurrences
    phase: str
    point: Point | None
    anchor: WireTrigger | None
    # None for a poll: only the reply identifies the one that finds the job.
    request: WireTrigger | None
    reply: WireTrigger
    is_uncommitted: bool  # it is in a transaction that a later step commits

    @property
    def start_times(self) -> list[float]:
        return [each.asked if self.request else each.t for each in self.occurrences]


@dataclass(frozen=True, kw_only=True)
class EffectStep:
    """An effect that the harness serves."""

    target: str
    occurrences: list[ev.EffectApplied]

    @property
    def effect(self) -> str | None:
        return self.occurrences[0].effect

    @property
    def start_times(self) -> list[float]:
        return [each.t for each in self.occurrences]


type LifecycleStep = ExchangeStep | EffectStep


@dataclass(frozen=True)
class Segment:
    """One job's exchanges in one phase, in the order of their replies."""

    start: float
    exchanges: list[ev.ExchangeCompleted]

    def index_exchanges(
        self, idle: set[ExchangeKind]
    ) -> dict[tuple[ExchangeKind, int], ev.ExchangeCompleted]:
        """Return those that did work for the job, by kind and ordinal, which other jobs share."""
        ordinals = Counter[ExchangeKind]()
        is_busy: dict[int, bool] = {}  # for each connection, whether its last exchange was
        matches = {}
        for exchange in self.exchanges:
            # An idle poll may end in a COMMIT too, but this one commits the work before it.
            commits = exchange.reply == "ok" and is_busy.get(exchange.connection)
            is_busy[exchange.connection] = get_exchange_kind(exchange) not in idle
            if commits or get_exchange_kind(exchange) not in idle:
                ordinals[get_exchange_kind(exchange)] += 1
                matches[get_exchange_kind(exchange), ordinals[get_exchange_kind(exchange)]] = exchange
        return matches

    def slice_after(self, anchor: ev.ExchangeCompleted, *, same_connection: bool) -> Segment:
        later = (each for each in self.exchanges if each.t >= anchor.t and each is not anchor)
        return Segment(
            anchor.t, [e for e in later if e.connection == anchor.connection or not same_connection]
        )

    def is_uncommitted(self, step: ev.ExchangeCompleted) -> bool:
        """Whether `step` is a BEGIN, or follows one with nothing that could have ended its transaction."""
        is_open = False
        for exchange in self.exchanges[: self.exchanges.index(step) + 1]:
            if exchange.connection == step.connection:
                is_open = exchange.shape == "BEGIN" or (is_open and is_single_statement(exchange))
        return is_open

    def get_request_ordinal(self, step: ev.ExchangeCompleted) -> int:
        return sum(
            self.start <= other.asked <= step.asked and is_match(step, other) for other in self.exchanges
        )

    def get_reply_ordinal(self, step: ev.ExchangeCompleted) -> int:
        # By position, since the replies to a pipeline pass at one time.
        preceding = self.exchanges[: self.exchanges.index(step) + 1]
        return sum(other.reply == step.reply and is_match(step, other) for other in preceding)


def get_exchange_kind(exchange: ev.ExchangeCompleted) -> ExchangeKind:
    return exchange.shape, exchange.reply


def format_effect_name(effect: str | None) -> str:
    return f"the effect {effect}" if effect else "the effect"


def get_lifecycle_role(lifecycle: Lifecycle) -> str:
    """The role of the process that takes its steps."""
    return WORKER.name if lifecycle == "retry" else lifecycle


def is_single_statement(exchange: ev.ExchangeCompleted) -> bool:
    """Whether it only reads or writes rows. A recorded text may be truncated, and hide a COMMIT."""
    is_complete = len(exchange.text) < ev.MAX_EXCHANGE_TEXT_LENGTH
    is_row_statement = exchange.shape.upper().startswith(("SELECT", "INSERT", "UPDATE", "DELETE", "WITH"))
    return is_complete and is_row_statement and ";" not in exchange.text.rstrip("; ")


def is_match(step: ev.ExchangeCompleted, other: ev.ExchangeCompleted) -> bool:
    return matches_exchange(step.shape, other.text, other.shape)


class Phase:
    def __init__(
        self,
        name: str,
        target: str,
        point: Point | None,
        segments: list[Segment],
        idle: set[ExchangeKind],
        target_exchanges: list[ev.ExchangeCompleted],
    ) -> None:
        self._name = name
        self._target = target
        self._point = point
        self.segments = segments
        self._idle = idle
        self._polls = {each.shape for each in target_exchanges if each.reply == "empty"}
        self._totals = Counter(each.shape for each in target_exchanges)
        self._kinds = Counter(map(get_exchange_kind, target_exchanges))

    def list_steps(self) -> Iterator[ExchangeStep]:
        anchors: list[Occurrences] = []
        for occurrences in self._list_common_exchanges():
            yield self._build_step(occurrences, anchors)
            if get_exchange_kind(occurrences[0]) not in self._idle:
                anchors.append(occurrences)

    def _list_common_exchanges(self) -> Iterator[Occurrences]:
        """The steps, in the order in which the first job had them."""
        indexes = [segment.index_exchanges(self._idle) for segment in self.segments]
        for name in indexes[0]:
            if all(name in job for job in indexes):
                yield [job[name] for job in indexes]

    def _build_step(self, occurrences: Occurrences, anchors: list[Occurrences]) -> ExchangeStep:
        step, segments, anchor, connection = occurrences[0], self.segments, None, None
        # A request that is sent for other reasons too, such as COMMIT, is counted from a nearby one.
        # The empty rounds of a poll are no such reason: its trigger waits for a reply with data.
        is_nonempty_poll = step.reply != "empty" and step.shape in self._polls
        match_count = self._kinds[get_exchange_kind(step)] if is_nonempty_poll else self._totals[step.shape]
        if match_count > len(occurrences) and (earlier := _find_anchor(occurrences, anchors)):
            anchor = _build_reply_trigger(segments, earlier)
            connection = ANCHOR_FAULT_ID if _is_commit_of(occurrences, earlier) else None
            segments = [
                segment.slice_after(each, same_connection=bool(connection))
                for segment, each in zip(segments, earlier, strict=True)
            ]
        sent = min(map(Segment.get_request_ordinal, segments, occurrences, strict=True))
        is_poll = not sent or is_nonempty_poll
        return ExchangeStep(
            target=self._target,
            occurrences=occurrences,
            phase=self._name,
            point=self._point,
            anchor=anchor,
            request=None if is_poll else WireTrigger(match=step.shape, nth=sent, connection=connection),
            reply=_build_reply_trigger(segments, occurrences, connection),
            is_uncommitted=all(map(Segment.is_uncommitted, self.segments, occurrences, strict=True)),
        )


def _find_anchor(occurrences: Occurrences, anchors: list[Occurrences]) -> Occurrences | None:
    """The latest step that was answered before this one was sent, and that no idle poll resembles."""
    for earlier in reversed(anchors):
        in_order = all(first.t <= second.asked for first, second in zip(earlier, occurrences, strict=True))
        if in_order and (earlier[0].reply == "value" or _is_commit_of(occurrences, earlier)):
            return earlier
    return None


def _is_commit_of(occurrences: Occurrences, earlier: Occurrences) -> bool:
    """Whether it is a bare acknowledgement that every job got on the earlier step's own connection."""
    pairs = zip(earlier, occurrences, strict=True)
    return occurrences[0].reply == "ok" and all(
        first.connection == second.connection for first, second in pairs
    )


def _build_reply_trigger(
    segments: list[Segment], occurrences: Occurrences, connection: str | None = None
) -> WireTrigger:
    nth = min(map(Segment.get_reply_ordinal, segments, occurrences, strict=True))
    return WireTrigger(
        match=occurrences[0].shape, side="reply", reply=occurrences[0].reply, nth=nth, connection=connection
    )
