"""Real look-ups of the host names in `app.allow`, on threads, since getaddrinfo blocks."""

import os
import socket
import threading
from collections import deque
from collections.abc import Callable
from ipaddress import ip_address

from queuequake.scenario.addresses import IpAddress, normalize_destination
lazy from queuequake.platform.sandbox.supervisor import Supervisor

type LookupResult = list[IpAddress] | OSError


class HostLookup:
    def __init__(self, supervisor: Supervisor) -> None:
        self._callbacks: dict[str, list[Callable[[LookupResult], object]]] = {}
        self._results = deque[tuple[str, LookupResult]]()
        self._wakeup_fd = os.eventfd(0)
        supervisor.add_reader(self._wakeup_fd, self._deliver_results)

    def resolve_host(self, host: str, callback: Callable[[LookupResult], object]) -> None:
        """`callback` runs on the supervisor's loop. Concurrent requests for one `host` share a look-up."""
        if host not in self._callbacks:
            self._callbacks[host] = []
            threading.Thread(target=self._run_lookup, args=(host,), daemon=True).start()
        self._callbacks[host].append(callback)

    def _run_lookup(self, host: str) -> None:
        result: LookupResult
        try:
            entries = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
            result = [normalize_destination(ip_address(entry[4][0]), 0).ip for entry in entries]
        except OSError as error:
            result = error
        self._results.append((host, result))
        os.eventfd_write(self._wakeup_fd, 1)

    def _deliver_results(self) -> None:
        os.eventfd_read(self._wakeup_fd)
        while self._results:
            host, result = self._results.popleft()
            for callback in self._callbacks.pop(host):
                callback(result)
