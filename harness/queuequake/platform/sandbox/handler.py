"""The interface of a part of the sandbox, such as network isolation."""

from collections.abc import Sequence

from queuequake.platform.sandbox.syscall import Syscall
from queuequake.platform.sandbox.tracees import SandboxRole, TracedProcess, TracedThread
from queuequake.platform.seccomp import Rule
lazy from queuequake.platform.sandbox.supervisor import Supervisor


class Handler:
    """Its methods run in the supervisor's loop, while tracees wait: they must not block."""

    rules: Sequence[Rule] = ()  # for actors
    server_rules: Sequence[Rule] = ()
    trial_rules: Sequence[Rule] = ()  # for the trial's process and all its descendants, which are then traced

    def get_rules(self, role: SandboxRole) -> Sequence[Rule]:
        """Return the rules that a process installs when it takes on `role`."""
        return {
            SandboxRole.TRIAL: self.trial_rules,
            SandboxRole.SERVER: self.server_rules,
            SandboxRole.ACTOR: self.rules,
        }[role]

    def start(self, supervisor: Supervisor) -> None:
        """Called once in the supervisor process, before any message or system call is handled."""

    def handle_syscall(self, call: Syscall) -> None:
        """Called for each call that matches its rules. An OSError fails the call with its errno."""


class Observer:
    """Follows the tracees' lifecycle for a handler. A thread that it is told of is stopped, or has exited."""

    def handle_process_start(self, process: TracedProcess, parent: TracedProcess | None) -> None:
        """Called before the start of its first thread. `parent` is None for a process that was attached."""

    def handle_rename(self, process: TracedProcess) -> None:
        """Called when a process that is already traced has changed its `actor` and `role`."""

    def handle_exec(self, process: TracedProcess) -> None:
        """Called between the exit of all its threads and the start of the new program's."""

    def handle_process_exit(self, process: TracedProcess) -> None: ...

    def handle_thread_start(self, thread: TracedThread) -> None: ...

    def handle_thread_exit(self, thread: TracedThread) -> None: ...

    def handle_syscall_entry(self, thread: TracedThread) -> None:
        """Called at each trapped call, before the handlers."""

    def handle_stop(self, thread: TracedThread, is_group_stop: bool) -> None:
        """Called at each other stop, before the thread is resumed."""

    def poll(self) -> float | None:
        """Called in each iteration of the loop. Returns the seconds until it must be called again."""
        return None
