"""Running a test's coroutine in place of a trial, under a real supervisor."""

import os
import pickle
import signal
import sys
import traceback
import warnings
from functools import partial

import uvloop
from queuequake.platform import linux, process_trees
from queuequake.platform.processes import Process, adopt_orphans
from queuequake.platform.sandbox.supervisor import fork_supervised
from queuequake.platform.sandbox.tracees import SandboxRole

TIMEOUT_SECONDS = 120


def run_supervised(handlers, function):
    """Return the result of `await function(sandbox)`, which runs in a supervised process."""
    read_fd, write_fd = os.pipe()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        pid = os.fork()
    if not pid:
        try:
            linux.set_parent_death_signal(signal.SIGKILL)
            # The alarm is not inherited, so it ends the supervisor, in real time.
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(TIMEOUT_SECONDS)
            sandbox = fork_supervised(handlers, lambda: None)
            adopt_orphans()
            try:
                outcome = (None, uvloop.run(function(sandbox)))
            finally:
                process_trees.reap_children()
        except BaseException:
            outcome = (traceback.format_exc(), None)
        try:
            with os.fdopen(write_fd, "wb") as pipe:
                pickle.dump(outcome, pipe)
        finally:
            os._exit(0)
    os.close(write_fd)
    with os.fdopen(read_fd, "rb") as pipe:
        data = pipe.read()
    exit_code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert data, f"the supervisor ended with exit code {exit_code}, and no result"
    error, result = pickle.loads(data)
    assert error is None, error
    return result


def start_actor(sandbox, actor, target, output, role=SandboxRole.ACTOR, **options):
    """Start `target` in the sandbox. `output` is called with each chunk of its stdout and stderr."""
    return Process(
        target,
        env=dict(os.environ),
        output=output,
        keep_fds=[sandbox.fileno()],
        before_exec=partial(sandbox.enter, actor, role),
        **options,
    )


async def run_actor(sandbox, actor, target, **options):
    """Run `target` in the sandbox, assert that it succeeds, and return its output."""
    output = bytearray()
    exit_code = await start_actor(sandbox, actor, target, output.extend, **options).wait()
    assert exit_code == 0, f"exit code {exit_code}: {output.decode()}"
    return output.decode()


def build_python_command(source):
    return [sys.executable, "-I", "-S", "-u", "-c", source]
