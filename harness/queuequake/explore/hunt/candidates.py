"""Which faults a hunt draws: by default those that the settings claim to survive."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from queuequake.errors import BadInput, unknown
from queuequake.explore.system_under_test import SystemUnderTest
from queuequake.faults.clock_skew import ClockSkew
from queuequake.faults.deploy import Deploy
from queuequake.plan.schedule import get_fault_types
from queuequake.plan.targets import list_targets
from queuequake.scenario.roles import WORKER

# To the handler it is an error, so only an app that retries can survive it.
SINK_REPLY_DROP = ("drop-reply", "sink")


@dataclass(frozen=True)
class FaultCandidate:
    do: str
    target: str
    has_duration: bool
    roles: tuple[str, ...] = ()  # of the target, if it is an actor

    def __str__(self) -> str:
        return f"{self.do} {self.target}"

    @property
    def selectors(self) -> set[str]:
        """The names that select it on the command line."""
        return {self.do, "all", *self.target_names, *(f"{self.do}:{name}" for name in self.target_names)}

    @property
    def target_names(self) -> set[str]:
        return {self.target, *self.roles}


@dataclass(frozen=True, kw_only=True)
class FaultFilter:
    """Each selector is a fault, a target, `FAULT:TARGET` or `all`."""

    included: frozenset[str] = frozenset()
    excluded: frozenset[str] = frozenset()
    only: frozenset[str] = frozenset()

    def validate_selectors(self, candidates: Sequence[FaultCandidate]) -> None:
        valid = {selector for candidate in candidates for selector in candidate.selectors}
        for selector in sorted((self.included | self.excluded | self.only) - valid):
            raise BadInput(unknown("fault or target", selector, valid))
        if not any(map(self.is_allowed, candidates)):
            raise BadInput("--only and --without leave no fault to draw")

    def is_allowed(self, candidate: FaultCandidate) -> bool:
        return not candidate.selectors & self.excluded and (
            not self.only or bool(candidate.selectors & self.only)
        )

    def is_forced(self, candidate: FaultCandidate) -> bool:
        """Whether it is drawn even where no queue could be blamed for a loss under it."""
        return bool(candidate.selectors & (self.included | (self.only - {*candidate.target_names, "all"})))


def list_fault_candidates(system: SystemUnderTest) -> list[FaultCandidate]:
    """Every fault for which a hunt can draw the keys in this scenario, on each kind of target."""
    return [candidate for candidate in _list_registered_faults(system) if _is_valid(system, candidate)]


def find_unsupported_guarantees(
    system: SystemUnderTest, settings: Mapping[str, dict[str, str]]
) -> dict[tuple[str, str], str]:
    """Why a loss under a fault and target would not be the queue's fault, given each store's settings."""
    reasons = {("fail", "sink"): "failures use up a job's attempts"}
    for name in list_targets(system.setup.actors, system.setup.stores):
        reasons[ClockSkew.name, name] = "most queues assume that the clocks agree"
    for name, store in system.setup.stores.items():
        reasons |= {
            (fault, name): reason for fault, reason in store.get_unsafe_faults(settings[name]).items()
        }
        reasons.setdefault(("fill-memory", name), "it needs a server with a memory limit")
        # Cutting a replica off can trigger an automatic failover.
        if reason := reasons.get(("failover", name)):
            reasons |= {(fault, "replica"): reason for fault in get_fault_types(("links",))}
    return reasons


def _list_registered_faults(system: SystemUnderTest) -> Iterator[FaultCandidate]:
    setup = system.setup
    named_roles = {actor.role.name for actor in setup.actors if not actor.process_name}
    for target in list_targets(setup.actors, setup.stores).values():
        role = target.role
        # Each of `app.processes` is a target of its own, so its role would only repeat it.
        if role and not (target.selects_one and target.name in {*named_roles, *system.process_names}):
            continue
        roles = tuple(dict.fromkeys([role.name, *[WORKER.name] * role.runs_jobs])) if role else ()
        for name, fault_type in get_fault_types(target.kinds).items():
            traits = fault_type.traits
            is_applicable = not traits.needs_sink_caller or (role and role.runs_jobs)
            if traits.is_disruptive and is_applicable and name != Deploy.name:
                has_duration = bool(traits.default_duration) and traits.default_duration != "forever"
                yield FaultCandidate(name, target.name, has_duration, roles)
    # On one process, a deploy is a `term`.
    yield FaultCandidate(Deploy.name, "workers", has_duration=False, roles=(WORKER.name,))


def _is_valid(system: SystemUnderTest, candidate: FaultCandidate) -> bool:
    fault = {"do": candidate.do, "target": candidate.target, "time": "0s"}
    fault |= {"by": "1s"} if candidate.do == ClockSkew.name else {}
    try:
        clock = system.plan_case("check", {"faults": [fault]}).setup.clock
    except BadInput:
        return False
    return not clock.requires_virtual or clock.select_clock().is_virtual
