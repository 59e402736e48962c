"""The toxics and their attributes, checked here because the server ignores a misspelt one."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Literal

from msgspec import Struct

from queuequake.errors import unknown
from queuequake.scenario.units import SECONDS_PER_UNIT, parse_duration

type Stream = Literal["downstream", "upstream"]


class Toxic(Struct, frozen=True):
    """A toxic in the format and units of the server's API."""

    type: str
    stream: Stream
    attributes: dict[str, float]


def _parse_integer(text: str) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) <= 9):
        raise ValueError(f"{text!r} is not a whole number from 0 to 999999999")
    return int(text)


def _create_duration_parser(unit: str) -> Callable[[str], int]:
    """Return a parser of durations into `unit`. A number without a unit is already in `unit`."""

    def parse(text: str) -> int:
        if text.isdecimal():
            return _parse_integer(text)
        amount = round(parse_duration(text) / SECONDS_PER_UNIT[unit], 3)
        if not amount.is_integer():
            raise ValueError(f"{text!r} is finer than Toxiproxy's unit here, 1{unit}")
        return int(amount)

    return parse


def _parse_probability(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
    raise ValueError(f"{text!r} is not a probability from 0 to 1")


ATTRIBUTES: dict[str, dict[str, Callable[[str], float]]] = {
    "latency": {"latency": _create_duration_parser("ms"), "jitter": _create_duration_parser("ms")},
    "bandwidth": {"rate": _parse_integer},
    "slicer": {
        "average_size": _parse_integer,
        "size_variation": _parse_integer,
        "delay": _create_duration_parser("us"),
    },
    "slow_close": {"delay": _create_duration_parser("ms")},
    "timeout": {"timeout": _create_duration_parser("ms")},
    "reset_peer": {"timeout": _create_duration_parser("ms")},
    "limit_data": {"bytes": _parse_integer},
    "packet_loss": {"loss_rate": _parse_probability, "correlation": _parse_probability},
}
# With all of these at 0 the toxic does nothing, and a queue would seem to have withstood it.
_REQUIRED_NONZERO = {
    "latency": ("latency", "jitter"),
    "bandwidth": ("rate",),
    "slicer": ("average_size",),
    "slow_close": ("delay",),
    "packet_loss": ("loss_rate",),
}


def parse_toxic(kind: str, stream: Stream, attributes: Mapping[str, str]) -> Toxic:
    """Raises ValueError with a message for the user."""
    if kind not in ATTRIBUTES:
        raise ValueError(unknown("toxic", kind, ATTRIBUTES))
    values = {}
    for name, text in attributes.items():
        if name not in ATTRIBUTES[kind]:
            raise ValueError(unknown(f"{kind} attribute", name, ATTRIBUTES[kind]))
        try:
            values[name] = ATTRIBUTES[kind][name](text.strip())
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    if (required := _REQUIRED_NONZERO.get(kind)) and not any(map(values.get, required)):
        raise ValueError(
            f"this {kind} toxic would do nothing; give it `attributes: {{{required[0]}: N}}`, above 0"
        )
    if values.get("size_variation", 0) >= values.get("average_size", 1):
        raise ValueError("size_variation must be less than average_size")
    return Toxic(kind, stream, values)
