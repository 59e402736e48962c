"""Inspecting the stores through the app's `inspect`, `committed`, `effects` and `checks`."""

import json
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import cast, get_args

from queuequake import limits
from queuequake.extend import Preset, Program, State
from queuequake.platform.secrets import mask_secrets
from queuequake.scenario.model import Case, CheckSpec
from queuequake.trial.commands.query import QueryCommand
from queuequake.trial.commands.runner import (
    STEP_TIMEOUT,
    CommandError,
    CommandRunner,
    Runnable,
    build_entry_point,
)
from queuequake.trial.inspection.entries import EntryMatcher, decode_entry, print_entries
from queuequake.trial.inspection.snapshot import StoreSnapshot
from queuequake.trial.jobs.registry import JobRegistry, TrackedJob
lazy from queuequake.trial.inspection.sql import print_rows

_MAX_QUOTED_ROWS = 5
# The shell could not run the command at all.
_SHELL_ERROR_CODES = (126, 127)
_STATES = get_args(State.__value__)


class InspectionError(Exception):
    def __init__(self, command_name: str, failure: str, entry_name: str | None = None) -> None:
        super().__init__(f"`{command_name}{f'.{entry_name}' if entry_name else ''}` {failure}")
        self.command_name = command_name


def parse_state_line(line: str) -> tuple[str, State] | None:
    """Parse `KEY STATE`. Returns None for `? unreadable`, and raises ValueError for anything else."""
    name, state = line.rsplit(maxsplit=1)
    if (name, state.lower()) == ("?", "unreadable"):
        return None
    if state.lower() not in _STATES:
        raise ValueError(state)
    return name, cast(State, state.lower())


def parse_count_line(line: str) -> tuple[str, int]:
    name, count = line.rsplit(maxsplit=1)
    if not count.isdecimal():
        raise ValueError(count)
    return name, int(count)


def _parse_row(line: str) -> tuple[str, int]:
    return json.loads(line)[0], 1


class Inspector:
    """Each method that reads raises InspectionError."""

    def __init__(
        self, jobs: JobRegistry, runner: CommandRunner, program: Program, case: Case, refs_path: Path
    ) -> None:
        self._jobs = jobs
        self._runner = runner
        self._program = program
        self.counted_effects = {name: spec for name, spec in case.named_effects.items() if not spec.is_served}
        self._has_served_effects = len(self.counted_effects) < len(case.named_effects)
        self.checks = case.app.checks if case.app else {}
        self._matcher = EntryMatcher(jobs)
        self._refs_path = refs_path
        self._written_ref_count = 0
        self._queries: dict[tuple[str, str | None], QueryCommand] = {}
        self._baseline_counts: dict[str | None, Counter[str]] = {}  # by effect, before the load
        self._fixture_names: set[str] = set()  # what `committed` printed before the load

    async def take_snapshot(self) -> StoreSnapshot:
        self._jobs.identify_foreign_jobs(is_final=False)
        # In the order in which a job moves, so that one on its way is seen somewhere.
        needs_committed = self._program.committed and self._jobs.indeterminate
        committed = await self.read_committed() if needs_committed else None
        snapshot = await self.read_listing()
        snapshot.committed = committed
        snapshot.effect_counts = await self.read_effect_counts()
        return snapshot

    async def read_listing(self) -> StoreSnapshot:
        inspect, snapshot = self._program.inspect, StoreSnapshot()
        if not inspect:
            return snapshot
        if isinstance(inspect, Preset):
            return await self._read_preset(inspect)
        for entry in await self._run_query("inspect", inspect, parse_state_line, f"KEY and one of {_STATES}"):
            if entry is None:
                snapshot.unreadable_count += 1
            elif job := self._jobs.find_job(entry[0]):
                snapshot.add_entry(job, entry[1])
        return snapshot

    async def record_baseline(self) -> None:
        """Note the entries that `setup` left, which belong to no job."""
        if isinstance(self._program.inspect, Preset):
            # The library may create its tables only when the app starts.
            with suppress(InspectionError):
                await self.read_listing()

    def end_calibration(self) -> None:
        self._matcher.is_calibrating = False

    async def read_committed(self) -> set[TrackedJob]:
        assert self._program.committed
        names, jobs = await self._run_query("committed", self._program.committed, str, "KEY"), self._jobs
        unknown_names = {name for name in names if not jobs.find_job(name)}
        if self._matcher.is_calibrating:
            self._fixture_names = unknown_names
        elif jobs.refs:
            # A producer that died after its commit never reported the ref.
            for name in sorted(unknown_names - self._fixture_names)[: len(jobs.indeterminate)]:
                jobs.add_foreign_job(name)
        return {job for name in names if (job := jobs.find_job(name))}

    async def read_effect_counts(self) -> dict[str | None, dict[TrackedJob, int]]:
        """Return the counts in the app's own records, by effect. None is the effect without a name."""
        if self._program.effects:
            return {None: await self._count_effect(None, None, self._program.effects)}
        counts: dict[str | None, dict[TrackedJob, int]] = {
            name: await self._count_effect(name, spec.sql, spec.command)
            for name, spec in self.counted_effects.items()
        }
        for name in self.counted_effects:
            for job in counts[name]:
                is_last = not self._has_served_effects and all(job in each for each in counts.values())
                self._jobs.record_counted_effect(job, name, is_last=is_last)
        return counts

    async def _count_effect(
        self, effect: str | None, sql: str | None, command: Runnable | None
    ) -> dict[TrackedJob, int]:
        jobs, counts_by_name = self._jobs, Counter[str]()
        parse_line = _parse_row if sql else parse_count_line
        for name, count in await self._run_query(
            "effects", command or partial(print_rows, sql or "", None), parse_line, "KEY COUNT", effect
        ):
            counts_by_name[name] += count
        if self._matcher.is_calibrating:
            self._baseline_counts[effect] = counts_by_name
        else:
            # Rows of fixtures and of the first canary are no job's, even if a store issues their id again.
            counts_by_name -= self._baseline_counts.get(effect, Counter())
            jobs.add_unreported_refs(counts_by_name)
        counts = Counter[TrackedJob]()
        for name, count in counts_by_name.items():
            if count and (job := jobs.find_job(name)):
                counts[job] += count
        return counts

    async def list_pending_effects(self, job: TrackedJob) -> list[str]:
        """Return the effects with `sql` or `command` that `job` lacks."""
        counts = await self.read_effect_counts() if self.counted_effects else {}
        return [name for name in self.counted_effects if job not in counts[name]]

    async def run_check(self, name: str, check: CheckSpec) -> str | None:
        """Return what shows a violation, or None if the check holds."""
        if check.sql:
            query = partial(print_rows, check.sql, _MAX_QUOTED_ROWS)
            rows = await self._run_query("checks", query, json.loads, "rows", name)
            return "; ".join(", ".join(row) or "a row" for row in rows) or None
        output = bytearray()

        def keep_tail(data: bytes) -> None:
            output[:] = (output + data)[-limits.LINE_BYTES :]
            self._runner.get_log("checks").write(data)

        command = build_entry_point(f"exec 2>&1\n{check.command}")
        process = self._runner.start_process("checks", command, stdout=keep_tail)
        try:
            await self._runner.wait_for_success(process, STEP_TIMEOUT)
        except CommandError as error:
            if (process.exit_code or 0) < 0 or process.exit_code in _SHELL_ERROR_CODES:
                raise InspectionError("checks", str(error), name) from None
            return "; ".join([str(error), *output.decode(errors="replace").splitlines()[-_MAX_QUOTED_ROWS:]])
        return None

    async def _read_preset(self, preset: Preset) -> StoreSnapshot:
        refs, snapshot = self._jobs.refs, StoreSnapshot()
        with self._refs_path.open("a", encoding="utf-8") as file:
            file.writelines(f"{ref}\n" for ref in refs[self._written_ref_count :])
        self._written_ref_count = len(refs)
        stores = ",".join(self._runner.get_store_ports())
        command = partial(print_entries, preset.entries, stores, self._jobs.key_pattern, self._refs_path)
        entries = await self._run_query("inspect", command, decode_entry, "an entry")
        for entry, jobs, candidates in self._matcher.match_entries(entries):
            snapshot.unreadable_count += not (entry.is_readable or jobs)
            if entry.state == "delayed" and entry.task in self._matcher.follow_up_tasks:
                task = mask_secrets(entry.task or "a task")
                snapshot.follow_ups |= {job: task for job in jobs if not job.is_canary}
                continue
            for job in jobs:
                snapshot.add_entry(job, entry.state)
            for job in candidates:
                # A dead letter of a job that is done would change nothing.
                if entry.state != "dead" or not job.is_done:
                    snapshot.ambiguous[job] = mask_secrets(entry.task or "a task")
        snapshot.ambiguous = {
            job: task for job, task in snapshot.ambiguous.items() if job not in snapshot.states
        }
        return snapshot

    async def _run_query[T](
        self,
        name: str,
        command: Runnable,
        parse_line: Callable[[str], T],
        expected_format: str,
        entry_name: str | None = None,
    ) -> list[T]:
        if (name, entry_name) not in self._queries:
            self._queries[name, entry_name] = QueryCommand(self._runner, name, command)
        try:
            lines = await self._queries[name, entry_name].read_lines()
        except CommandError as error:
            raise InspectionError(name, str(error), entry_name) from None
        results = []
        for line in lines:
            try:
                results.append(parse_line(line))
            except ValueError:
                self._runner.get_log(name).write("\n".join(lines[-15:]).encode() + b"\n")
                failure = f"printed {mask_secrets(line)[:100]!r}, where it should print {expected_format}"
                raise InspectionError(name, failure, entry_name) from None
        return results
