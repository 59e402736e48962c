"""The caller's side of the launcher."""

import os
import socket
import subprocess
import sys
from contextlib import suppress
from typing import Any, Self
lazy from multiprocessing.connection import Connection

from queuequake.errors import Unavailable
lazy from queuequake.trial.spec import TrialSpec

# The collector would only slow the imports down; each trial turns it on again.
_LAUNCHER_SCRIPT = (
    "import gc, sys; gc.disable(); sys.path[:] = sys.argv[2:]\n"
    "from queuequake.execute.launcher import main; main(int(sys.argv[1]))"
)


def require_linux() -> None:
    if sys.platform != "linux":
        raise Unavailable(
            "the harness needs Linux. On macOS and Windows, `queuequake init --compose` writes a container "
            "for it; then use `docker compose run --rm queuequake ARGS`"
        )


class TrialPool:
    """Create it early: the launcher does its imports on another core while the scenarios are planned."""

    def __init__(self) -> None:
        require_linux()
        parent_socket, child_socket = socket.socketpair()
        with child_socket:
            self._process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-c",
                    _LAUNCHER_SCRIPT,
                    str(child_socket.fileno()),
                    *filter(os.path.isabs, sys.path),
                ],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[child_socket.fileno()],
                start_new_session=True,
            )
        self._launcher = Connection(parent_socket.detach())
        self._trial_count = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start_trial(self, spec: TrialSpec) -> int:
        self._trial_count += 1
        self._send_request(self._trial_count, spec)
        return self._trial_count

    def cancel_trial(self, trial_id: int) -> None:
        self._send_request(trial_id, None)

    def _send_request(self, trial_id: int, spec: TrialSpec | None) -> None:
        # If the launcher has exited, `receive_message` raises.
        with suppress(ConnectionError):
            self._launcher.send((trial_id, spec))

    def receive_message(self, timeout: float | None = None) -> tuple[str, int, Any] | None:
        """Return the next message: `holding` with lines to print, or `failed` or `ended` with any reason."""
        try:
            return self._launcher.recv() if self._launcher.poll(timeout) else None
        except EOFError, ConnectionError:
            raise Unavailable("the harness failed: the process that launches the trials has died") from None

    def close(self) -> None:
        """End every trial. When this returns, their processes and directories are removed."""
        self._launcher.close()
        if not self._trial_count:
            self._process.kill()
        self._process.wait()
