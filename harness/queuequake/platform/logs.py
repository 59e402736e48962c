"""A process's output, with secrets masked: on disk up to a limit, and its last lines in memory."""

import os
from pathlib import Path

from queuequake import limits
from queuequake.platform.secrets import CONTEXT_LENGTH, get_secrets, replace_spans

_TAIL_BYTES = 16 << 10
_TRUNCATION_NOTICE = b"\n[the log is cut here; its last lines are in the history]\n"


class ProcessLog:
    """The file is complete after each write. Its unfinished last line is masked again with the next write."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = path.stem
        self._final_size = 0  # bytes of the file that no later write changes
        self._final_tail = b""
        self._pending = b""  # unmasked output that may end in the first part of a secret
        self._masked_pending = b""

    def write(self, data: bytes) -> None:
        final, self._masked_pending, self._pending = _mask_output(self._pending + data)
        self._final_tail = (self._final_tail + final)[-_TAIL_BYTES:]
        if self._final_size < limits.LOG_BYTES:
            with os.fdopen(os.open(self.path, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
                file.seek(self._final_size)
                self._final_size += len(final)
                is_full = self._final_size >= limits.LOG_BYTES
                file.write(final + (_TRUNCATION_NOTICE if is_full else self._masked_pending))
                file.truncate()

    def get_tail(self, lines: int = 15) -> str:
        """The last lines, shortened for a report."""
        text = (self._final_tail + self._masked_pending)[-_TAIL_BYTES:].decode(errors="replace")
        return "\n".join(line[:500] for line in text.rstrip().splitlines()[-lines:])


def _mask_output(data: bytes) -> tuple[bytes, bytes, bytes]:
    """Split `data` where no secret can continue. Returns the masked start, the masked rest, and the rest."""
    if not (secrets := get_secrets()):
        return data, b"", b""
    text = data.decode(errors="surrogateescape")
    spans = secrets.find_spans(text)
    line_start = text.rfind("\n") + 1
    split = max(line_start, len(text) - secrets.max_match_length)
    context_end = split + CONTEXT_LENGTH if split > line_start else split
    # Never split a secret, or separate it from the text on its line that marks it as a credential.
    for span in spans:
        if span.start < context_end:
            split = max(split, span.end)
    final = replace_spans(text[:split], [span for span in spans if span.end <= split])
    masked_rest = replace_spans(text, spans)[len(final) :]
    return _encode(final), _encode(masked_rest), _encode(text[split:])


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
