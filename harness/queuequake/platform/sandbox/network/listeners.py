"""Which sockets receive at an address, and whether the trial's processes hold them."""

import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum, auto
from ipaddress import ip_address
from pathlib import Path

lazy import psutil

from queuequake.platform import process_trees
from queuequake.scenario.addresses import IpAddress, IpEndpoint, UnixEndpoint, unmap_ip

_TCP_LISTEN = b"0A"
_UNIX_LISTENING_FLAGS = b"00010000"
_UNIX_DATAGRAM_TYPE = b"0002"


class Owner(Enum):
    TRIAL = auto()
    NOBODY = auto()  # the address is on this machine, and nothing receives at it
    OTHER = auto()


class Listeners:
    def __init__(self, trial_pid: int) -> None:
        self._trial_pid = trial_pid
        self._trial_inodes: set[int] = set()
        self._trial_files: set[tuple[int, int, int]] = set()

    def add_socket_file(self, path: str) -> None:
        """Record a file that a process of the trial has bound. No other socket can ever be bound to it."""
        self._trial_files.add(_identify_file(path))

    def get_file_owner(self, path: str) -> Owner:
        """Raise OSError if `path` cannot be resolved."""
        return Owner.TRIAL if _identify_file(path) in self._trial_files else Owner.OTHER

    def get_abstract_owner(self, endpoint: UnixEndpoint) -> Owner:
        name = os.fsencode(str(endpoint))
        rows = (line.split(maxsplit=7) for line in Path("/proc/net/unix").read_bytes().split(b"\n"))
        return self.get_owner(
            {
                int(row[6])
                for row in rows
                if row[7:] == [name] and (row[3] == _UNIX_LISTENING_FLAGS or row[4] == _UNIX_DATAGRAM_TYPE)
            }
        )

    def get_ip_owner(self, endpoint: IpEndpoint, transport: str) -> Owner:
        """`transport` is "tcp" or "udp"."""
        if not _is_local(endpoint.ip):
            return Owner.OTHER
        # The kernel prefers an IPv4 socket, and /proc does not show whether one on :: is IPv6-only.
        for table in (transport, f"{transport}6") if endpoint.ip.version == 4 else (f"{transport}6",):
            sockets = _read_bound_sockets(table, endpoint.port)
            if inodes := {inode for ip, inode in sockets if ip == endpoint.ip or ip.is_unspecified}:
                return self.get_owner(inodes)
        return Owner.NOBODY

    def get_owner(self, inodes: set[int]) -> Owner:
        """Return who holds the sockets with these `inodes`."""
        if not inodes:
            return Owner.NOBODY
        if not inodes <= self._trial_inodes:
            self._trial_inodes = {
                inode
                for pid in process_trees.list_tree(self._trial_pid)
                for inode in _list_socket_inodes(pid)
            }
        # All of them, because SO_REUSEPORT lets a parallel trial share a port.
        return Owner.TRIAL if inodes <= self._trial_inodes else Owner.OTHER


def _identify_file(path: str) -> tuple[int, int, int]:
    status = Path(path).stat()
    # File systems reuse inode numbers.
    return status.st_dev, status.st_ino, status.st_mtime_ns


def _is_local(ip: IpAddress) -> bool:
    interfaces = () if ip.is_loopback else psutil.net_if_addrs().values()
    return ip.is_loopback or any(
        entry.address.partition("%")[0] == str(ip) for entries in interfaces for entry in entries
    )


def _read_bound_sockets(table: str, port: int) -> Iterator[tuple[IpAddress, int]]:
    """Yield the address and inode of each socket in /proc/net/`table` that receives on `port`."""
    # A kernel without IPv6 has no tcp6 or udp6.
    with suppress(FileNotFoundError), Path("/proc/net", table).open("rb") as rows:
        next(rows)
        for row in map(bytes.split, rows):
            # Listeners come first, and thousands of connections may follow.
            if table.startswith("tcp") and row[3] != _TCP_LISTEN:
                return
            hex_ip, hex_port = row[1].decode().split(":")
            if int(hex_port, 16) == port:
                words = struct.iter_unpack(">I", bytes.fromhex(hex_ip))
                yield unmap_ip(ip_address(b"".join(struct.pack("=I", *word) for word in words))), int(row[9])


def _list_socket_inodes(pid: int) -> Iterator[int]:
    with suppress(OSError):
        for descriptor in list(Path(f"/proc/{pid}/fd").iterdir()):
            with suppress(OSError):
                if (target := descriptor.readlink().name).startswith("socket:["):
                    yield int(target[8:-1])
