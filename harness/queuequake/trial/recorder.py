"""Writing a trial's history, with secrets masked in the text of every event."""

import json
from collections.abc import Callable
from typing import Any, BinaryIO

import msgspec

from queuequake.history.events import Event, TrialEnded, TrialStarted
from queuequake.platform.secrets import get_secrets, mask_secrets


class Recorder:
    def __init__(self, file: BinaryIO, on_write_error: Callable[[], object]) -> None:
        self._file: BinaryIO | None = file
        self._on_write_error = on_write_error
        self._write_error: OSError | None = None
        self._encode = msgspec.json.Encoder().encode
        self._secrets = get_secrets()

    def record_event(self, event: Event) -> None:
        line = self._encode(event)
        # The secrets in a start event's scenario are already references.
        if self._secrets and type(event) is not TrialStarted and self._secrets.find_spans(line.decode()):
            line = self._encode(_mask_value(json.loads(line)))
        try:
            if self._file:
                self._file.write(line + b"\n")
        except OSError as error:
            # A history with a gap must not get its last line, even if the disk has space again by then.
            self._file, self._write_error = None, error
            self._on_write_error()

    def end_history(self, now: float, skipped_seconds: float) -> None:
        """Later events, while the servers are held or closed, are dropped. Raises any earlier write error."""
        self.record_event(TrialEnded(now, round(skipped_seconds, 6)))
        if self._write_error:
            raise self._write_error
        assert self._file
        self._file.flush()
        self._file = None


def _mask_value(value: Any) -> Any:
    if isinstance(value, dict):
        # The keys of a listing are the app's text.
        return {mask_secrets(key): _mask_value(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_mask_value, value))
    return mask_secrets(value) if isinstance(value, str) else value
