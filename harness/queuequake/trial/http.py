"""Reading whole HTTP/1.1 messages, for the providers and for `app.request`."""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import parse_qsl

import h11

from queuequake import limits


class MessageTooLargeError(Exception):
    def __init__(self) -> None:
        super().__init__(f"it is over the limit of {limits.MESSAGE_BYTES >> 20} MiB")


async def read_message[T: (h11.Request, h11.Response)](
    head_type: type[T], http: h11.Connection, reader: asyncio.StreamReader, write: Callable[[bytes], object]
) -> tuple[T, bytes]:
    """Return the head and the body. Raises ConnectionError, h11.ProtocolError or MessageTooLargeError."""
    head, body = None, bytearray()
    while True:
        event = http.next_event()
        if event is h11.NEED_DATA:
            if http.they_are_waiting_for_100_continue:
                write(http.send(h11.InformationalResponse(status_code=100, headers=[])))
            http.receive_data(await reader.read(1 << 16))
        elif isinstance(event, head_type):
            head = event
        elif isinstance(event, h11.Data):
            body += event.data
            if len(body) > limits.MESSAGE_BYTES:
                raise MessageTooLargeError
        elif isinstance(event, h11.EndOfMessage) and head:
            return head, bytes(body)
        elif not isinstance(event, h11.InformationalResponse):
            raise ConnectionResetError("the connection was closed")


def find_ref(body: bytes, path: str) -> str | None:
    """Return the number or text at the dotted `path` of a JSON or form `body`, as in `metadata.order_id`."""
    first, *rest = path.split(".")
    try:
        # A long integer and a decimal keep their digits.
        value = json.loads(body, parse_int=str, parse_float=str)
    except ValueError, RecursionError:
        form = dict(parse_qsl(body.decode(errors="replace")))
        value = form.get(path) or form.get(first + "".join(f"[{part}]" for part in rest))
    else:
        for part in (first, *rest):
            value = _get_member(value, part)
    return value.strip()[: limits.NAME_CHARACTERS] or None if isinstance(value, str) else None


def _get_member(value: object, name: str) -> object:
    if isinstance(value, list):
        with suppress(ValueError, IndexError):
            return value[int(name)]
    return value.get(name) if isinstance(value, dict) else None
