"""The calls that a handler makes to the sink. Outside a trial they do nothing."""

import os
lazy import socket
lazy import threading
lazy from urllib.parse import quote, urlsplit

PERMANENT = 422


class EffectFailed(Exception):
    """The sink refused the effect, so the handler must fail the job."""

    def __init__(self, status: int) -> None:
        super().__init__(status)
        self.status = status

    def __str__(self) -> str:
        return f"the sink answered {self.status}"

    @property
    def permanent(self) -> bool:
        """Whether trying again is pointless."""
        return self.status == PERMANENT


def effect(key: object, *, name: str | None = None, idempotency_key: object = None) -> None:
    """Simulate the side effect `name` of job `key`. Raises `EffectFailed` if it did not happen."""
    if sink := os.environ.get("QUEUEQUAKE_SINK"):
        parameters = {"as": idempotency_key, "effect": name}
        query = "&".join(
            f"{each}={_escape(value)}" for each, value in parameters.items() if value is not None
        )
        _post_request(sink, f"/effect/{_escape(key)}{query and '?' + query}")


def point(name: str, key: object) -> None:
    """Report that job `key` has reached the point `name`, which can trigger a fault."""
    # A point that triggers no fault would only slow the job down.
    trigger_points = os.environ.get("QUEUEQUAKE_POINTS", "").split(",")
    if name.lower() in trigger_points and (sink := os.environ.get("QUEUEQUAKE_SINK")):
        _post_request(sink, f"/point/{_escape(name)}/{_escape(key)}")


def _escape(value: object) -> str:
    return quote(str(value), safe="")


_idle_connections: dict[tuple[int, int, str], socket.socket] = {}


def _post_request(sink: str, path: str) -> None:
    # http.client would take longer than a reference queue's whole job. The sink's replies have no body.
    url = urlsplit(sink)
    caller = (os.getpid(), threading.get_ident(), sink)
    # Taken out while in use: a call that is interrupted must not leave its reply to the next one.
    connection = _idle_connections.pop(caller, None) or socket.create_connection(
        (url.hostname, url.port or 80)
    )
    connection.sendall(f"POST {url.path}{path} HTTP/1.1\r\nHost: sink\r\n\r\n".encode())
    reply = b""
    while not reply.endswith(b"\r\n\r\n"):
        if not (received := connection.recv(1024)):
            raise ConnectionResetError("the sink closed the connection")
        reply += received
    _idle_connections[caller] = connection
    if (status := int(reply.split(maxsplit=2)[1])) != 200:
        raise EffectFailed(status)
