"""A producer that is given keys on stdin, and answers on stdout."""

import json
from typing import cast

from queuequake import limits
from queuequake.platform.processes import OutputCallback
from queuequake.scenario.model import Batch
from queuequake.trial.actors.producer import Producer
from queuequake.trial.jobs.registry import EnqueueAnswer, TrackedJob


def parse_answer(line: str, key: str) -> tuple[EnqueueAnswer, str | None] | None:
    """Return the answer and the ref in a `line` about `key`, or None for any other line."""
    match line.split(maxsplit=2):
        case [word, answered_key, *rest] if answered_key == key and word.lower() in ("ok", "fail", "unknown"):
            ref = rest[0].strip()[: limits.NAME_CHARACTERS] if rest and word.lower() == "ok" else None
            return cast(EnqueueAnswer, word.lower()), ref
    return None


def format_request(key: str, batch: Batch | None) -> bytes:
    options = batch.producer_options if batch else {}
    return (f"{key} {json.dumps(options)}\n" if options else f"{key}\n").encode()


class LineProducer(Producer):
    _has_answered = False
    _partial_line = b""

    @property
    def is_starting(self) -> bool:
        if self._has_answered or self.is_frozen or not (self.job and self.process):
            return False
        return self.process.has_unread_input()

    def describe_silence(self) -> str:
        return (
            "did not read its key" if self.is_starting else "never answered `ok KEY`; does it flush stdout?"
        )

    def _send_job(self, job: TrackedJob) -> None:
        assert self.process
        self.process.write_line(format_request(job.key, job.batch))

    def create_stdout_reader(self) -> OutputCallback:
        self._partial_line, self._has_answered = b"", False
        return self._read_stdout

    def _read_stdout(self, data: bytes) -> None:
        complete, _, partial_line = (self._partial_line + data).rpartition(b"\n")
        # An answer is short, so a longer line is log output.
        self._partial_line = partial_line[-limits.LINE_BYTES :]
        job = self.job
        if job and job.key.encode() in complete:
            lines = complete.split(b"\n")
            for index, line in enumerate(lines):
                if answer := parse_answer(line.decode("utf-8-sig", "replace"), job.key):
                    complete = b"\n".join(lines[:index] + lines[index + 1 :])
                    self._handle_answer(job, *answer)
                    break
        if complete:
            self.log.write(complete + b"\n")

    def _handle_answer(self, job: TrackedJob, answer: EnqueueAnswer, ref: str | None) -> None:
        if ref and len(ref.split()) > 1:
            # Most likely the request's JSON, echoed. Taken for a ref, it would make the job look lost.
            self._context.abort_trial(
                f"{self.name} answered `ok {job.key} {ref}`; an answer is `ok KEY` or `ok KEY REF`"
            )
        self._has_answered, self.last_answer = True, f"`{answer}`"
        self._close_enqueue(job, answer, ref)

    def handle_exit(self, code: int) -> None:
        super().handle_exit(code)
        if self._partial_line:
            self._read_stdout(b"\n")
        if self.job:
            self._close_enqueue(self.job, None, None)
