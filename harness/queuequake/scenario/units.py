"""Parsing and formatting of durations and duration ranges."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal
lazy from datetime import UTC, datetime

from msgspec import Meta

from queuequake import limits

SECONDS_PER_UNIT = {"us": 1e-6, "ms": 1e-3, "s": 1.0, "sec": 1.0, "m": 60.0, "min": 60.0, "h": 3600.0}
_START_YEARS = range(2001, 2201)  # the certificates of a trial's providers are valid from 2000
_DURATION = re.compile(r"([0-9]{1,12}(?:\.[0-9]*)?|\.[0-9]+)\s*([a-z]*)")


def parse_duration(text: str) -> float:
    """Parse `1.5s`, `1500 ms` or `2m` into seconds."""
    match = _DURATION.fullmatch(text.strip().lower())
    if not match or (match[2] and match[2] not in SECONDS_PER_UNIT):
        raise ValueError(f"{text!r} is not a duration; write one as 250ms, 1.5s or 2m")
    if not match[2] and float(match[1]):
        raise ValueError(f"{text!r} has no unit; write {match[1]}s or {match[1]}ms")
    seconds = round(float(match[1]) * SECONDS_PER_UNIT.get(match[2], 0), 6)
    if seconds > limits.DURATION:
        raise ValueError(f"{text!r} is over the limit of {limits.DURATION / 3600:g}h")
    return seconds


def parse_duration_range(text: str) -> tuple[float, float]:
    """Parse `1s..2s` into its bounds. A single duration is both bounds."""
    first, dots, last = text.partition("..")
    low, high = parse_duration(first), parse_duration(last if dots else first)
    if low > high:
        raise ValueError(f"the range {text!r} ends before it starts")
    return low, high


def parse_signed_duration(text: str) -> float:
    """Parse `-90s` or `+2m` into seconds."""
    text = text.strip()
    return -parse_duration(text[1:]) if text.startswith("-") else parse_duration(text.removeprefix("+"))


def parse_start_time(text: str) -> float:
    """Parse an ISO 8601 date and time into Unix time. Without an offset it is in UTC."""
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise ValueError(
            f"{text[:100]!r} is not a date and time; write one as 2027-03-28T00:30:00+01:00"
        ) from None
    if moment.year not in _START_YEARS:
        raise ValueError(
            f"the year {moment.year} is not from {_START_YEARS.start} to {_START_YEARS.stop - 1}"
        )
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def parse_fault_duration(text: str) -> float | Literal["forever"]:
    return "forever" if text.strip().lower() == "forever" else parse_duration(text)


def format_duration(seconds: float) -> str:
    """Return a short form of `seconds` that `parse_duration` accepts."""
    return f"{round(seconds * 1000, 2):g}ms" if seconds < 1 else f"{round(seconds, 2):g}s"


def format_long_duration(seconds: float) -> str:
    """Return `seconds` as a report shows it, such as `250ms`, `95s` or `1 h 1 min`."""
    if seconds < 120:
        return format_duration(seconds)
    hours, minutes = divmod(round(seconds / 60), 60) if seconds >= 3600 else (0, int(seconds // 60))
    parts = {"h": hours, "min": minutes, "s": 0 if hours else int(seconds % 60)}
    return " ".join(f"{value} {unit}" for unit, value in parts.items() if value)


def annotate_parser(parse: Callable[[str], Any]) -> Meta:
    """Mark a field that is typed as one scalar. `parse` raises ValueError with a message for the user."""
    return Meta(extra={"parse": parse})


Duration = Annotated[float, annotate_parser(parse_duration)]
DurationRange = Annotated[tuple[float, float], annotate_parser(parse_duration_range)]
FaultDuration = Annotated[float | Literal["forever"], annotate_parser(parse_fault_duration)]
