"""A run: its output directory, manifest, trials and result."""

import hashlib
import os
import re
import secrets
import shlex
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import msgspec

from queuequake import limits
from queuequake.check.result import Result
from queuequake.errors import BadInput
from queuequake.execute.pool import TrialPool
from queuequake.execute.runner import TrialScheduler, TrialTask
from queuequake.history.events import HISTORY_FORMAT_VERSION
from queuequake.history.manifest import Manifest, ManifestCase
from queuequake.plan.cases import CasePlan
from queuequake.plan.shards import select_shard
from queuequake.platform.scenario_secrets import add_scenario_secrets, mask_command, mask_scenario
from queuequake.platform.secrets import get_secrets
from queuequake.report.run_result import load_result
from queuequake.report.trial_report import TrialReport
from queuequake.scenario.load import Overrides, parse_override
from queuequake.scenario.tree import check_text, to_python
from queuequake.stores import STORES
lazy from queuequake.scenario.write import dump_scenario

_RUNS_DIRECTORY = Path("reports", "runs")


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The options of every command that runs trials."""

    output_directory: Path | None = None
    seed: int
    parallel: int | None = None
    override_arguments: Sequence[str] = ()  # KEY=VALUE
    runtime: str = "process"
    shard: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        if self.parallel is not None and not (
            isinstance(self.parallel, int) and 1 <= self.parallel <= limits.PARALLEL
        ):
            raise BadInput(f"parallel takes an integer from 1 to {limits.PARALLEL}, not {self.parallel!r}")

    @staticmethod
    def resolve_seed(seed: int | None) -> int:
        return secrets.randbelow(1_000_000) if seed is None else seed

    @property
    def overrides(self) -> Overrides:
        return [parse_override(text) for text in self.override_arguments]

    def format_command_line(self, command: str, source: str, *command_arguments: str) -> str:
        """Return the shell command that repeats this run."""
        arguments = [
            "queuequake",
            command,
            f"./{source}" if source.startswith("-") else source,
            *command_arguments,
        ]
        arguments += [
            "--seed",
            str(self.seed),
            *(argument for text in self.override_arguments for argument in ("--set", text)),
        ]
        arguments += [] if self.runtime == RunOptions.runtime else ["--runtime", self.runtime]
        return mask_command(shlex.join(arguments))


class Run:
    """A run in one output directory. `execute_cases` runs trials; `build_result` checks those that ended."""

    def __init__(
        self,
        pool: TrialPool,
        options: RunOptions,
        command: str = "run",
        scheduler: TrialScheduler | None = None,
    ) -> None:
        # A caller of the API may have changed the environment since its last run.
        get_secrets().add_environment(os.environ)
        for path, value in options.overrides:
            add_scenario_secrets(
                reduce(lambda inner, key: {key: inner}, path.split(".")[::-1], to_python(value))
            )
        self.options = options
        self.output_directory = create_output_directory(options.output_directory)
        self.scheduler = scheduler or TrialScheduler(pool, seed=options.seed, parallel=options.parallel)
        self.manifest = Manifest(
            format=HISTORY_FORMAT_VERSION,
            id=secrets.token_hex(8),
            command=command,
            started=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            seed=options.seed,
            plan="",
            shard=options.shard,
            cases=[],
        )
        self.trial_reports: dict[Path, TrialReport] = {}
        self.hold_instructions: list[str] = []
        self._tasks: deque[TrialTask] = deque()
        self._case_directories: set[str] = set()

    def register_cases(self, cases: Sequence[CasePlan]) -> list[tuple[CasePlan, ManifestCase]]:
        """Put this shard's cases into the manifest, and return them."""
        for (scenario, name), count in Counter((case.scenario.name, case.name) for case in cases).items():
            if count > 1:
                raise BadInput(
                    f"two scenarios are called {scenario!r}, each with a case {name!r}; rename one"
                )
        outline = sorted((case.scenario.name, case.name, case.setup.case.trials) for case in cases)
        self.manifest.plan = hashlib.sha256(msgspec.json.encode(outline)).hexdigest()[:16]
        shard_cases = select_shard(cases, *self.options.shard) if self.options.shard else cases
        registered_cases = [(case, self._create_manifest_case(case)) for case in shard_cases]
        self.manifest.cases += [manifest_case for _, manifest_case in registered_cases]
        self.manifest.save(self.output_directory)
        return registered_cases

    def execute_cases(
        self,
        registered_cases: Sequence[tuple[CasePlan, ManifestCase]],
        on_trial_end: Callable[[str], object] = lambda label: None,
        *,
        hold: CasePlan | None = None,
        while_waiting: Callable[[], object] = lambda: None,
    ) -> None:
        """Run the cases' trials. Raises BadInput if a server rejects one's settings."""
        with self.scheduler:
            self.submit_cases(registered_cases, hold=hold)
            while_waiting()
            self.wait_for_trials(on_trial_end)

    def submit_cases(
        self, registered_cases: Sequence[tuple[CasePlan, ManifestCase]], *, hold: CasePlan | None = None
    ) -> None:
        for case, manifest_case in sorted(registered_cases, key=lambda pair: pair[0].is_exclusive):
            for number in range(1, manifest_case.trials + 1):
                directory, is_last = (
                    manifest_case.get_history_path(self.output_directory, number).parent,
                    number == manifest_case.trials,
                )
                self._tasks.append(
                    self.scheduler.submit_trial(case, number, directory, hold=case is hold and is_last)
                )

    def wait_for_trials(self, on_trial_end: Callable[[str], object] = lambda label: None) -> None:
        """Wait for the submitted trials, which may share the scheduler with those of other runs."""
        while self._tasks:
            if not (task := self._tasks[0]).report:
                ended = self.scheduler.wait_for_next()
                assert ended
                on_trial_end(f"{ended.case.scenario.name} {ended.case.name}")
                continue
            self._tasks.popleft()
            self.trial_reports[task.history_path] = task.report
            self.hold_instructions += task.hold_instructions or []
            if task.report.result.bad_input:
                raise BadInput(f"{task.case.scenario.tree.location}: {task.report.result.bad_input}")

    def build_result(self) -> Result:
        return load_result(self.output_directory, self.trial_reports, self.manifest)

    def _create_manifest_case(self, case: CasePlan) -> ManifestCase:
        add_scenario_secrets(case.setup.document)
        directory = base_name = f"cases/{_make_slug(case.scenario.name)}/{_make_slug(case.name)}"
        while directory in self._case_directories:
            directory = f"{base_name}-{len(self._case_directories)}"
            base_name += "-"
        self._case_directories.add(directory)
        return ManifestCase(
            scenario=case.scenario.name,
            name=case.name,
            group=case.scenario.group,
            claims=case.setup.case.claims,
            trials=case.setup.case.trials,
            folder=directory,
            repeat=mask_command(
                case.repeat_command or self._format_repeat_command(case, self.output_directory / directory)
            ),
            varied=case.comparison_cell,
            swept=case.sweep_cell,
        )

    def _format_repeat_command(self, case: CasePlan, directory: Path) -> str:
        options, source = self.options, case.scenario.source
        if source is None:
            directory.mkdir(parents=True)
            source = str(write_scenario(directory / "scenario.yaml", case.scenario.document))
        return options.format_command_line(
            "run", source, *([] if case.name == "default" else ["--case", case.name])
        )


def write_scenario(path: Path, document: dict[str, object]) -> Path:
    """Write `document`, with each secret as a reference to an environment variable."""
    # In a trial these have the harness's values, so a reference to one would not give the secret.
    overridden = {name for store in STORES.values() for name in store.build_environment(0)}
    masked = mask_scenario(document, overridden)
    path.write_text(dump_scenario(masked.document, masked.describe()), encoding="utf-8")
    return path


def create_output_directory(requested_directory: Path | None) -> Path:
    """Create the directory for a run's files. It must be new or empty."""
    directory = (
        requested_directory or _RUNS_DIRECTORY / f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
    )
    check_text(str(directory), "--out")
    try:
        directory.mkdir(parents=True, exist_ok=True)
        if any(directory.iterdir()):
            raise FileExistsError
        # Of two runs that start at once, only one succeeds here.
        (directory / "cases").mkdir()
    except FileExistsError:
        raise BadInput(
            f"{directory} is in use; --out takes a new or empty directory, and overwrites nothing"
        ) from None
    except OSError as error:
        raise BadInput(
            f"cannot write to {directory}: {error.strerror}; choose another directory with --out"
        ) from None
    return directory


def _make_slug(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:60] or "case"
