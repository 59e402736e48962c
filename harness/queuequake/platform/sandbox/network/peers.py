"""Who holds the other end of a loopback TCP connection."""

import os
import socket
import struct

from queuequake.platform.sandbox.network.listeners import Listeners, Owner

_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_NLM_F_REQUEST = 1
_ALL_STATES = 0xFFFFFFFF
_NO_COOKIE = b"\xff" * 8
_MESSAGE_HEADER = struct.Struct("=IHHII")  # struct nlmsghdr
_REQUEST = struct.Struct("=BBxxI")  # struct inet_diag_req_v2, up to its socket id
_SOCKET_ID = struct.Struct("!HH16s16s4x8s")  # struct inet_diag_sockid
_REPLY = struct.Struct("=4x48x12xII")  # idiag_uid and idiag_inode of struct inet_diag_msg

type Address = tuple[str, int]


def is_trusted_peer(peer: Address, local: Address) -> bool:
    """Whether the socket at `peer` is this user's, or a descendant's that has changed its user."""
    uid, inode = _read_socket_owner(peer, local)
    # A closed socket has no inode, and may show as root's.
    return bool(inode) and (uid == os.geteuid() or Listeners(os.getpid()).get_owner({inode}) is Owner.TRIAL)


def _read_socket_owner(source: Address, destination: Address) -> tuple[int, int]:
    """Return the uid and inode, or zeros if there is no such socket. Raises OSError.

    /proc/net/tcp has them too, but can skip a row while other connections open and close.
    """
    hosts = socket.inet_aton(source[0]), socket.inet_aton(destination[0])
    request = _REQUEST.pack(socket.AF_INET, socket.IPPROTO_TCP, _ALL_STATES) + _SOCKET_ID.pack(
        source[1], destination[1], *hosts, _NO_COOKIE
    )
    length = _MESSAGE_HEADER.size + len(request)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as netlink:
        netlink.send(_MESSAGE_HEADER.pack(length, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0) + request)
        reply = netlink.recv(4096)
    if _MESSAGE_HEADER.unpack_from(reply)[1] != _SOCK_DIAG_BY_FAMILY:
        return 0, 0
    return _REPLY.unpack_from(reply, _MESSAGE_HEADER.size)
