"""Validates a scenario's server settings before the server starts."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase

from queuequake.errors import BadInput
from queuequake.scenario.model import Settings

_SETTING_NAME = re.compile(r"[a-z][a-z0-9_.-]*")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")

LOCATION_REASON = "each trial's server has a loopback port and a temporary directory of its own"
PROCESS_REASON = "queuequake starts the server, watches it and reads its log"
ACCESS_REASON = "queuequake and the app must be able to connect"
REPLICATION_REASON = "a replica is asked for with `topology: {replica: {}}`"


def get_setting_values(setting: str | list[str]) -> list[str]:
    return [setting] if isinstance(setting, str) else setting


def check_settings(key_path: str, settings: Settings, reserved: Mapping[str, str]) -> None:
    """`reserved` maps each reason to the names, or patterns of names, that may not be set for it."""
    for name, setting in settings.items():
        if not _SETTING_NAME.fullmatch(name):
            raise BadInput(f"{key_path}: {name!r} is not the name of a setting; write `name: value`")
        if any(map(_CONTROL_CHARACTER.search, get_setting_values(setting))):
            raise BadInput(f"{key_path}.{name} must be one line of text")
        if reason := find_reserved_reason(name, reserved):
            raise BadInput(f"{key_path}.{name} cannot be set, because {reason}; remove it")


def find_reserved_reason(name: str, *tables: Mapping[str, str]) -> str | None:
    """Return why `name` may not be set. Each of `tables` is like `reserved` of `check_settings`."""
    for reserved in tables:
        for reason, patterns in reserved.items():
            if any(fnmatchcase(name.replace("-", "_"), pattern) for pattern in patterns.split()):
                return reason
    return None
