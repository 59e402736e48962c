"""`run.json`: the plan of a run, from which a missing trial or shard is detected."""

from pathlib import Path
from typing import Annotated, Literal, Self

import msgspec
from msgspec import Meta, Struct

from queuequake import limits
from queuequake.errors import BadInput
from queuequake.history.reader import check_format_version

MANIFEST_FILE = "run.json"
HISTORY_FILE = "history.jsonl"


class ComparisonCell(Struct, kw_only=True):
    """A case's position in the table of `compare`. Its expectations are not applied."""

    settings: dict[str, str]  # dotted key: value; the cases that share them make one row
    measures: Literal["loss", "cost"]


class SweepCell(Struct, kw_only=True, omit_defaults=True):
    """A case's position in a sweep: one failure at one step of a job's lifecycle."""

    life: str  # whose steps these are, such as worker, producer or retry
    step: int  # from 1, in the order of that lifecycle
    request: str  # what the step does, such as `BRPOP jobs`
    phase: str = ""  # such as `before the effect`
    failure: str  # such as `killed before the reply`
    file: str | None = None  # the scenario file that reproduces it, relative to the run
    process: str = ""  # that takes the step, if it is one of `app.processes`
    # Kills at neighbouring steps that leave the stores and the effects in the same state, and are not run.
    equivalents: list[SweepCell] = []


class HuntFinding(Struct, kw_only=True):
    """The failure that a hunt found. The run's cases hold its trials."""

    file: str  # relative to the run
    found_after: float  # seconds
    first_faults: int  # the size of the schedule before shrinking
    first_jobs: int
    reproduced: int  # of `attempts` runs of the file
    attempts: int


class HuntSummary(Struct, kw_only=True, omit_defaults=True):
    budget: float  # seconds
    spent: float
    schedules: int  # that were run
    inconclusive: int = 0  # of those
    hit: int | None = None  # conclusive schedules in which a fault hit; format 1 lacks it
    covered: dict[str, int] = {}  # `kill worker`: how often it hit
    left_out: dict[str, str] = {}  # a fault that was not drawn: why
    finding: HuntFinding | None = None

    @property
    def counted_schedules(self) -> int:
        return self.schedules - self.inconclusive if self.hit is None else self.hit


class ManifestCase(Struct, kw_only=True, omit_defaults=True):
    scenario: str
    name: str
    group: str = ""
    claims: list[str] = []
    trials: Annotated[int, Meta(ge=1, le=limits.TRIALS)]
    folder: str  # relative to the run; trial N is in the subdirectory N
    repeat: str  # the shell command that runs this case again
    varied: ComparisonCell | None = None
    swept: SweepCell | None = None
    # The case name and trial number that each history has, if its trial ran before this case existed.
    origins: list[tuple[str, int]] = []

    def __post_init__(self) -> None:
        if Path(self.folder).is_absolute() or ".." in Path(self.folder).parts or "\0" in self.folder:
            raise ValueError(f"`folder` {self.folder!r} is outside the run")

    def get_origin(self, trial: int) -> tuple[str, int]:
        return self.origins[trial - 1] if trial <= len(self.origins) else (self.name, trial)

    def get_history_path(self, run_directory: Path, trial: int) -> Path:
        return run_directory / self.folder / str(trial) / HISTORY_FILE


class Manifest(Struct, kw_only=True, omit_defaults=True):
    format: int
    id: str  # random: distinguishes one run given twice from two runs
    command: str  # run, compare, sweep or hunt
    started: str  # ISO 8601
    seed: int
    plan: str  # a digest of all the cases before sharding, the same in each shard
    shard: tuple[int, int] | None = None
    cases: list[ManifestCase]
    skipped: dict[str, str] = {}  # scenario: what it lacks
    reason: str | None = None  # why the run is inconclusive, if its trials cannot show that
    empty_lifecycles: list[str] = []  # in which a sweep found no steps, such as `the worker of shop`
    notes: list[str] = []  # sentences that every report shows
    hunt: HuntSummary | None = None

    def save(self, run_directory: Path) -> None:
        temporary_path = run_directory / f"{MANIFEST_FILE}.part"
        temporary_path.write_bytes(msgspec.json.format(msgspec.json.encode(self)))
        temporary_path.replace(run_directory / MANIFEST_FILE)

    @classmethod
    def load(cls, run_directory: Path) -> Self:
        path = run_directory / MANIFEST_FILE
        try:
            text = path.read_bytes()
            check_format_version(path, text)
            return msgspec.json.decode(text, type=cls)
        except OSError as error:
            raise BadInput(
                f"{run_directory} is not a run ({MANIFEST_FILE}: {error.strerror}); "
                "give the directory that run, compare, sweep or hunt wrote"
            ) from None
        except (ValueError, RecursionError) as error:
            raise BadInput(f"{path} is damaged: {error}") from None
