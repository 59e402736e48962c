"""The types that define a queue or a preset. Both register through entry points; see docs/extending.md."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from msgspec import Struct

from queuequake.errors import unknown
from queuequake.scenario.units import Duration

__all__ = ["Call", "Command", "Duration", "Entry", "Preset", "Program", "Queue", "State", "unknown"]

type State = Literal["ready", "running", "delayed", "dead"]


class Call(Struct, frozen=True):
    """A function run as a process of its own: forked, which is quicker than starting an interpreter.

    Like a shell command it gets its environment, stdin and stdout, and fails by raising. One that
    only reads, such as `inspect`, is called again in the same process, and should close what it opens.
    """

    function: str  # "module:function"
    args: tuple[Any, ...] = ()


type Command = str | Call


class Entry(Struct, frozen=True):
    """An unfinished job, as a preset finds it in the store."""

    state: State
    # Every scalar in its arguments, however deeply nested; the harness looks for its keys and the app's
    # own ids among them. None if the payload cannot be read.
    values: Iterable[str] | None
    # The library's id for the job. It is separate from `values` because a serial id can equal a row's id.
    id: str | None = None
    # The name of its task, or of its queue if tasks have no names. A short id counts only in a task that
    # is known to take one.
    task: str | None = None


class Preset(Struct, frozen=True, kw_only=True):
    """What queuequake knows of a queue library. Entry point group: `queuequake.presets`."""

    library: str
    stores: tuple[str, ...]  # where it can keep jobs; the first is started if the scenario names none
    entries: str  # "module:function", which only reads, finds the store in os.environ, and yields Entry
    recover_within: float  # above the library's own recovery time, up to two minutes
    virtual_recover_within: float = 0  # the same on the virtual clock, if the library needs over two hours
    recovery: str  # a sentence that names the setting which governs recovery
    install: str  # the command that installs the library
    starter: str  # "package:directory", the files that `queuequake init` copies


class Program(Struct, frozen=True, kw_only=True):
    """The commands of the system under test. Both `app:` and `queue:` expand to one."""

    # An `app:` may have `processes` and `request` in place of the first two, and needs no inspector.
    worker: Command | None
    producer: Command | None
    inspect: Command | Preset | None
    stores: tuple[str, ...] = ()
    setup: Command | None = None
    relay: Command | None = None
    committed: Command | None = None
    effects: Command | None = None
    actions: dict[str, Command] = {}  # faults with `target: queue`
    env: Mapping[str, str | None] = {}  # None unsets the variable
    cwd: str = "."
    # The longest that a recoverable job can stay unclaimed while every worker and relay is polling.
    # Declaring it lets a trial end on proof, instead of waiting for `recover_within`.
    lease: float | None = None
    points: tuple[str, ...] | None = None  # None: any name may be a point
    preload: tuple[str, ...] = ()  # modules to import once, before the calls are forked


class Queue[Options: Struct](Struct, frozen=True, kw_only=True):
    """A queue that scenarios can name. Entry point group: `queuequake.queues`.

    The module that holds it is imported to validate scenarios, so it should not import a client library.
    """

    about: str
    options: type[Options]  # what `queue: {name: ..., option: ...}` accepts; raise ValueError to refuse
    program: Callable[[Options], Program]
