"""Counting refusals."""

from collections import Counter

from queuequake import limits
from queuequake.platform.sandbox.network.messages import BlockedCount

OVERFLOW_ADDRESS = "other addresses"

# A local port, or the name of a Unix socket.
type LocalName = int | str


class BlockedCounter:
    def __init__(self) -> None:
        self._counts = Counter[tuple[str, str, LocalName | None]]()
        self._expected_names: set[LocalName] = set()

    def count_refusal(self, address: str, actor: str, local_name: LocalName | None, is_unbound: bool) -> None:
        """Count one, until the trial binds `local_name`. `is_unbound`: nothing receives at the address."""
        if is_unbound and local_name in self._expected_names:
            return
        # A Unix socket's name is bytes, and a history is UTF-8.
        address = address.encode(errors="surrogateescape").decode(errors="backslashreplace")
        key = (address, actor, local_name)
        if key not in self._counts and len(self._counts) >= limits.BLOCKED_ADDRESSES:
            key = (OVERFLOW_ADDRESS, actor, None)
        self._counts[key] += 1

    def expect_listener(self, name: LocalName) -> None:
        """Drop the refusals at `name`, and ignore later ones while it is unbound.

        A client may connect before its server has started, or try ::1 before 127.0.0.1.
        """
        self._expected_names.add(name)
        for key in [key for key in self._counts if key[2] == name]:
            del self._counts[key]

    def list_counts(self) -> list[BlockedCount]:
        totals = Counter[tuple[str, str]]()
        for (address, actor, _), count in self._counts.items():
            totals[address, actor] += count
        return [BlockedCount(address, actor, count) for (address, actor), count in totals.items()]
