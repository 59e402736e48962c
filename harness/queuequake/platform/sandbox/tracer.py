"""Following tracees through their ptrace stops, and passing trapped system calls to the handlers."""

import os
import signal
from collections.abc import Sequence
from contextlib import suppress
from itertools import product

from queuequake.platform import linux
from queuequake.platform.sandbox import ptrace
from queuequake.platform.sandbox.handler import Handler, Observer
from queuequake.platform.sandbox.syscall import Syscall, get_error_result
from queuequake.platform.sandbox.tracees import SandboxRole, TracedProcess, TracedThread
from queuequake.platform.seccomp import Rule
from queuequake.platform.syscalls import get_architecture, get_syscall_names

_CHILD_EVENTS = (ptrace.EVENT_FORK, ptrace.EVENT_VFORK, ptrace.EVENT_CLONE)


class Tracer:
    def __init__(self, handlers: Sequence[Handler]) -> None:
        self.processes: dict[int, TracedProcess] = {}
        self.threads: dict[int, TracedThread] = {}
        self._architecture = get_architecture()
        self._syscall_names = get_syscall_names()
        self.observer = Observer()
        self._routes: dict[tuple[SandboxRole, str], dict[Handler, list[Rule]]] = {}
        for handler, role in product(handlers, SandboxRole):
            for rule in {*handler.trial_rules, *handler.get_rules(role)}:
                self._routes.setdefault((role, rule.name), {}).setdefault(handler, []).append(rule)

    def attach_process(self, pid: int, actor: str, role: SandboxRole) -> None:
        """Trace `pid`, which has one thread, or rename it if it is traced already."""
        if process := self.processes.get(pid):
            process.actor, process.role = actor, role
            self.observer.handle_rename(process)
        else:
            ptrace.seize_process(pid)
            self._add_thread(pid, self._add_process(TracedProcess(pid, actor, role), None))

    def handle_status(self, tid: int, status: int) -> None:
        """Handle one result of waitpid, and resume the thread if it had stopped."""
        if not os.WIFSTOPPED(status):
            self._remove_thread(tid)
            # The kernel reports the leader's exit after that of every other thread.
            self._remove_process(tid)
            return
        # A SIGKILL ends a stop at any time. The thread's exit status follows.
        with suppress(ProcessLookupError):
            if thread := self.threads.get(tid) or self._add_child(tid, None):
                self._handle_stop(thread, os.WSTOPSIG(status), status >> 16)

    def _handle_stop(self, thread: TracedThread, signal_number: int, event: int) -> None:
        injected_signal = 0
        is_group_stop = event == ptrace.EVENT_STOP and signal_number != signal.SIGTRAP
        if event == ptrace.EVENT_SECCOMP:
            self.observer.handle_syscall_entry(thread)
            self._handle_syscall_entry(thread)
        elif event in _CHILD_EVENTS:
            if (child_tid := ptrace.get_event_message(thread.tid)) not in self.threads:
                self._add_child(child_tid, thread.process)
        elif event == ptrace.EVENT_EXEC:
            thread = self._handle_exec(thread)
        else:
            if signal_number == ptrace.SYSCALL_STOP_SIGNAL:
                if call := thread.pending_syscall:
                    thread.pending_syscall = None
                    call.apply_exit_changes()
            elif not event:
                injected_signal = signal_number
            self.observer.handle_stop(thread, is_group_stop)
        if is_group_stop:
            # The thread stays stopped until SIGCONT, as if untraced.
            ptrace.send_request(ptrace.LISTEN, thread.tid)
        else:
            request = ptrace.SYSCALL if thread.pending_syscall else ptrace.CONT
            ptrace.send_request(request, thread.tid, injected_signal)

    def _handle_syscall_entry(self, thread: TracedThread) -> None:
        thread.registers.load()
        name = self._syscall_names.get(thread.registers.get_syscall_number(), "")
        call = Syscall(thread, name)
        for handler, rules in self._routes.get((thread.process.role, name), {}).items():
            if not call.is_skipped and any(rule.matches(call.arguments) for rule in rules):
                try:
                    handler.handle_syscall(call)
                except OSError as error:
                    call.skip(get_error_result(error))
        thread.pending_syscall = call if call.apply_entry_changes() else None

    def _handle_exec(self, leader: TracedThread) -> TracedThread:
        # A thread other than the leader takes over the leader's id, and no exit is reported for its own.
        self._remove_thread(ptrace.get_event_message(leader.tid))
        self._remove_thread(leader.tid)
        leader.process.close_memory()
        self.observer.handle_exec(leader.process)
        return self._add_thread(leader.tid, leader.process)

    def _add_child(self, tid: int, parent: TracedProcess | None) -> TracedThread | None:
        """Record a new thread or process, at its first stop or at its parent's event, whichever is first."""
        try:
            status = linux.read_status(tid)
        except FileNotFoundError, ProcessLookupError:
            return None
        if int(status["TracerPid"]) != os.getpid():  # its exit has been handled already
            return None
        if (pid := int(status["Tgid"])) not in self.processes:
            if not (parent := parent or self.processes.get(int(status["PPid"]))):
                # Its actor's root process, a subreaper, was killed during the fork.
                os.kill(pid, signal.SIGKILL)
                return None
            self._add_process(TracedProcess(pid, parent.actor, parent.role), parent)
        return self._add_thread(tid, self.processes[pid])

    def _add_process(self, process: TracedProcess, parent: TracedProcess | None) -> TracedProcess:
        self.processes[process.pid] = process
        self.observer.handle_process_start(process, parent)
        return process

    def _add_thread(self, tid: int, process: TracedProcess) -> TracedThread:
        thread = self.threads[tid] = TracedThread(tid, process, ptrace.Registers(tid, self._architecture))
        self.observer.handle_thread_start(thread)
        return thread

    def _remove_thread(self, tid: int) -> None:
        if thread := self.threads.pop(tid, None):
            self.observer.handle_thread_exit(thread)

    def _remove_process(self, pid: int) -> None:
        if process := self.processes.pop(pid, None):
            self.observer.handle_process_exit(process)
            process.close_memory()
