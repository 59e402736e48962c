"""Giving every process the virtual time, through its vDSO or through a trapped system call."""

import struct
import time
from collections.abc import Callable

from queuequake.platform.sandbox.clock.timeline import SECOND, VIRTUAL_CLOCK_IDS, Timeline
from queuequake.platform.sandbox.clock.vdso import OFFSETS, VdsoPatch
from queuequake.platform.sandbox.clock.waits import TimeFormat, to_int
from queuequake.platform.sandbox.clock.x86_64 import UNTRAPPED_MARKER
from queuequake.platform.sandbox.syscall import Syscall
from queuequake.platform.sandbox.tracees import TracedProcess
from queuequake.platform.seccomp import ArgumentCondition, Rule

CLOCK_READ_RULES = (
    Rule("clock_gettime", (ArgumentCondition(2, UNTRAPPED_MARKER, is_equal=False),)),
    Rule("gettimeofday"),
    Rule("time"),
)


class ClockReaders:
    def __init__(self, timeline: Timeline, on_error: Callable[[TracedProcess, OSError], object]) -> None:
        """`on_error` is called with a live process that cannot be given the time."""
        self._timeline = timeline
        self._on_error = on_error
        self._patch = VdsoPatch()
        self._addresses: dict[TracedProcess, int] = {}  # of their OFFSETS

    def add_process(self, process: TracedProcess, parent: TracedProcess | None = None) -> None:
        """Patch a new program, or one that inherited the patch from `parent`."""
        self.remove_process(process)
        try:
            self._addresses[process] = (parent and self._addresses.get(parent)) or self._patch.apply(process)
        except OSError as error:
            self._on_error(process, error)
        self.write_offsets(process)

    def remove_process(self, process: TracedProcess) -> None:
        self._addresses.pop(process, None)

    def write_offsets(self, process: TracedProcess) -> None:
        wall_offset = self._timeline.get_clock_offset(time.CLOCK_REALTIME, process.actor)
        if address := self._addresses.get(process):
            try:
                process.write_memory(address, OFFSETS.pack(self._timeline.offset, wall_offset))
            except PermissionError as error:
                self._on_error(process, error)
            except OSError:
                pass  # its address space is gone: an exit or an exec will be reported

    def write_all_offsets(self) -> None:
        for process in self._addresses:
            self.write_offsets(process)

    def handle_syscall(self, call: Syscall, _: TracedProcess) -> None:
        first, second, *_rest = call.arguments
        clock_id = to_int(first) if call.name == "clock_gettime" else time.CLOCK_REALTIME
        if clock_id not in VIRTUAL_CLOCK_IDS:
            return
        now, result = self._timeline.read_clock(clock_id, call.actor), 0
        if call.name == "clock_gettime":
            call.write_memory(second, TimeFormat.TIMESPEC.encode(now))
        elif call.name == "gettimeofday":
            for address, data in ((first, TimeFormat.TIMEVAL.encode(now)), (second, bytes(8))):
                if address:
                    call.write_memory(address, data)
        else:
            result = now // SECOND
            if first:
                call.write_memory(first, struct.pack("q", result))
        call.skip(result)
