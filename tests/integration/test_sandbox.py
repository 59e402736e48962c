"""The supervisor, on real processes."""

import asyncio
import errno
import os
import signal
import socket
import threading
from dataclasses import dataclass

import pytest
from queuequake.platform import linux, syscalls
from queuequake.platform.processes import Process
from queuequake.platform.sandbox import probe
from queuequake.platform.sandbox.handler import Handler
from queuequake.platform.seccomp import RET_ERRNO, ArgumentCondition, Rule, install_filter
from sandbox_support import build_python_command, run_actor, run_supervised, start_actor

NOBODY = 65534


@dataclass(frozen=True)
class Trapped:
    actor: str
    pid: int
    tid: int


@dataclass(frozen=True)
class RedirectMessage:
    path: str


class ListenRecorder(Handler):
    """Reports each `listen` with backlog 77, and fails it with EDOM."""

    rules = (Rule("listen", (ArgumentCondition(1, 77),)), Rule("io_uring_setup", errno=errno.EXDEV))

    def start(self, supervisor):
        self.supervisor = supervisor

    def handle_syscall(self, call):
        self.supervisor.send(Trapped(call.actor, call.pid, call.tid))
        call.fail(errno.EDOM)


def test_threads_children_and_programs_inherit_the_actor_name():
    source = """
import ctypes, os, subprocess, sys, threading
CALL = '''
import ctypes, os, threading
libc = ctypes.CDLL(None, use_errno=True)
libc.listen(-1, 78); assert ctypes.get_errno() == 9
libc.listen(-1, 77); assert ctypes.get_errno() == 33
libc.syscall(425, 0, 0); assert ctypes.get_errno() == 18
print(os.getpid(), threading.get_native_id(), flush=True)
'''
command = [sys.executable, "-S", "-c", CALL]
exec(CALL)
thread = threading.Thread(target=exec, args=(CALL, {})); thread.start(); thread.join()
if not os.fork():
    exec(CALL); os._exit(0)
os.wait()
subprocess.run(command, check=True)  # vfork
threading.Thread(target=os.execv, args=(command[0], command)).start()
threading.Event().wait()
"""

    async def run(sandbox):
        calls = []
        sandbox.subscribe(Trapped, calls.append)
        outputs = {name: await run_actor(sandbox, name, build_python_command(source)) for name in "ab"}
        await sandbox.flush()
        return calls, outputs

    calls, outputs = run_supervised([ListenRecorder()], run)
    expected = [
        Trapped(name, *map(int, line.split())) for name in "ab" for line in outputs[name].splitlines()
    ]
    assert len(expected) == 10
    assert calls == expected


def test_the_supervisor_queues_messages_while_the_trial_does_not_read():
    def call_repeatedly():
        for _ in range(3000):
            linux.libc.listen(-1, 77)

    async def run(sandbox):
        await run_actor(sandbox, "worker", call_repeatedly)
        calls = []
        sandbox.subscribe(Trapped, calls.append)
        await sandbox.flush()
        return len(calls)

    assert run_supervised([ListenRecorder()], run) == 3000


class ConnectRedirector(Handler):
    rules = (Rule("connect"),)

    def start(self, supervisor):
        supervisor.subscribe(RedirectMessage, lambda message: setattr(self, "path", message.path))

    def handle_syscall(self, call):
        family = call.read_memory(call.arguments[1], 2)
        address = family + self.path.encode()
        call.replace_argument(1, call.write_scratch(address))
        call.replace_argument(2, len(address))
        call.on_exit(lambda result: -errno.EDOM if result == -errno.ECONNREFUSED else None)


def test_a_handler_replaces_arguments_and_results():
    name = f"\0queuequake-test-{os.getpid()}"

    def connect():
        with socket.socket(socket.AF_UNIX) as client:
            print(client.connect_ex(f"{name}-original") or client.getpeername().decode())

    def connect_to_invalid_pointer():
        with pytest.raises(OSError, match="Bad address"):
            linux.check_errno(linux.libc.connect(-1, None, 16))

    async def run(sandbox):
        sandbox.send(RedirectMessage(name))
        refused = await run_actor(sandbox, "worker", connect)
        await run_actor(sandbox, "worker", connect_to_invalid_pointer)
        with socket.socket(socket.AF_UNIX) as server:
            server.bind(name)
            server.listen()
            return refused, await run_actor(sandbox, "worker", connect)

    assert run_supervised([ConnectRedirector()], run) == (f"{errno.EDOM}\n", f"{name}\n")


def test_the_supervisor_serves_a_descriptor_of_a_handler():
    read_fd, write_fd = os.pipe()

    class PipeReader(Handler):
        def start(self, supervisor):
            supervisor.add_reader(read_fd, lambda: supervisor.send(os.read(read_fd, 16)))

    async def run(sandbox):
        messages = asyncio.Queue()
        sandbox.subscribe(bytes, messages.put_nowait)
        os.write(write_fd, b"query")
        return await messages.get()

    assert run_supervised([PipeReader()], run) == b"query"
    os.close(read_fd)
    os.close(write_fd)


def test_a_tracee_is_frozen_thawed_and_killed_as_if_untraced():
    def write_forever():
        while True:
            linux.libc.listen(-1, 77)
            os.write(1, b".")

    def run_threads():
        os.fork()
        threading.Thread(target=write_forever).start()
        write_forever()

    async def run(sandbox):
        has_output = asyncio.Event()
        sandbox.subscribe(Trapped, lambda _: None)
        process = start_actor(sandbox, "worker", run_threads, lambda _: has_output.set())
        for _ in range(30):
            await has_output.wait()
            process.freeze()
            await sandbox.flush()
            await asyncio.sleep(0)
            has_output.clear()
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(has_output.wait(), 0.01)
            process.thaw()
        await has_output.wait()
        pids = process.list_process_tree()
        await process.kill()
        return process.exit_code, [linux.read_thread_states(pid) for pid in pids]

    assert run_supervised([ListenRecorder()], run) == (-signal.SIGKILL, [{}, {}])


def test_signals_and_exit_codes_reach_their_recipients():
    async def run(sandbox):
        script = "trap 'echo trapped' USR1; kill -USR1 $$; sh -c 'exit 7'; echo $?"
        return await run_actor(sandbox, "worker", ["/bin/sh", "-c", script])

    assert run_supervised([], run) == "trapped\n7\n"


def test_the_supervisor_forwards_sigterm_and_exits_like_the_trial():
    async def run(sandbox):
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.kill(os.getppid(), signal.SIGTERM)
        await asyncio.Event().wait()

    with pytest.raises(AssertionError, match="exit code -15"):
        run_supervised([], run)


def test_a_sigkill_of_the_supervisor_kills_the_tracees_and_terminates_the_trial():
    async def run(sandbox):
        is_terminated, has_started = asyncio.Event(), asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, is_terminated.set)
        command = ["/bin/sh", "-c", "echo; sleep 100"]
        process = start_actor(sandbox, "worker", command, lambda _: has_started.set())
        await has_started.wait()
        os.kill(os.getppid(), signal.SIGKILL)
        await is_terminated.wait()
        return await process.wait()

    assert run_supervised([], run) == -signal.SIGKILL


def get_reason_in_child(prepare):
    def print_reason():
        prepare()
        print(probe.get_unavailable_reason.__wrapped__(), end="")

    async def run(_):
        output = bytearray()
        await Process(print_reason, env={}, output=output.extend).wait()
        return output.decode()

    return run_supervised([], run)


def test_the_probe_passes_for_an_ordinary_user():
    def drop_root():
        if not os.getuid():
            os.setuid(NOBODY)

    assert get_reason_in_child(drop_root) == "None"


@pytest.mark.parametrize("name", ["ptrace", "seccomp"])
def test_the_probe_names_a_forbidden_system_call(name):
    reason = get_reason_in_child(lambda: install_filter([Rule(name)], RET_ERRNO | errno.EPERM))
    assert reason.startswith(f"{name}(")
    assert reason.endswith("failed: Operation not permitted")


def test_the_probe_names_an_unknown_architecture():
    assert "numbers of" in get_reason_in_child(syscalls.ARCHITECTURES.clear)
