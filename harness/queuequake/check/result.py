"""What a run found: `result.json`, and the objects of the Python API. Times are in seconds."""

from typing import Any, Literal

from msgspec import Struct

from queuequake.check.outcomes import Outcome
from queuequake.history.events import StoreReady, TerminationReason
from queuequake.history.manifest import ComparisonCell, HuntSummary, SweepCell

RESULT_FORMAT_VERSION = 1

Status = Literal["pass", "fail", "inconclusive"]
Guarantee = Literal["held", "broken", "unknown"]


class JobTraceStep(Struct):
    t: float | None
    text: str


class JobTrace(Struct):
    """What happened to one job. Times count from the start of the load."""

    key: str
    outcome: Outcome
    leftover: bool
    steps: list[JobTraceStep]


class TimelineLane(Struct):
    """One process on a timeline."""

    name: str
    activity: list[int]  # enqueues or deliveries, in each of equal slices of the timeline
    exits: list[float]


class FaultInterval(Struct):
    """One firing of a fault."""

    fault: int  # index into the case's faults
    targets: list[str]
    start: float
    end: float
    hit: bool
    key: str | None
    detail: str


class OutcomeMarker(Struct):
    """Where a job that did not simply run once was last seen."""

    t: float
    lane: str
    key: str
    outcome: Outcome


class TickMarker(Struct):
    """A tick of `periodic`, or a due time that had none."""

    t: float
    status: Literal["served", "repeated", "missed"]
    key: str | None


class Timeline(Struct):
    """From the start of the load to the last inspection, or to just after the last activity."""

    duration: float
    lanes: list[TimelineLane]
    bands: list[FaultInterval]
    marks: list[OutcomeMarker]
    ticks: list[TickMarker] = []


class Evidence(Struct, kw_only=True):
    """One trial in detail. Stories and marks are a sample where there are many."""

    trial: int
    servers: list[StoreReady]
    timeline: Timeline
    stories: list[JobTrace]
    logs: dict[str, str]


class FaultSummary(Struct, kw_only=True):
    """One fault of a case, summed over its trials."""

    do: str
    target: str
    trigger: str
    asked: int
    fired: int
    hit: int


class TrialSample(Struct, kw_only=True):
    """The numbers of one trial."""

    trial: int
    jobs: int
    counts: dict[str, int]
    metrics: dict[str, float]
    hit: bool = True  # every fault hit that must
    ended_by: TerminationReason | None = None


class BlockedAddress(Struct, kw_only=True):
    """An address outside the trial that the app tried to reach. `count` is summed over the trials."""

    address: str
    actor: str
    count: int


class ClockSummary(Struct, kw_only=True):
    """The clock of a case's trials, and their durations, summed."""

    mode: Literal["virtual", "real"]  # real if any trial fell back to it
    virtual_seconds: float  # on the trials' clock
    real_seconds: float
    recover_within: float
    observe: float
    fallback_reason: str | None = None  # why the virtual clock, which the case would use, could not run


class CaseResult(Struct, kw_only=True):
    """The verdict on one case. `guarantee` is about the jobs, `status` about the expectations."""

    scenario: str
    case: str
    claims: list[str]
    status: Status
    guarantee: Guarantee
    reason: str | None  # why the case is inconclusive
    trials: int  # that left a complete history
    jobs: int
    counts: dict[str, int]  # summed over trials
    faults: list[FaultSummary]
    metrics: dict[str, float]  # the median over trials
    effects: dict[str, dict[str, int]] = {}  # the outcomes of each named effect, summed over trials
    effect_failures: dict[str, int] = {}  # such as `charge applied, but no receipt`, with the number of jobs
    violations: dict[str, str] = {}  # each check that did not hold, with its first rows or its last output
    # The asserted properties beyond loss. Counts and `ticks_due` are sums, and other metrics maxima.
    properties: dict[str, float] = {}
    unmet: list[str] = []  # why the status is fail
    missed: list[str] = []  # the counts and metrics that `unmet` is about
    log: str = ""  # that goes with the reason
    notes: list[str] = []
    blocked: list[BlockedAddress] = []
    replaced_variables: list[str] = []  # of the caller's environment
    idempotency_untested: bool = False  # an app's effects were counted at the sink, as the first note says
    group: str = ""
    about: str = ""
    queue: str = ""
    remedies: str | None = None
    runtime: str = ""
    seconds: float = 0.0  # real time, summed over trials
    clock: ClockSummary | None = None
    repeat: str = ""  # the shell command that runs it again
    folder: str = ""  # that holds its histories and logs, relative to the report
    document: dict[str, Any] = {}  # the case as a scenario of its own
    samples: list[TrialSample] = []
    evidence: Evidence | None = None  # of the trial that best explains the verdict
    varied: ComparisonCell | None = None
    swept: SweepCell | None = None


class Result(Struct, kw_only=True):
    """The verdict on a run, or on several that were merged."""

    format: int = RESULT_FORMAT_VERSION
    status: Status
    seed: int
    command: str
    started: str
    reason: str | None = None  # why the run is inconclusive, apart from its cases
    notes: list[str] = []
    skipped: dict[str, str] = {}  # scenario: what it lacks
    hunt: HuntSummary | None = None
    cases: list[CaseResult]

    @property
    def exit_code(self) -> int:
        return {"pass": 0, "fail": 1, "inconclusive": 3}[self.status]
