"""Reading a history, up to its first invalid line."""

from pathlib import Path

import msgspec
from msgspec import Struct

from queuequake.errors import BadInput
from queuequake.history.events import HISTORY_FORMAT_VERSION, AnyEvent

_decoder: msgspec.json.Decoder[AnyEvent] = msgspec.json.Decoder(AnyEvent)


class _Versioned(Struct):
    format: int


def check_format_version(path: Path, text: bytes) -> None:
    """Decode only the version, since the rest of a newer file may not fit our types."""
    version = msgspec.json.decode(text, type=_Versioned).format
    if version > HISTORY_FORMAT_VERSION:
        raise BadInput(
            f"{path} has format {version}, and this queuequake reads up to "
            f"{HISTORY_FORMAT_VERSION}; upgrade queuequake"
        )


def read_history(path: Path) -> tuple[list[AnyEvent], str | None]:
    """Return the events before the first that cannot be read, and the error for that one."""
    events: list[AnyEvent] = []
    try:
        with path.open("rb") as file:
            if first := file.readline():
                check_format_version(path, first)
                events.append(_decoder.decode(first))
                events.extend(map(_decoder.decode, file))
    except FileNotFoundError:
        return events, "the trial was not run: it has no history"
    except OSError as error:
        return events, f"the history cannot be read: {error.strerror}"
    except (ValueError, RecursionError) as error:
        return events, f"the history is truncated or corrupt at line {len(events) + 1}: {error}"
    return events, None
