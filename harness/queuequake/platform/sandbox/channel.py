"""Typed messages between a trial's process and its supervisor."""

import pickle
import socket
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from queuequake.platform.sandbox.tracees import SandboxRole

MAX_MESSAGE_SIZE = 1 << 16


@dataclass(frozen=True)
class Attach:
    """Asks the supervisor to trace `pid`. It carries a socket for the answer, an errno or 0."""

    pid: int
    actor: str
    role: SandboxRole


@dataclass(frozen=True)
class Flush:
    """The supervisor sends it back, behind its earlier messages."""


def create_socket_pair() -> tuple[socket.socket, socket.socket]:
    # Packets are atomic, so the trial's children can write to the trial's socket too.
    return socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)


def encode_message(message: object) -> bytes:
    packet = pickle.dumps(message)
    if len(packet) > MAX_MESSAGE_SIZE:
        raise ValueError(f"{type(message).__name__} has {len(packet)} bytes, over {MAX_MESSAGE_SIZE}")
    return packet


class Dispatcher:
    """Passes each message to the callbacks of its exact type."""

    def __init__(self) -> None:
        self._callbacks: dict[type, list[Callable[[Any], object]]] = {}

    def subscribe[T](self, message_type: type[T], callback: Callable[[T], object]) -> None:
        self._callbacks.setdefault(message_type, []).append(callback)

    def dispatch_packet(self, packet: bytes) -> None:
        message = pickle.loads(packet)
        if type(message) not in self._callbacks:
            raise LookupError(f"the sandbox message {message!r} has no subscriber")
        for callback in self._callbacks[type(message)]:
            callback(message)
