"""The `postgres` queue: its options, and the variants that they select."""

from typing import Literal

from queuequake.extend import Duration, Program, Queue

from queuequake_queues.shared.definition import LEASE_VARIANTS, QueueDefinition, Variants, select_variants
from queuequake_queues.shared.options import CountOption, LeaseOptions, PositiveOption

VARIANTS_PACKAGE = f"{__name__}.variants"
COMMIT_POINTS = ("before-commit", "after-commit")

WAKE_VARIANTS: Variants = {
    ("wake", "poll"): f"{VARIANTS_PACKAGE}.wake:PollOnly",
    ("wake", "notify-only"): f"{VARIANTS_PACKAGE}.wake:NotifyOnly",
}
VARIANTS: Variants = {
    ("enqueue", "after-commit"): f"{VARIANTS_PACKAGE}.enqueue:AfterCommit",
    ("enqueue", "no-order"): f"{VARIANTS_PACKAGE}.enqueue:NoOrder",
    ("claim", "held-open"): f"{VARIANTS_PACKAGE}.held_open:HeldOpen",
    ("skip_locked", False): f"{VARIANTS_PACKAGE}.wait_for_locks",
    ("fencing", False): f"{VARIANTS_PACKAGE}.unfenced",
    ("sweep", "stale-read"): f"{VARIANTS_PACKAGE}.two_step_sweep:StaleRead",
    ("sweep", "recheck"): f"{VARIANTS_PACKAGE}.two_step_sweep:Recheck",
    ("sweep", "worker-clock"): f"{VARIANTS_PACKAGE}.worker_clock:WorkerClock",
    ("reaper", False): f"{VARIANTS_PACKAGE}.no_reaper:NoReaper",
    ("handler", "own-table"): f"{VARIANTS_PACKAGE}.own_table:OwnTable",
    ("handler", "with-ack"): f"{VARIANTS_PACKAGE}.own_table:WithAck",
    ("handler", "local-key"): f"{VARIANTS_PACKAGE}.local_key:LocalKey",
    ("handler", "local-key-first"): f"{VARIANTS_PACKAGE}.local_key:LocalKeyFirst",
    ("index", "full"): f"{VARIANTS_PACKAGE}.full_index",
    ("index", "none"): f"{VARIANTS_PACKAGE}.no_index",
    ("unlogged", True): f"{VARIANTS_PACKAGE}.unlogged",
    ("has_history", True): f"{VARIANTS_PACKAGE}.history:History",
    ("ordered", True): f"{VARIANTS_PACKAGE}.ordered:Ordered",
    ("unique", True): f"{VARIANTS_PACKAGE}.unique:Unique",
    ("has_schedule", True): f"{VARIANTS_PACKAGE}.scheduler:Scheduler",
    ("archive", "atomic"): f"{VARIANTS_PACKAGE}.archive:Archive",
    ("archive", "delete-first"): f"{VARIANTS_PACKAGE}.archive:DeleteFirst",
}


class Options(LeaseOptions, frozen=True, kw_only=True):
    batch: PositiveOption = 1
    wake: Literal["notify", "poll", "notify-only"] = "notify"
    enqueue: Literal["in-transaction", "after-commit", "no-order"] = "in-transaction"
    claim: Literal["lease", "held-open"] = "lease"
    skip_locked: bool = True
    sweep: Literal["atomic", "stale-read", "recheck", "worker-clock"] = "atomic"
    handler: Literal["call", "own-table", "with-ack", "local-key", "local-key-first"] = "call"
    index: Literal["partial", "full", "none"] = "partial"
    unlogged: bool = False
    history: CountOption = 0
    archive: Literal["off", "atomic", "delete-first"] = "off"
    archive_batch: PositiveOption = 1000
    unique: bool = False
    ordered: bool = False
    every: Duration | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.claim == "held-open" and (self.batch > 1 or self.handler != "call"):
            raise ValueError(
                "claim: held-open runs one job per transaction and requires batch=1 and handler=call, "
                f"got batch={self.batch} and handler={self.handler}"
            )
        is_plain = (self.claim, self.enqueue, self.skip_locked) == ("lease", "in-transaction", True)
        if (self.unique or self.ordered or self.has_schedule) and not is_plain:
            raise ValueError(
                "unique, ordered and every require claim=lease, enqueue=in-transaction and skip_locked=on"
            )
        if self.archive != "off" and self.writes_effects:
            raise ValueError(
                f"archive: {self.archive} and handler: {self.handler} each count the effects; choose one"
            )

    @property
    def has_history(self) -> bool:
        return self.history > 0

    @property
    def has_schedule(self) -> bool:
        return self.every is not None

    @property
    def writes_effects(self) -> bool:
        return self.handler in ("own-table", "with-ack")


def build_definition(options: Options, *parts: str) -> QueueDefinition:
    return QueueDefinition(
        options,
        (
            f"{__name__}.steps:Postgres",
            *select_variants(options, VARIANTS, WAKE_VARIANTS, LEASE_VARIANTS),
            *parts,
        ),
    )


def program(options: Options, *parts: str) -> Program:
    archives = options.archive != "off"
    return build_definition(options, *parts).build_program(
        "postgres",
        points=(*COMMIT_POINTS, "before-rescue", "mid-archive"),
        committed=options.enqueue != "no-order",
        relay=archives,
        effects=archives or options.writes_effects,
    )


QUEUE = Queue(
    about="A table claimed with SKIP LOCKED, with leases, fenced acks and transactional enqueue.",
    options=Options,
    program=program,
)
