"""A trial's temporary directory. It is locked while in use, to distinguish it from one left by a crash."""

import fcntl
import os
import shutil
import stat
import tempfile
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

_PREFIX = "queuequake-trial-"
# Seconds. A new directory is briefly unlocked.
_MIN_ABANDONED_AGE = 10.0


@cache
def _get_parent_directory() -> Path:
    directory = Path(tempfile.gettempdir()).resolve()
    # Root runs PostgreSQL as another user, who cannot enter a private TMPDIR.
    is_private = any(
        not ancestor.stat().st_mode & stat.S_IXOTH for ancestor in (directory, *directory.parents)
    )
    return Path("/tmp") if is_private and not os.geteuid() else directory


class TrialDirectory:
    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=_get_parent_directory()))
        try:
            self.path.chmod(0o711)
            self._lock_fd = os.open(self.path, os.O_RDONLY)
            fcntl.flock(self._lock_fd, fcntl.LOCK_EX)
        except OSError:
            self.path.rmdir()
            raise

    def remove(self) -> None:
        os.close(self._lock_fd)
        shutil.rmtree(self.path, ignore_errors=True)


def remove_abandoned_directories() -> None:
    for path in _get_parent_directory().glob(f"{_PREFIX}*"):
        with suppress(OSError):
            directory_fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                status = os.fstat(directory_fd)
                if status.st_uid == os.geteuid() and status.st_mtime < time.time() - _MIN_ABANDONED_AGE:
                    fcntl.flock(directory_fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(path)
            finally:
                os.close(directory_fd)
