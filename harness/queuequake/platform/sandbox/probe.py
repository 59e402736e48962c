"""A start-up test of whether this machine can run the sandbox."""

import os
import re
import signal
import warnings
from collections.abc import Callable, Sequence
from functools import cache

from queuequake.platform import linux, syscalls
from queuequake.platform.sandbox.client import Sandbox
from queuequake.platform.sandbox.handler import Handler
from queuequake.platform.sandbox.supervisor import fork_supervised
from queuequake.platform.sandbox.syscall import Syscall
from queuequake.platform.seccomp import Rule

_TIMEOUT_SECONDS = 30
_EXPECTED_RESULT = 12345


class _ProbeHandler(Handler):
    rules = (Rule("syncfs"),)

    def handle_syscall(self, call: Syscall) -> None:
        call.write_memory(call.write_scratch(bytes(8)), call.read_memory(call.arguments[1], 8))
        call.skip(_EXPECTED_RESULT)


@cache
def get_unavailable_reason() -> str | None:
    """Return why the sandbox cannot run on this machine, or None if it can."""
    if (machine := os.uname().machine) not in syscalls.ARCHITECTURES:
        return f"the system call numbers of {machine} are not known"
    return run_probe([_ProbeHandler()], _check_trapped_call)


def _check_trapped_call(sandbox: Sandbox) -> str | None:
    sandbox.enter("probe")
    number = syscalls.get_architecture().syscall_numbers["syncfs"]
    if linux.check_errno(linux.libc.syscall(number, -1, bytes(8))) != _EXPECTED_RESULT:
        return "a trapped system call did not return the supervisor's result"
    return None


def run_probe(handlers: Sequence[Handler], check: Callable[[Sandbox], str | None]) -> str | None:
    """Run `check` in a supervised process. Returns its result, or the reason why it did not return."""
    read_fd, write_fd = os.pipe()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        pid = os.fork()
    if not pid:
        exit_code = 1
        try:
            linux.set_parent_death_signal(signal.SIGKILL)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, ())
            signal.alarm(_TIMEOUT_SECONDS)
            os.write(write_fd, (check(fork_supervised(handlers, lambda: None)) or "").encode())
            exit_code = 0
        except Exception as error:
            os.write(write_fd, re.sub(r"^\[Errno \d+\] ", "", str(error)).encode())
        finally:
            os._exit(exit_code)
    os.close(write_fd)
    with os.fdopen(read_fd) as pipe:
        reason = pipe.read()
    exit_code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return reason or (f"a traced test process ended with exit code {exit_code}" if exit_code else None)
