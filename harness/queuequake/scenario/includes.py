"""The key of a store's settings that names the user's own configuration files."""

from pathlib import Path
from typing import Any

INCLUDE_KEY = "include"
_STORE_KEYS = ("redis", "postgres")


def resolve_includes(document: dict[str, Any], directory: Path) -> dict[str, Any]:
    """Return `document`, a scenario or a case, with each `include` made absolute from `directory`."""

    def resolve_paths(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(resolve_paths, value))
        return str(directory / value) if value and isinstance(value, str) else value

    return document | {
        store: {
            key: resolve_paths(value) if key.strip().lower() == INCLUDE_KEY else value
            for key, value in settings.items()
        }
        for store, settings in document.items()
        if store.lower() in _STORE_KEYS and isinstance(settings, dict)
    }
