"""The queues and presets that are installed."""

from functools import cache
from typing import Any, cast
lazy from importlib.metadata import EntryPoint, EntryPoints, entry_points

from queuequake.errors import BadInput, unknown
from queuequake.extend import Preset, Queue


@cache
def _load_entry_points() -> EntryPoints:
    return entry_points()


def _get_entry_points(kind: str) -> dict[str, EntryPoint]:
    return {point.name: point for point in _load_entry_points().select(group=f"queuequake.{kind}s")}


def _load_plugin(kind: str, name: str) -> object:
    if name not in (points := _get_entry_points(kind)):
        raise BadInput(unknown(kind, name, points))
    return points[name].load()


def list_queue_names() -> list[str]:
    return sorted(_get_entry_points("queue"))


def load_queue(name: str) -> Queue[Any]:
    return cast(Queue[Any], _load_plugin("queue", name))


def list_preset_names() -> list[str]:
    return sorted(_get_entry_points("preset"))


def load_preset(name: str) -> Preset:
    return cast(Preset, _load_plugin("preset", name))
