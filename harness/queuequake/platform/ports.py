"""TCP ports for programs that are told where to listen."""

import random
import socket
from collections.abc import Collection
from contextlib import suppress

from queuequake.errors import Unavailable

# Below the range from which the kernel picks ports, so that no connection takes one while it is unbound.
_PORTS = range(20000, 32000)
_MAX_ATTEMPTS = 200
_locks: list[socket.socket] = []


def reserve_port(excluded_ports: Collection[int] = ()) -> int:
    """Return a free port. No other trial on this machine is given it while this process lives."""
    for port in random.SystemRandom().sample(_PORTS, _MAX_ATTEMPTS):
        lock = socket.socket(socket.AF_UNIX)
        with suppress(OSError), socket.socket() as probe:
            lock.bind(f"\0queuequake-port-{port}")
            probe.bind(("127.0.0.1", port))
            if port not in excluded_ports:
                _locks.append(lock)
                return port
        lock.close()
    raise Unavailable(f"no port from {_PORTS.start} to {_PORTS.stop} is free")
