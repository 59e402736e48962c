"""The events of a trial. `t` is seconds since it began. Canaries leave no job events.

An actor is a slot such as `worker-1`, which keeps its name when its process is restarted. A `key` is the
harness's key for a job wherever the trial knew it at the time. Otherwise it is the name that the app
used: its own id for a job, which a later `EnqueueAnswered.ref` may explain, or a foreign key.
"""

from typing import Any, Literal

from msgspec import Struct

from queuequake.history.store_settings import SettingChange, SettingRisk
from queuequake.scenario.model import Case

HISTORY_FORMAT_VERSION = 2
MAX_EXCHANGE_TEXT_LENGTH = 1000

type TerminationReason = Literal["clean", "proven", "timeout", "ruined"]


class Event(Struct, tag_field="event", omit_defaults=True, gc=False):
    t: float


class TrialStarted(Event, tag="began", kw_only=True):
    """Always the first line."""

    format: int
    scenario: str
    name: str  # of the case
    trial: int  # from 1
    seed: int  # of the run
    case: Case
    document: dict[str, Any]  # the case as it was typed, overrides merged in: a scenario file of its own
    runtime: str
    recovery: str | None = None  # the library's setting that governs recovery, if a preset knows it


class ClockSelected(Event, tag="clock", kw_only=True):
    """The trial's clock, with the timeouts in force. A second one means that the virtual clock got stuck."""

    mode: Literal["virtual", "real"]
    recover_within: float
    observe: float
    fallback_reason: str | None = None  # why the virtual clock, which the case would use, could not run


class StoreReady(Event, tag="serving"):
    """A store is up, with these settings as read back from it."""

    store: str
    version: str
    settings: dict[str, str]
    filesystem: str  # that holds its data, such as ext4 or tmpfs
    changes: list[SettingChange] = []
    risks: list[SettingRisk] = []


class ActorStarted(Event, tag="started"):
    actor: str
    role: str | None = None  # for one of `app.processes`, whose name does not tell


class ActorExited(Event, tag="exited"):
    actor: str
    code: int  # negative for a signal
    by_itself: bool  # no fault ended it


class InspectorCalibrated(Event, tag="calibrated"):
    """What the first canary showed of the app."""

    lists_running: bool | None  # `inspect` listed it while the sink held it; None if that took too long
    boot_time: float  # seconds from its worker's first request to the store until the delivery


class LoadStarted(Event, tag="loading"):
    """The first canary has passed, and the load begins. `time:` triggers count from here."""


class EnqueueRequested(Event, tag="offered"):
    """A key was handed to a producer. With no `EnqueueAnswered`, its enqueue is unknown."""

    key: str
    actor: str
    rollback: bool = False
    delay: float = 0.0
    unique: str | None = None
    group: str | None = None


class EnqueueAnswered(Event, tag="answered"):
    key: str
    answer: Literal["ok", "fail", "unknown"]
    ref: str | None = None


class RefIdentified(Event, tag="identified"):
    """The producer never reported the job's `ref`, but it appears in the traffic of that job's enqueue."""

    key: str
    ref: str


class JobDelivered(Event, tag="delivered"):
    """A call to /effect arrived. If none of the next three events follows, its caller died."""

    key: str
    actor: str
    effect: str | None = None  # its name under `app.effects`, here and in the next three events


class EffectApplied(Event, tag="applied"):
    key: str
    actor: str
    effect: str | None = None


class EffectSkipped(Event, tag="skipped"):
    """The sink had seen the idempotency key before: from this job, or from `owner`, another one."""

    key: str
    actor: str
    owner: str | None = None
    effect: str | None = None


class EffectRefused(Event, tag="refused"):
    """The handler got an error, from a batch's `fail` or a fault on the sink, or was crashed by its job."""

    key: str
    actor: str
    why: Literal["error", "permanent", "crash"]
    effect: str | None = None


class DeliveryAborted(Event, tag="aborted"):
    """The caller of a delivery died or disconnected before the sink had answered."""

    key: str
    actor: str
    effect: str | None = None


class ScheduleStarted(Event, tag="scheduled", kw_only=True):
    """The window of `periodic` lasts from here to `ends_at`."""

    ends_at: float
    wall_origin: float  # the Unix time at t=0
    due_times: list[float] = []  # of a cron schedule: from t=0 to the first at or after `ends_at`


class TickReceived(Event, tag="ticked"):
    key: str
    actor: str


class RequestUnmatched(Event, tag="unmatched"):
    """The harness answered a request or a message that is no effect of a job. Only a few are recorded."""

    actor: str
    request: str  # such as `GET http://HOST:PORT/PATH`


class PointReached(Event, tag="reached"):
    """A job passed a point of the app's own."""

    key: str
    actor: str
    point: str


class ExchangeCompleted(Event, tag="exchanged", kw_only=True):
    """A request of an actor's got its reply, at `t`. Recorded only where the plan asks for it."""

    actor: str
    store: str
    connection: int  # counted over the trial
    asked: float  # when the request was sent
    text: str  # its first 1,000 characters
    shape: str
    reply: Literal["empty", "ok", "value", "error"]


class FaultFired(Event, tag="fired"):
    fault: int  # index into the case's faults
    targets: list[str]  # actors, a store, `replica`, `sink` or `queue`
    hit: bool
    key: str | None = None  # the job that activated the trigger
    detail: str = ""  # such as the request that activated it
    affected: list[str] = []  # the evidence of a hit: the keys of a few jobs, or such as `3 fsyncs`


class FaultHealed(Event, tag="healed"):
    fault: int
    hit: bool  # a fault that had nothing to hit when it fired may have hit something since
    affected: list[str] = []


class FaultStillActive(Event, tag="outlasted"):
    """A fault that lasts `forever` was still active at the last inspection. See `FaultHealed.hit`."""

    fault: int
    hit: bool
    affected: list[str] = []


class StoreRestartFailed(Event, tag="ruined"):
    """A store would not start again."""

    store: str
    log: str


class StoreInspected(Event, tag="inspected", kw_only=True):
    """The inspection that ends a wait. The last one fixes the outcomes: later job events do not count."""

    held: dict[str, Literal["ready", "running", "delayed", "dead"]] | None  # None: the inspection failed
    unreadable: int = 0
    committed: list[str] | None = None  # from `app.committed`, asked only if an enqueue is unknown
    effects: dict[str, int] | None = None  # from `app.effects`, if that is a command
    named_effects: dict[str, dict[str, int]] = {}  # likewise, for each effect with `sql` or `command`
    waited: float = 0.0  # seconds without progress before this inspection
    reason: TerminationReason | None = None  # why the wait ended; format 1 lacks it
    # Jobs whose short id is an argument of a task that is not known to take one, with that task's name.
    ambiguous: dict[str, str] = {}
    follow_ups: list[str] = []  # other tasks that were scheduled for jobs, and are due after the trial
    cut_short: str | None = None  # why the virtual clock could not wait for the default `recover_within`


class CheckCompleted(Event, tag="checked"):
    """One of `app.checks` was run, just before a `StoreInspected`."""

    name: str
    violation: str | None = None  # its first rows or its last output, if it did not hold


class KeyLocated(Event, tag="traced"):
    """Where the key of a job that is neither applied nor listed still appears in the stores."""

    key: str
    places: list[str]


class ConnectionBlocked(Event, tag="blocked"):
    """The sandbox refused `count` connections or datagrams from `actor` to `address`."""

    address: str  # HOST:PORT, with the host name that the app looked up, or the path of a Unix socket
    actor: str  # an actor, or a command such as `setup`
    count: int


class ConnectionRedirected(Event, tag="redirected"):
    """The sandbox sent `actor`'s connections to `address` to one of the trial's stores."""

    address: str
    actor: str
    store: str


class VariablesReplaced(Event, tag="replaced"):
    """Variables of the caller's environment that the app got with another value, or not at all."""

    variables: list[str]


class MetricsCollected(Event, tag="measured"):
    """Metrics read from the servers and the links."""

    metrics: dict[str, float]


class LivenessCheckPassed(Event, tag="live"):
    """A worker ran the second canary."""


class LivenessCheckFailed(Event, tag="stalled"):
    """The second canary did not run, although no fault was active."""

    reason: str = "no worker ran the second canary"


class LivenessCheckSkipped(Event, tag="unchecked"):
    """The second canary was skipped, because a fault that lasts `forever` would keep it from running."""

    reason: str


class ErrorRecorded(Event, tag="trouble"):
    """The trial cannot be trusted: its case is inconclusive."""

    reason: str
    log: str = ""  # the last lines of the process concerned
    bad_input: bool = False  # the scenario is at fault, as when a server rejects a setting


class LogCaptured(Event, tag="logged"):
    """The last lines that a process wrote, with the environment's secrets masked."""

    name: str
    tail: str


class TrialEnded(Event, tag="ended"):
    """Always the last line: a history without it is truncated."""

    skipped: float = 0.0  # the seconds of `t` over which the virtual clock jumped


type AnyEvent = (
    TrialStarted
    | ClockSelected
    | StoreReady
    | ActorStarted
    | ActorExited
    | InspectorCalibrated
    | LoadStarted
    | EnqueueRequested
    | EnqueueAnswered
    | RefIdentified
    | JobDelivered
    | EffectApplied
    | EffectSkipped
    | EffectRefused
    | DeliveryAborted
    | ScheduleStarted
    | TickReceived
    | RequestUnmatched
    | PointReached
    | ExchangeCompleted
    | FaultFired
    | FaultHealed
    | FaultStillActive
    | StoreRestartFailed
    | StoreInspected
    | CheckCompleted
    | KeyLocated
    | ConnectionBlocked
    | ConnectionRedirected
    | VariablesReplaced
    | MetricsCollected
    | LivenessCheckPassed
    | LivenessCheckFailed
    | LivenessCheckSkipped
    | ErrorRecorded
    | LogCaptured
    | TrialEnded
)
