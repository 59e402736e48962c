"""`failure.json`, beside a history: a failure of the trial's process, which it could not record itself."""

from pathlib import Path

import msgspec
from msgspec import Struct

from queuequake.history.events import TrialStarted

FAILURE_FILE = "failure.json"


class TrialFailure(Struct):
    reason: str
    start_event: TrialStarted | None = None  # the history may lack it

    def save(self, history_path: Path) -> None:
        history_path.parent.mkdir(parents=True, exist_ok=True)
        # Not atomic: on a full disk, the empty file that remains still makes the trial inconclusive.
        history_path.with_name(FAILURE_FILE).write_bytes(msgspec.json.encode(self))


def read_failure(history_path: Path) -> TrialFailure | None:
    try:
        return msgspec.json.decode(history_path.with_name(FAILURE_FILE).read_bytes(), type=TrialFailure)
    except FileNotFoundError, NotADirectoryError:
        return None
    except (OSError, ValueError, RecursionError) as error:
        return TrialFailure(f"the harness failed, and {FAILURE_FILE} cannot be read: {error}")
