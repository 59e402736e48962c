"""A trial's clock, and waiting for conditions on its state.

On the virtual clock, `time.monotonic` and the event loop's timers are virtual too.
"""

import asyncio
import socket
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress

from queuequake.platform.linux import libc
lazy from queuequake.platform.sandbox.clock.client import VirtualClock

type Predicate = Callable[[], object]

_TICK_INTERVAL = 0.025
# The real clock ticks, and the virtual one reports once a second. A longer real gap between two updates
# means an overloaded or suspended machine, on which the actors did not run either.
_MAX_TICK_GAP, _MAX_REPORT_GAP = 1.2 * _TICK_INTERVAL, 1.2
_ENABLED = struct.pack("i", 1)


class TrialClock:
    """Also measures `active_time`: the time in which the system under test was free to make progress."""

    def __init__(self) -> None:
        self._start_ns = time.monotonic_ns()
        self._waiters: dict[asyncio.Future[None], Predicate] = {}
        self._pause_count = 0
        self.virtual: VirtualClock | None = None
        self.paused_until = 0.0
        # Given the seconds for which its last answer applied. While it returns True, time is not active.
        self.is_time_excluded: Callable[[float], bool] = lambda _: False
        self._active_time = 0.0
        # As of the last update.
        self._updated_at = self._skipped_seconds = 0.0
        self._was_active = self._was_excluded = False

    def now(self) -> float:
        return (time.monotonic_ns() - self._start_ns) // 1000 / 1e6

    def get_skipped_seconds(self) -> float:
        return self.virtual.get_skipped_seconds() if self.virtual else 0.0

    def get_real_time(self) -> float:
        return self.now() - self.get_skipped_seconds()

    @property
    def active_time(self) -> float:
        if self.virtual:
            self._update_active_time()
        return self._active_time

    def _update_active_time(self) -> None:
        now, skipped_seconds = self.now(), self.get_skipped_seconds()
        max_gap = _MAX_REPORT_GAP if self.virtual else _MAX_TICK_GAP
        seconds = min(now - self._updated_at, skipped_seconds - self._skipped_seconds + max_gap)
        if self._was_active and not self._was_excluded:
            self._active_time += seconds
        self._updated_at, self._skipped_seconds = now, skipped_seconds
        self._was_excluded = self.is_time_excluded(seconds if self._was_active and self._was_excluded else 0)
        self._was_active = self.is_active

    def notify_waiters(self) -> None:
        """Call after a change to anything that a predicate may read."""
        if self.virtual:
            self._update_active_time()
        for future, predicate in self._waiters.items():
            if not future.done() and predicate():
                future.set_result(None)

    async def wait_until(self, predicate: Predicate, timeout: float | None = None) -> bool:
        """Return whether `predicate` became true. It is evaluated at each change, so it must be cheap."""
        if timeout is not None:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.wait_until(predicate), max(timeout, 1e-6))
            return bool(predicate())
        while not predicate():
            future = asyncio.get_running_loop().create_future()
            self._waiters[future] = predicate
            try:
                await future
            finally:
                del self._waiters[future]
        return True

    @property
    def is_excluded(self) -> bool:
        return self._was_excluded

    @property
    def is_active(self) -> bool:
        return not self._pause_count and self.now() >= self.paused_until

    @contextmanager
    def pause_active_time(self) -> Iterator[None]:
        self._pause_count += 1
        self._update_active_time()
        try:
            yield
        finally:
            self._pause_count -= 1
            self._update_active_time()

    async def sleep_paused(self, seconds: float) -> None:
        """Wait for a duration that the scenario gives. It does not count towards any timeout."""
        with self.pause_active_time():
            await asyncio.sleep(seconds)

    async def run_ticks(self) -> None:
        """For the real clock only: each tick would stop a jump of the virtual one."""
        while True:
            await asyncio.sleep(_TICK_INTERVAL)
            self._update_active_time()
            self.notify_waiters()

    def suspend_jumps(self) -> AbstractContextManager[None]:
        return self.virtual.suspend_jumps() if self.virtual else nullcontext()

    def acknowledge_data(self, fd: int) -> None:
        """Call after each read from a TCP socket. A sender that waits for a delayed ACK looks idle."""
        if self.virtual:
            libc.setsockopt(fd, socket.IPPROTO_TCP, socket.TCP_QUICKACK, _ENABLED, len(_ENABLED))
