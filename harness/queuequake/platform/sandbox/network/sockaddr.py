"""Decoding and encoding `struct sockaddr`."""

import errno
import os
import socket
from ipaddress import IPv4Address, IPv6Address

from queuequake.scenario.addresses import IpEndpoint, UnixEndpoint, normalize_destination

MAX_LENGTH = 128  # sizeof(struct sockaddr_storage)
LOOPBACK = IPv4Address("127.0.0.1")
FAMILIES = {4: socket.AF_INET, 6: socket.AF_INET6}  # by IP version
_MIN_LENGTHS: dict[int, int] = {socket.AF_INET: 16, socket.AF_INET6: 24}


def get_family(data: bytes) -> int:
    return int.from_bytes(data[:2], "little")


def decode_sockaddr(data: bytes, family: int) -> IpEndpoint | UnixEndpoint | None:
    """Return None for any other `family`. Raise EINVAL, as the kernel does, if `data` is too short."""
    if len(data) < _MIN_LENGTHS.get(family, 2):
        raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
    match family:
        case socket.AF_INET:
            return normalize_destination(IPv4Address(data[4:8]), int.from_bytes(data[2:4]))
        case socket.AF_INET6:
            return normalize_destination(IPv6Address(data[8:24]), int.from_bytes(data[2:4]))
        case socket.AF_UNIX if data[2:3] == b"\0":
            return UnixEndpoint(os.fsdecode(data[3:]), is_abstract=True)
        case socket.AF_UNIX:
            return UnixEndpoint(os.fsdecode(data[2:].partition(b"\0")[0]))
    return None


def encode_sockaddr(endpoint: IpEndpoint | UnixEndpoint, family: int) -> bytes:
    """An IPv4 `endpoint` is v4-mapped if `family` is AF_INET6."""
    header = family.to_bytes(2, "little")
    if isinstance(endpoint, UnixEndpoint):
        return header + b"\0" * endpoint.is_abstract + os.fsencode(endpoint.name)
    header += endpoint.port.to_bytes(2)
    if family != socket.AF_INET6:
        return header + endpoint.ip.packed + bytes(8)
    ip = endpoint.ip if endpoint.ip.version == 6 else IPv6Address(f"::ffff:{endpoint.ip}")
    return header + bytes(4) + ip.packed + bytes(4)
