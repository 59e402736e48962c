"""What a fault is. Planning imports this module, so it must import nothing heavy."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal

from msgspec import Struct

from queuequake.scenario.model import FaultSpec, Identifier
from queuequake.scenario.roles import Role
from queuequake.stores.store import Store, Undo
lazy from queuequake.trial.actors.actor import Actor
lazy from queuequake.trial.nemesis.environment import FaultEnvironment
lazy from queuequake.trial.proxy.connection import ProxyConnection
lazy from queuequake.trial.proxy.link import Link
lazy from queuequake.trial.stores import StoreController
lazy from queuequake.trial.triggers import TriggerEvent

# What `inject` is given: an Actor, a list of Links, a StoreController, or None for the last two.
type TargetKind = Literal["actor", "links", "store", "sink", "queue"]

FAULT_TYPES: list[type[Fault]] = []


class Target(Struct, frozen=True):
    """What a word under `target:` stands for in one case."""

    name: str
    kinds: tuple[TargetKind, ...]
    role: Role | None = None
    actor_names: tuple[str, ...] = ()
    selects_one: bool = False  # `worker` is any one of them, and `workers` all


class NoOptions(Struct, frozen=True):
    pass


class LinkOptions(Struct, frozen=True, kw_only=True):
    link: Identifier | None = None  # restricts the fault to the connections that have sent this text


class FaultTraits(Struct, frozen=True, kw_only=True):
    target_kinds: tuple[TargetKind, ...]
    # Seconds, unless `for` or `until` is given. None: it happens once, and takes neither.
    default_duration: float | Literal["forever"] | None = 1.0
    options_type: type[Any] = NoOptions  # its own keys
    needs_duration: bool = False  # it does nothing if it heals as it is injected
    affects_new_connections: bool = False  # so `can_affect` is asked again as it heals
    needs_sink_caller: bool = False  # its target's role must run jobs
    is_disruptive: bool = True  # False if it only arranges a scenario, so that a hunt does not draw it
    affects_all_jobs: bool = False  # its target keeps working, so it hits if any job is unfinished
    needs_virtual_clock: bool = False
    simulates_disk: bool = False
    store_capability: type | None = None  # a base class that the target's store must have
    preload: tuple[str, ...] = ()  # modules to import once, before trials are forked


class Fault[T = Any](ABC):
    """Created while planning, and pickled to each trial. A subclass with a `name` registers itself."""

    name: ClassVar[str]
    traits: ClassVar[FaultTraits]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "name" in vars(cls):
            FAULT_TYPES.append(cls)

    def __init__(self, spec: FaultSpec, options: Any, target: Target) -> None:
        self.spec = spec
        self.options = options
        self.target = target
        self.link_filter: str | None = options.link if isinstance(options, LinkOptions) else None

    @property
    def duration(self) -> float | Literal["forever"] | None:
        """None if it lasts `until` a signal, or happens once."""
        if self.spec.until:
            return None
        return self.traits.default_duration if self.spec.lasts is None else self.spec.lasts

    def validate(self, store: Store | None) -> None:  # noqa: B027
        """Raise ValueError if the spec makes no sense. `store` is the target, if that is a store."""

    def can_affect(self, target: T) -> bool:
        """Whether `target` has anything to act on. Asked just before `inject`."""
        return True

    @abstractmethod
    async def inject(
        self, environment: FaultEnvironment, target: T, trigger: TriggerEvent | None
    ) -> Undo | None:
        """Return what heals the fault."""


class ActorFault(Fault["Actor"]):
    def can_affect(self, target: Actor) -> bool:
        # A process that another fault has just killed exists until it is reaped.
        return target.process is not None and not target.process.was_killed


class ServerFault(Fault["StoreController"]):
    def can_affect(self, target: StoreController) -> bool:
        return target.is_running


class LinkFault(Fault["list[Link]"]):
    """Its target is one actor's links, one for each store, or the replicas' links."""

    def list_connections(self, links: list[Link]) -> list[ProxyConnection]:
        return [connection for link in links for connection in link.list_connections(self.link_filter)]

    def can_affect(self, target: list[Link]) -> bool:
        return bool(self.list_connections(target))


# The optional interfaces of a fault.


class NeedsDependencies(ABC):
    @abstractmethod
    def list_missing_dependencies(self) -> list[str]: ...

    @abstractmethod
    def install_dependencies(self) -> None:
        """Called before any trial starts. May raise Unavailable."""


class NeedsSetup[T](ABC):
    @abstractmethod
    async def set_up(self, environment: FaultEnvironment, candidates: list[T]) -> None:
        """Called before any actor starts, with all that the target may turn out to be."""


class ReservesActors(ABC):
    @abstractmethod
    async def reserve_actors(self, candidates: list[Actor]) -> list[Actor]:
        """Called before the load. The returned actors are the fault's targets."""

    @abstractmethod
    def release_actors(self, actors: list[Actor]) -> None:
        """Called if the trigger is cancelled."""


class DefersInjection[T](ABC):
    @abstractmethod
    async def wait_for_injection(
        self, environment: FaultEnvironment, targets: list[T], trigger: TriggerEvent | None
    ) -> TriggerEvent | None:
        """Return the event at which to inject. If that is a later one, release `trigger` first."""


class ReportsHits[T](ABC):
    @abstractmethod
    def list_affected(self, target: T) -> list[str]:
        """Return what the fault has affected since `inject`. This replaces the evidence of jobs."""
