"""A start-up test of whether this machine can run the virtual clock."""

import os
import select
import time
from functools import cache
from pathlib import Path

from queuequake.platform.sandbox import probe
from queuequake.platform.sandbox.client import Sandbox
from queuequake.platform.sandbox.clock import tcp, x86_64
from queuequake.platform.sandbox.clock.handler import ClockHandler
from queuequake.platform.sandbox.clock.vdso import map_own_offset

_START_TIMESTAMP = 10**9
# Longer than the timeout of `run_probe`, so that a wait which is not skipped fails the probe.
_WAIT_SECONDS = 3600


@cache
def get_unavailable_reason() -> str | None:
    """Return why the virtual clock cannot run on this machine, or None if it can."""
    if (machine := os.uname().machine) != x86_64.MACHINE:
        return f"the virtual clock supports only {x86_64.MACHINE}, and this machine is {machine}"
    return probe.get_unavailable_reason() or probe.run_probe([ClockHandler(_START_TIMESTAMP)], _check_clock)


def _check_clock(_: Sandbox) -> str | None:
    if not 0 <= time.time() - _START_TIMESTAMP < _WAIT_SECONDS:
        return "the vDSO of a traced process could not be patched"
    # The third field counts how often the thread was scheduled.
    if Path("/proc/self/schedstat").read_text().split()[2] == "0":
        return "the kernel does not keep /proc/PID/schedstat"
    # These raise if the kernel lacks them.
    for name in ("syscall", "timers"):
        Path(f"/proc/self/{name}").read_bytes()
    list(tcp.list_sockets(0))
    select.select([], [], [], _WAIT_SECONDS)
    return None if map_own_offset().value else "a wait ended although the clock had not jumped"
