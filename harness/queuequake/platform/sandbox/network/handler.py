"""Applies the Policy to the system calls that name a destination."""

import errno
import socket
import struct
from collections.abc import Collection
from contextlib import suppress
from functools import partial

from queuequake.platform.sandbox.handler import Handler
from queuequake.platform.sandbox.network.messages import (
    AddStoreRedirect,
    AllowedHostsResolved,
    RequestBlockedCounts,
    ResolveAllowedHosts,
    SetHarnessEndpoints,
    SetRedirects,
)
from queuequake.platform.sandbox.network.policy import Decision, Policy, Redirect, Refuse
from queuequake.platform.sandbox.network.sockaddr import (
    MAX_LENGTH,
    decode_sockaddr,
    encode_sockaddr,
    get_family,
)
from queuequake.platform.seccomp import Rule, is_not_null
from queuequake.scenario.addresses import Endpoint, IpEndpoint
lazy from queuequake.platform.sandbox.supervisor import Supervisor
lazy from queuequake.platform.sandbox.syscall import Syscall

_UINT32_MASK = 0xFFFFFFFF
_MESSAGE_NAME = struct.Struct("=QI")  # msg_name and msg_namelen, the first members of struct msghdr
_MSGHDR_SIZE = 56
_MMSGHDR_SIZE = 64  # a struct msghdr, then msg_len
_MAX_MESSAGES = 1024  # UIO_MAXIOV
# These address the kernel itself.
_KERNEL_FAMILIES = (socket.AF_UNSPEC, socket.AF_NETLINK, socket.AF_ALG)


class NetworkHandler(Handler):
    rules = (
        Rule("bind"),
        Rule("connect"),
        Rule("sendto", (is_not_null(4),)),
        Rule("sendmsg"),
        Rule("sendmmsg"),
        Rule("recvfrom", (is_not_null(4),)),
        Rule("recvmsg"),
        # A ring connects and sends without system calls. Libraries fall back as on an older kernel.
        Rule("io_uring_setup", errno=errno.ENOSYS),
    )

    def __init__(self, allowed: Collection[Endpoint], cwd: str) -> None:
        self._allowed = allowed
        self._cwd = cwd

    def start(self, supervisor: Supervisor) -> None:
        self._policy = policy = Policy(supervisor, self._allowed, self._cwd)

        def send_blocked_counts(_: RequestBlockedCounts) -> None:
            policy.redirects.read_pending()
            for blocked_count in policy.blocked.list_counts():
                supervisor.send(blocked_count)
            for redirected in policy.stores.redirected:
                supervisor.send(redirected)

        supervisor.subscribe(
            SetHarnessEndpoints, lambda message: policy.set_harness_endpoints(message.endpoints)
        )
        supervisor.subscribe(SetRedirects, lambda message: policy.set_redirects(message.actor, message.ports))
        supervisor.subscribe(AddStoreRedirect, policy.stores.add_redirect)
        supervisor.subscribe(RequestBlockedCounts, send_blocked_counts)
        send_resolved = partial(supervisor.send, AllowedHostsResolved())
        supervisor.subscribe(ResolveAllowedHosts, lambda _: policy.hosts.resolve_allowed_hosts(send_resolved))

    def handle_syscall(self, call: Syscall) -> None:
        match call.name:
            case "connect":
                self._handle_address_argument(call, 1)
            case "sendto":
                self._handle_address_argument(call, 4)
            case "sendmsg":
                self._handle_messages(call, 1, _MSGHDR_SIZE)
            case "sendmmsg":
                self._handle_messages(
                    call, min(call.arguments[2] & _UINT32_MASK, _MAX_MESSAGES), _MMSGHDR_SIZE
                )
            case "bind":
                call.on_exit(partial(self._record_bind, call))
            case "recvfrom" | "recvmsg" if self._policy.redirects.original_destinations:
                self._handle_receive(call)

    def _handle_address_argument(self, call: Syscall, index: int) -> None:
        """The argument at `index` points to the destination, and the next is its length."""
        sockaddr = _read_sockaddr(call, *call.arguments[index : index + 2])
        if replacement := self._apply_decision(call, sockaddr, self._decide_sockaddr(call, sockaddr)):
            call.replace_argument(index, call.write_scratch(replacement))
            call.replace_argument(index + 1, len(replacement))

    def _handle_messages(self, call: Syscall, message_count: int, header_size: int) -> None:
        for index in range(message_count):
            header = call.read_memory(call.arguments[1] + index * header_size, header_size)
            sockaddr = _read_sockaddr(call, *_MESSAGE_NAME.unpack_from(header))
            if (decision := self._decide_sockaddr(call, sockaddr)) is None:
                continue
            if index:
                # sendmmsg may send fewer than it is given. The caller then passes this message first.
                call.replace_argument(2, index)
            elif replacement := self._apply_decision(call, sockaddr, decision):
                _redirect_first_message(call, header, replacement)
            return

    def _decide_sockaddr(self, call: Syscall, sockaddr: bytes) -> Decision:
        if not sockaddr:
            return None
        family = get_family(sockaddr)
        # AF_UNSPEC disconnects in connect, but UDP sends to such an address as if it were AF_INET.
        if family == socket.AF_UNSPEC and call.name != "connect":
            family = socket.AF_INET
        if endpoint := decode_sockaddr(sockaddr, family):
            return self._policy.decide_destination(call, endpoint)
        return None if family in _KERNEL_FAMILIES else Refuse(f"address family {family}")

    def _apply_decision(self, call: Syscall, sockaddr: bytes, decision: Decision) -> bytes | None:
        """Fail the call if it is refused. Return the address that replaces `sockaddr` if it is redirected."""
        if isinstance(decision, Redirect):
            return encode_sockaddr(decision.endpoint, get_family(sockaddr))
        if decision:
            self._policy.count_refusal(decision, call.actor)
            call.fail(decision.errno)
        return None

    def _record_bind(self, call: Syscall, result: int) -> None:
        # Another process may have removed the socket's file already.
        with suppress(OSError):
            sockaddr = _read_sockaddr(call, *call.arguments[1:3])
            if result == 0 and (endpoint := decode_sockaddr(sockaddr, get_family(sockaddr))):
                self._policy.record_bind(call, endpoint)

    def _handle_receive(self, call: Syscall) -> None:
        """Give a reply the source address that its request was sent to, which c-ares and musl check."""
        if call.name == "recvfrom":
            pointer, length_pointer = call.arguments[4:6]
        else:
            pointer, length_pointer = _read_integer(call, call.arguments[1], 8), call.arguments[1] + 8
        if not pointer:
            return
        capacity = _read_integer(call, length_pointer, 4)

        def restore_source(result: int) -> None:
            with suppress(OSError):
                if result >= 0 and (length := _read_integer(call, length_pointer, 4)) <= capacity:
                    family = get_family(sockaddr := _read_sockaddr(call, pointer, length))
                    source = decode_sockaddr(sockaddr, family)
                    originals = self._policy.redirects.original_destinations
                    if isinstance(source, IpEndpoint) and source in originals:
                        call.write_memory(pointer, encode_sockaddr(originals[source], family)[:length])

        call.on_exit(restore_source)


def _read_integer(call: Syscall, pointer: int, size: int) -> int:
    return int.from_bytes(call.read_memory(pointer, size), "little")


def _read_sockaddr(call: Syscall, pointer: int, length: int) -> bytes:
    length = min(length & _UINT32_MASK, MAX_LENGTH)
    return call.read_memory(pointer, length) if pointer and length else b""


def _redirect_first_message(call: Syscall, header: bytes, sockaddr: bytes) -> None:
    # A copy, because other threads may be using the caller's header and address.
    name = _MESSAGE_NAME.pack(call.write_scratch(sockaddr), len(sockaddr))
    header_copy = call.write_scratch(name + header[len(name) :])
    call.replace_argument(1, header_copy)

    def copy_sent_length(result: int) -> None:
        if result == 1:
            call.write_memory(
                call.arguments[1] + _MSGHDR_SIZE, call.read_memory(header_copy + _MSGHDR_SIZE, 4)
            )

    if call.name == "sendmmsg":
        call.replace_argument(2, 1)
        call.on_exit(copy_sent_length)
