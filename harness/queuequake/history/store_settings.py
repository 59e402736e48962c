"""What a history records about a store's settings, beside their values."""

from msgspec import Struct


class SettingChange(Struct, frozen=True, omit_defaults=True):
    """A line of an included configuration file that the server did not get. Its value is never recorded."""

    name: str
    location: str  # FILE:LINE
    reason: str
    replacement: str | None = None  # the value that the server got; None if the setting was left out


class SettingRisk(Struct, frozen=True):
    """A setting under which the store itself can lose data in these faults."""

    reason: str
    faults: list[str]
