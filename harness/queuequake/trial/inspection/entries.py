"""Matching the entries that a preset finds to the trial's jobs."""

import os
import pkgutil
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from queuequake.extend import Entry, State
from queuequake.trial.jobs.refs import DISTINCTIVE_LENGTH
from queuequake.trial.jobs.registry import JobRegistry, TrackedJob


class EntrySummary(Struct, array_like=True, gc=False):
    """The part of an entry that can identify a job. Its size does not grow with the payload."""

    state: State
    task: str | None
    id: str | None
    is_readable: bool
    keys: list[str]
    refs: list[tuple[int, str]]  # each value that equals a known ref, with its index among the values
    digest: int  # of the task and the values


decode_entry = msgspec.json.Decoder(EntrySummary).decode


def summarize_entry(entry: Entry, key_pattern: re.Pattern[str], refs: set[str]) -> EntrySummary:
    keys: list[str] = []
    matches = []
    digest = hash(entry.task)
    for index, value in enumerate(entry.values or ()):
        keys += key_pattern.findall(value)
        digest = hash((digest, value))
        if value in refs:
            matches.append((index, value))
    task, library_id = (text and text.encode(errors="replace").decode() for text in (entry.task, entry.id))
    is_readable = entry.values is not None
    return EntrySummary(
        entry.state, task, library_id, is_readable, list(dict.fromkeys(keys)), matches, digest
    )


def print_entries(function: str, stores: str, key_pattern: re.Pattern[str], refs_path: Path) -> None:
    """Run in the inspector's process, so that no payload reaches the trial's."""
    os.environ["QUEUEQUAKE_STORES"] = stores
    refs = set(refs_path.read_text(encoding="utf-8").split())
    for entry in pkgutil.resolve_name(function)():
        print(msgspec.json.encode(summarize_entry(entry, key_pattern, refs)).decode())


class EntryMatcher:
    """A key or a long ref identifies a job anywhere in an entry.

    A short ref, such as a row id, does so only in the argument in which the first canary's ref was seen.
    """

    def __init__(self, jobs: JobRegistry) -> None:
        self._jobs = jobs
        self.is_calibrating = True  # the first canary is the only job
        # A library's serial ids look like an app's row ids, so they count only if the app goes by them.
        self._uses_library_ids = False
        self._ref_arguments: set[tuple[str | None, int]] = set()  # a task, and an index among its values
        self._active_tasks: set[str | None] = set()  # in which the first canary was seen other than delayed
        self.follow_up_tasks: set[str | None] = set()  # those that were still delayed once it was done
        self._unrelated_digests: set[int] = set()  # of entries that are older than every job

    def match_entries(
        self, entries: Sequence[EntrySummary]
    ) -> Iterator[tuple[EntrySummary, list[TrackedJob], list[TrackedJob]]]:
        """Yield each entry with the jobs that it belongs to, and with those that it may belong to."""
        if self.is_calibrating:
            self._calibrate(entries)
        for entry in entries:
            owner = self._jobs.find_job(entry.id) if entry.id else None
            if owner and (self._uses_library_ids or owner.key == entry.id):
                yield entry, [owner], []
            elif entry.keys or self._uses_library_ids or entry.digest in self._unrelated_digests:
                yield entry, self._get_jobs(entry.keys), []
            else:
                yield entry, *self._match_refs(entry)

    def _calibrate(self, entries: Sequence[EntrySummary]) -> None:
        related = [
            entry
            for entry in entries
            if entry.keys or (entry.refs and entry.digest not in self._unrelated_digests)
        ]
        if not related:
            self._uses_library_ids |= any(entry.id and self._jobs.find_job(entry.id) for entry in entries)
        self._ref_arguments.update((entry.task, index) for entry in related for index, _ in entry.refs)
        self._active_tasks.update(entry.task for entry in related if entry.state != "delayed")
        self.follow_up_tasks -= self._active_tasks
        if self._active_tasks and not self._jobs.unfinished_canary_count:
            self.follow_up_tasks.update(
                entry.task for entry in related if entry.task not in self._active_tasks
            )
        self._unrelated_digests.update(entry.digest for entry in entries if not (entry.keys or entry.refs))

    def _match_refs(self, entry: EntrySummary) -> tuple[list[TrackedJob], list[TrackedJob]]:
        if distinctive := self._get_jobs([ref for _, ref in entry.refs if len(ref) >= DISTINCTIVE_LENGTH]):
            return distinctive, []
        in_ref_argument = [ref for index, ref in entry.refs if (entry.task, index) in self._ref_arguments]
        jobs = self._get_jobs(in_ref_argument)
        # The first canary's ref may also have equalled a constant argument, such as quantity=1.
        if len(jobs) > 1:
            jobs = [job for job in jobs if not job.is_canary]
        if len(jobs) == 1:
            return jobs, []
        return [], [job for job in self._get_jobs([ref for _, ref in entry.refs]) if not job.is_canary]

    def _get_jobs(self, names: list[str]) -> list[TrackedJob]:
        return list(dict.fromkeys(filter(None, map(self._jobs.find_job, names))))
