"""The state of a trial's virtual time. All values are in nanoseconds."""

import time

SECOND = 10**9
MILLISECOND = 10**6
MICROSECOND = 10**3

# CLOCK_REALTIME, CLOCK_REALTIME_COARSE, CLOCK_REALTIME_ALARM and CLOCK_TAI.
WALL_CLOCK_IDS = frozenset((0, 5, 8, 11))
# With CLOCK_MONOTONIC, its RAW and COARSE forms, and the two CLOCK_BOOTTIMEs. CPU-time clocks stay real.
VIRTUAL_CLOCK_IDS = WALL_CLOCK_IDS | {1, 4, 6, 7, 9}


class Timeline:
    def __init__(self, start_timestamp: float | None) -> None:
        """`start_timestamp` is the Unix time that the wall clock shows now, or None for the real one."""
        self.offset = 0  # the sum of all jumps
        self.skews: dict[str, int] = {}  # by the name of an actor or server
        self._start_offset = 0 if start_timestamp is None else int(start_timestamp * SECOND) - time.time_ns()

    def get_time(self) -> int:
        """Return the virtual CLOCK_MONOTONIC, on which all deadlines are kept."""
        return time.monotonic_ns() + self.offset

    def get_clock_offset(self, clock_id: int, actor: str) -> int:
        """Return how far the clock `clock_id` of `actor` is ahead of the real one."""
        if clock_id in WALL_CLOCK_IDS:
            return self.offset + self._start_offset + self.skews.get(actor, 0)
        return self.offset

    def read_clock(self, clock_id: int, actor: str) -> int:
        return time.clock_gettime_ns(clock_id) + self.get_clock_offset(clock_id, actor)
