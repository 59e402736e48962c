"""The types of a scenario. Times are in seconds. docs/scenarios.md describes each key."""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from queuequake import limits
from queuequake.errors import unknown
from queuequake.scenario.addresses import normalize_allow_entry
from queuequake.scenario.cron import parse_cron, parse_timezone
from queuequake.scenario.effect_sources import HTTP_METHODS, parse_http_source, parse_tcp_endpoint
from queuequake.scenario.expect import parse_expectation
from queuequake.scenario.units import (
    Duration,
    DurationRange,
    FaultDuration,
    annotate_parser,
    parse_start_time,
)

BEFORE_EFFECT, AFTER_EFFECT = BUILT_IN_POINTS = ("before-effect", "after-effect")
# The fault that does nothing, and only gives other faults and batches a signal to wait for.
MARK_FAULT = "mark"
# The signal that an inspection has found every effect of the job with that number.
JOB_DONE_SIGNAL = "job-{}.done"
# A scalar in place of the mapping is the value of this key.
SHORTHAND = "shorthand"
# Keys that are not fields of the struct are collected in this field, for a plugin to validate.
REMAINING_KEYS = Meta(extra={"rest": True})
# In `app.request`: the key, or the option of that name in the job's batch.
REQUEST_PLACEHOLDER = re.compile(r"\{(key|delay|rollback|unique|group)\}")


def _parse_failure_mode(text: str) -> int | str:
    normalized = text.strip().lower()
    if normalized.isdecimal():
        return int(normalized)
    if normalized not in ("always", "permanent", "crash"):
        raise ValueError(f"{text!r} is not a failure mode; write a number, always, permanent or crash")
    return normalized


def _parse_job_number(text: str) -> int | str:
    normalized = text.strip().lower()
    if normalized != "any" and not (normalized.isdecimal() and int(normalized)):
        raise ValueError(f"{text!r} is not a job; write its number, from 1, or any")
    return normalized if normalized == "any" else int(normalized)


def _validate_expectation(text: str) -> str:
    parse_expectation(text)
    return text.strip()


def _validate_http_source(text: str) -> str:
    parse_http_source(text)
    return text.strip()


def _parse_http_method(text: str) -> str:
    if (method := text.strip().upper()) not in HTTP_METHODS:
        raise ValueError(unknown("method", method, HTTP_METHODS))
    return method


def _parse_name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9_][a-z0-9_-]{0,63}", name := text.strip().lower()):
        raise ValueError(f"{text[:100]!r} is not a name; use up to 64 letters, digits, `-` and `_`")
    return name


def _parse_label(text: str) -> str:
    if not 0 < len(text) <= limits.NAME_CHARACTERS or not text.isprintable():
        raise ValueError(f"{text[:100]!r} must have from 1 to {limits.NAME_CHARACTERS} printable characters")
    return text


Label = Annotated[str, annotate_parser(_parse_label)]
Name = Annotated[str, annotate_parser(_parse_name)]
JsonText = Annotated[str, Meta(extra={"json": True})]
Identifier = Annotated[str, annotate_parser(lambda text: text.strip().lower())]
AllowEntry = Annotated[str, annotate_parser(normalize_allow_entry)]
Expectation = Annotated[str, annotate_parser(_validate_expectation)]
FailureMode = Annotated[int | Literal["always", "permanent", "crash"], annotate_parser(_parse_failure_mode)]
JobNumber = Annotated[int | Literal["any"], annotate_parser(_parse_job_number)]
PositiveInt = Annotated[int, Meta(ge=1)]
ActorCount = Annotated[int, Meta(ge=1, le=limits.ACTORS)]
Rate = Annotated[float, Meta(gt=0)]
# A list repeats the directive.
Settings = dict[Identifier, str | list[str]]


class ScenarioStruct(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A mapping in a scenario file."""


class Batch(ScenarioStruct, frozen=True):
    count: Annotated[int, Meta(ge=0, le=limits.JOBS, extra={SHORTHAND: True})]
    when: Identifier | None = None
    rate: Rate | None = None
    work: Duration | None = None
    delay: Duration | None = None
    fail: FailureMode | None = None
    rollback: bool = False
    effect: Identifier | None = None  # which `work` and `fail` apply to
    unique: Label | None = None
    group: Label | None = None

    @property
    def producer_options(self) -> dict[str, object]:
        """What the producer is given beside the key."""
        options = {"delay": self.delay, "rollback": self.rollback, "unique": self.unique, "group": self.group}
        return {name: value for name, value in options.items() if value}


class WireTrigger(ScenarioStruct, frozen=True):
    match: Annotated[str, Meta(extra={SHORTHAND: True})] = ""
    side: Literal["request", "reply"] = "request"
    reply: Literal["empty", "ok", "value", "error"] | None = None  # only replies of this class count
    connection: Identifier | None = None  # only on the connection on which the fault with this id last fired
    nth: PositiveInt = 1

    def __post_init__(self) -> None:
        if self.reply and self.side != "reply":
            raise ValueError("`reply` needs `side: reply`")


class FaultSpec(ScenarioStruct, frozen=True):
    do: Identifier
    target: Identifier
    id: Identifier | None = None
    at: Identifier | None = None
    job: JobNumber | None = None
    effect: Identifier | None = None
    time: DurationRange | None = None
    when: Identifier | None = None
    wire: WireTrigger | None = None
    lasts: FaultDuration | None = field(default=None, name="for")
    until: Identifier | None = None
    times: Annotated[int, Meta(ge=1, le=limits.FAULTS)] = 1
    idle: bool = False
    options: Annotated[dict[str, Any], REMAINING_KEYS] = {}

    @property
    def is_marker(self) -> bool:
        return self.do == MARK_FAULT


class QueueSpec(ScenarioStruct, frozen=True):
    name: Annotated[Identifier, Meta(extra={SHORTHAND: True})]
    options: Annotated[dict[str, Any], REMAINING_KEYS] = {}


class ProcessSpec(ScenarioStruct, frozen=True):
    command: Annotated[str, Meta(extra={SHORTHAND: True})]
    count: ActorCount | None = None


class RequestSpec(ScenarioStruct, frozen=True):
    to: Identifier
    method: Annotated[str, annotate_parser(_parse_http_method)] = "POST"
    path: str = "/"
    headers: dict[str, str] = {}
    json: JsonText | None = None
    form: dict[str, str] | None = None
    ref: str | None = None  # the dotted path of the app's id in the reply


class EffectSpec(ScenarioStruct, frozen=True):
    http: Annotated[str, annotate_parser(_validate_http_source)] | None = None
    smtp: Annotated[str, annotate_parser(lambda text: str(parse_tcp_endpoint(text)))] | None = None
    sql: str | None = None
    command: str | None = None
    ref: str | None = None  # a dotted path into a request's body, or a regular expression for a mail
    match: str | None = None  # text that a request or a mail must contain
    reply: JsonText | None = None
    status: Literal[200, 201, 202] = 200
    idempotency_header: str = "Idempotency-Key"
    repeatable: bool = False

    @property
    def is_provided(self) -> bool:
        """Whether the harness stands in for a provider of it."""
        return bool(self.http or self.smtp)

    @property
    def is_served(self) -> bool:
        """Whether the sink sees each delivery of it. The others are counted in the app's own records."""
        return not (self.sql or self.command)

    @property
    def is_called(self) -> bool:
        """Whether the handler itself calls the sink."""
        return self.is_served and not self.is_provided


class CheckSpec(ScenarioStruct, frozen=True):
    sql: str | None = None
    command: str | None = None


class App(ScenarioStruct, frozen=True):
    worker: str | None = None
    # A string is the path of a Procfile.
    processes: str | Annotated[dict[Name, ProcessSpec], Meta(max_length=limits.ACTORS)] | None = None
    inspect: str | None = None
    producer: str | None = None
    enqueue: str | None = None
    request: RequestSpec | None = None
    setup: str | None = None
    relay: str | None = None
    committed: str | None = None
    # A string is a command.
    effects: str | Annotated[dict[Name, EffectSpec], Meta(max_length=limits.EFFECTS)] | None = None
    checks: Annotated[dict[Name, CheckSpec], Meta(max_length=limits.EFFECTS)] = {}
    actions: dict[Identifier, str] = {}
    env: dict[str, str | None] = {}  # None unsets the variable
    allow: Annotated[list[AllowEntry], Meta(max_length=limits.ALLOW_ENTRIES)] = []
    cwd: str = "."
    lease: Duration | None = None
    points: list[Identifier] | None = None


class ClockSettings(ScenarioStruct, frozen=True):
    mode: Annotated[Literal["virtual", "real"] | None, Meta(extra={SHORTHAND: True})] = None
    start: Annotated[float, annotate_parser(parse_start_time)] | None = None  # Unix time
    skip_ticks: bool = False


class PeriodicSpec(ScenarioStruct, frozen=True, kw_only=True):
    cron: Annotated[str, annotate_parser(parse_cron)] | None = None
    every: Duration | None = None
    timezone: Annotated[str, annotate_parser(parse_timezone)] = "UTC"
    lasts: Duration = field(name="for")
    prefix: Label = "tick-"
    effect: Identifier | None = None  # whose calls are the ticks, whatever their keys

    def __post_init__(self) -> None:
        if (self.cron is None) == (self.every is None):
            raise ValueError("give either `cron` or `every`")
        if self.every is not None and not 0 < 2 * self.every <= self.lasts:
            raise ValueError(
                f"every={self.every:g}s must be above 0, and at most half of for={self.lasts:g}s"
            )
        if re.fullmatch(r"k([a-z0-9]{0,6}|[a-z0-9]{6}-.*)", self.prefix):
            raise ValueError(f"prefix={self.prefix!r} could match the key of a job, such as k1a2b3c-000001")


class Requires(ScenarioStruct, frozen=True):
    python: str | None = None
    pip: list[str] = []
    npm: list[str] = []
    go: list[str] = []
    programs: list[str] = []


class Case(ScenarioStruct, frozen=True):
    """A scenario with one case's overrides merged in."""

    about: str = ""
    claims: list[str] = []
    queue: QueueSpec | None = None
    app: App | None = None
    redis: Settings | None = None
    postgres: Settings | None = None
    topology: dict[Identifier, Settings] = {}
    server: dict[Identifier, Identifier] = {}
    images: dict[Identifier, str] = {}
    requires: Requires | None = None
    jobs: list[Batch] = field(default_factory=lambda: [Batch(count=20)])
    periodic: PeriodicSpec | None = None
    rate: Rate | None = None
    work: Duration = 0.0
    workers: ActorCount = 1
    producers: ActorCount = 1
    sink: Identifier = "idempotent"
    trials: Annotated[int, Meta(ge=1, le=limits.TRIALS)] = 1
    clock: ClockSettings | None = None
    recover_within: Duration | None = None
    observe: Duration | None = None
    faults: Annotated[list[FaultSpec], Meta(max_length=limits.FAULTS)] = []
    expect: dict[Identifier, Expectation] = {}
    expect_some: dict[Identifier, Expectation] = {}
    # The sibling case whose failure this one fixes.
    remedies: str | None = None

    @property
    def settings(self) -> dict[str, Settings]:
        """The settings of each store that the case names."""
        settings_by_store = {"redis": self.redis, "postgres": self.postgres}
        return {store: settings for store, settings in settings_by_store.items() if settings is not None}

    @property
    def declared_effects(self) -> dict[str, EffectSpec]:
        return self.app.effects if self.app and isinstance(self.app.effects, dict) else {}

    @property
    def named_effects(self) -> dict[str, EffectSpec]:
        """The effects of each job: all but the one whose calls are ticks."""
        tick_effect = self.periodic and self.periodic.effect
        return {name: effect for name, effect in self.declared_effects.items() if name != tick_effect}

    def has_expectation(self, name: str) -> bool:
        return name in self.expect or name in self.expect_some

    @property
    def served_effects(self) -> list[str]:
        return [name for name, effect in self.named_effects.items() if effect.is_served]

    @property
    def default_effect(self) -> str | None:
        return next(iter(self.served_effects), None)

    @property
    def has_inspector(self) -> bool:
        return not self.app or self.app.inspect is not None

    @property
    def siblings(self) -> set[str]:
        """The cases that the expectations compare this one with."""
        expectations = [*self.expect.values(), *self.expect_some.values()]
        return {bound.sibling for text in expectations for bound in parse_expectation(text) if bound.sibling}
