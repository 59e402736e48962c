"""What the tap shows of each actor: whether it is connected, idle or recovered, and its query metrics."""

import asyncio
from collections import deque
from collections.abc import Callable

from queuequake.history.events import MAX_EXCHANGE_TEXT_LENGTH, ExchangeCompleted
from queuequake.platform.secrets import mask_secrets
from queuequake.scenario.roles import Role
from queuequake.stores.wire import Exchange
from queuequake.trial.context import TrialContext
from queuequake.trial.jobs.holdings import Holdings
from queuequake.trial.proxy.connection import ProxyConnection
from queuequake.trial.virtual_time import VirtualTime

# Enough to see each of an actor's requests. Computing the shape of every one would slow the tap.
_SHAPE_SAMPLE_SIZE = 50
_SERVER_TICK_INTERVAL = 0.1


class TrafficMonitor:
    """Shared by all actors."""

    def __init__(self, virtual_time: VirtualTime, *, records_exchanges: bool, tracks_jobs: bool) -> None:
        self.virtual_time = virtual_time
        self.records_exchanges = records_exchanges
        self.tracks_jobs = tracks_jobs  # it costs time, and only a fault's hit depends on it
        self.is_measuring = False  # from the start of the load to the final inspection
        self.data_shapes: set[str] = set()  # of requests that have returned data
        self.reply_count = 0  # without the empty ones
        self.idle_query_count = 0
        self.query_count = 0
        self.query_seconds = 0.0

    def collect_metrics(self) -> dict[str, float]:
        metrics = {"idle_queries": float(self.idle_query_count)}
        if self.query_count:
            metrics["query_time"] = self.query_seconds / self.query_count
        return metrics


class ActorTraffic:
    def __init__(
        self, context: TrialContext, monitor: TrafficMonitor, name: str, role: Role, holdings: Holdings
    ) -> None:
        self._context = context
        self._clock = context.clock
        self._monitor = monitor
        self._name = name
        self._role = role
        self._holdings = holdings
        self._is_process_alive = False
        self.is_connected = False  # its current process has sent a request
        self.has_ever_connected = False
        self.reply_count = 0
        self._clock_stops: dict[Exchange, asyncio.TimerHandle] = {}
        self._remaining_samples = _SHAPE_SAMPLE_SIZE
        self._empty_poll_times: dict[str, deque[float]] = {}  # by shape: when the latest were sent
        # Since then it has been through its whole idle cycle twice, whichever requests make that up.
        self.idle_since = 0.0
        self.disrupted_at: float | None = None  # when it was last thawed or reconnected
        self.resumed_at: float | None = None  # its first request after that, or after its start

    def on_process_start(self) -> None:
        self._is_process_alive = True

    def on_process_exit(self) -> None:
        self._is_process_alive, self.is_connected, self.disrupted_at = False, False, None

    def mark_disrupted(self) -> None:
        self.disrupted_at, self.resumed_at = self._clock.now(), None

    def observe_request(self, data: bytes) -> Callable[[bytes], object] | None:
        # The reply belongs to this enqueue even if its producer is dead by then.
        calls = self._holdings.open_calls if self._role.enqueues else ()
        if traffic := next((job.traffic for job in calls if not job.answer), None):
            traffic.add_request(data)
            return traffic.add_reply
        if self._role.consumes and self._monitor.tracks_jobs:
            self._holdings.scan_request(data)
            return self._scan_reply
        return None

    def _scan_reply(self, data: bytes) -> None:
        self._holdings.scan_reply(data, self._clock.now())

    def on_request_parsed(self, connection: ProxyConnection, exchange: Exchange) -> None:
        """On the virtual clock, a server's timers may fire late unless a client waits for them."""
        if exchange.subscribes_to_keyspace:
            self._monitor.virtual_time.require_exact_timers(connection.link.store_name)
        if (timeout := exchange.blocking_timeout) is not None:
            self._schedule_clock_stop(connection, exchange, timeout)

    def _schedule_clock_stop(
        self, connection: ProxyConnection, exchange: Exchange, timeout: float = 0
    ) -> None:
        """Stop the clock at each of the server's ticks that could answer `exchange`."""
        if previous := self._clock_stops.pop(exchange, None):
            previous.cancel()
        if exchange in connection.pending_requests and connection.is_forwarding:
            self._clock_stops[exchange] = asyncio.get_running_loop().call_later(
                timeout + _SERVER_TICK_INTERVAL, self._schedule_clock_stop, connection, exchange
            )

    def on_request_sent(self) -> None:
        if not self.is_connected or (self.disrupted_at is not None and self.resumed_at is None):
            self.is_connected, self.has_ever_connected = self._is_process_alive, True
            self.resumed_at = self._clock.now()
            self._clock.notify_waiters()

    def on_exchange(self, connection: ProxyConnection, exchange: Exchange, sent_at: float) -> None:
        if clock_stop := self._clock_stops.pop(exchange, None):
            clock_stop.cancel()
        if not exchange.reply:
            return
        monitor, now, is_empty = self._monitor, self._clock.now(), exchange.reply == "empty"
        self.reply_count += 1
        monitor.reply_count += not is_empty
        if self._role.consumes:
            self._track_polls(exchange, sent_at)
            if monitor.tracks_jobs:
                self._holdings.record_exchange(exchange, sent_at, now)
        if monitor.is_measuring and self._role.runs_jobs:
            if is_empty:
                monitor.idle_query_count += 1
            elif exchange.reply == "value":
                monitor.query_count += 1
                monitor.query_seconds += now - sent_at
        if monitor.is_measuring and monitor.records_exchanges:
            self._context.record_event(
                ExchangeCompleted(
                    now,
                    actor=self._name,
                    store=connection.link.store_name,
                    connection=connection.number,
                    asked=sent_at,
                    text=mask_secrets(exchange.text)[:MAX_EXCHANGE_TEXT_LENGTH],
                    shape=exchange.shape,
                    reply=exchange.reply,
                )
            )
        # Nothing waits for the replies that make up a busy trial's traffic.
        if is_empty or not monitor.is_measuring:
            self._clock.notify_waiters()

    def _track_polls(self, exchange: Exchange, sent_at: float) -> None:
        if exchange.reply != "empty":
            if self._remaining_samples:
                self._remaining_samples -= 1
                self._monitor.data_shapes.add(exchange.shape)
        # A request that never returns data, such as a heartbeat, is no sign that the actor is idle.
        elif (shape := exchange.shape) in self._monitor.data_shapes:
            times = self._empty_poll_times.setdefault(shape, deque([0.0, 0.0], maxlen=3))
            times.append(sent_at)
            self.idle_since = max(self.idle_since, times[0])
