"""Composition of a reference queue with the variants that its options select."""

from collections.abc import Iterable, Mapping
from functools import cache
from pkgutil import resolve_name
from typing import Any

from msgspec import Struct
from queuequake.extend import Call, Program

from queuequake_queues.shared.options import CommonOptions
from queuequake_queues.shared.queries import Queries
from queuequake_queues.shared.steps import POINTS, Steps

ROLES_MODULE = "queuequake_queues.shared.roles"
VARIANTS_PACKAGE = "queuequake_queues.shared.variants"

# Maps (option name, value) to the part that it selects.
type Variants = Mapping[tuple[str, object], str]

COMMON_VARIANTS: Variants = {
    ("jitter", False): f"{VARIANTS_PACKAGE}.no_jitter:NoJitter",
    ("retry_permanent", True): f"{VARIANTS_PACKAGE}.retry_permanent:RetryPermanent",
    ("resend", True): f"{VARIANTS_PACKAGE}.resend:Resend",
    ("idempotency_key", "worker"): f"{VARIANTS_PACKAGE}.keys:KeyFromWorker",
    ("idempotency_key", "id"): f"{VARIANTS_PACKAGE}.keys:KeyFromId",
}
LEASE_VARIANTS: Variants = {("cap_rescues", False): f"{VARIANTS_PACKAGE}.uncapped:Uncapped"}
RELIABLE_REDIS_VARIANTS: Variants = {
    **LEASE_VARIANTS,
    ("wait_mode", "checked"): f"{VARIANTS_PACKAGE}.wait:Wait",
    ("wait_mode", "unchecked"): f"{VARIANTS_PACKAGE}.wait:WaitUnchecked",
    ("fencing", False): f"{VARIANTS_PACKAGE}.unfenced",
    ("reaper", False): f"{VARIANTS_PACKAGE}.no_reaper:RedisNoReaper",
}

# Modules that the sink client and the name resolver import on first use.
LAZILY_IMPORTED_MODULES = ("socket", "threading", "urllib.parse", "encodings.idna")


def select_variants(options: CommonOptions, *tables: Variants) -> tuple[str, ...]:
    """Return the parts in `tables` and `COMMON_VARIANTS` that `options` selects."""
    choices = (choice for table in (*tables, COMMON_VARIANTS) for choice in table.items())
    return tuple(part for (name, value), part in choices if getattr(options, name) == value)


@cache
def _assemble_parts(names: tuple[str, ...]) -> tuple[type[Steps[Any]], Queries]:
    parts = [resolve_name(name) if ":" in name else name for name in names]
    classes = tuple(part for part in reversed(parts) if isinstance(part, type))
    return type("Queue", classes, {}), Queries(*parts)


class QueueDefinition(Struct, frozen=True):
    """A queue's options and its parts, of which each overrides those before it.

    A part is `module:Class`, which includes the module's query files, or `module` for those files only.
    """

    options: CommonOptions
    parts: tuple[str, ...]

    def create_steps(self) -> Steps[Any]:
        steps_class, queries = _assemble_parts(self.parts)
        return steps_class(self.options, queries)

    def build_call(self, role: str, *args: str) -> Call:
        return Call(f"{ROLES_MODULE}:{role}", (self, *args))

    def build_program(
        self,
        *stores: str,
        points: Iterable[str] = (),
        actions: Iterable[str] = (),
        relay: bool = False,
        committed: bool = False,
        effects: bool = False,
    ) -> Program:
        """Return the queue's commands. Each action and enabled flag requires a method of that name."""
        modules = (part.partition(":")[0] for part in self.parts if ":" in part)
        return Program(
            stores=stores,
            setup=self.build_call("run_step", "setup"),
            worker=self.build_call("run_worker"),
            producer=self.build_call("run_producer"),
            inspect=self.build_call("print_step_rows", "unfinished"),
            relay=self.build_call("run_relay") if relay else None,
            committed=self.build_call("print_step_rows", "committed") if committed else None,
            effects=self.build_call("print_step_rows", "effects") if effects else None,
            actions={
                name: self.build_call("run_step", name.replace("-", "_"))
                for name in ("replay-dead", *actions)
            },
            lease=self.options.max_recovery_delay,
            points=(*POINTS, *points),
            preload=(ROLES_MODULE, *modules, *LAZILY_IMPORTED_MODULES),
        )
