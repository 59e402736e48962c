"""Locates the Toxiproxy server on PATH, or builds it with Go."""

import os
import shutil
import signal
import sys
from functools import partial
from pathlib import Path
lazy import subprocess

from queuequake.errors import Unavailable
from queuequake.platform import cache
lazy from queuequake.platform import linux

PROGRAM = "toxiproxy-server"
VERSION = "2.13.0"  # earlier versions can hang when a toxic is removed
_MODULE = f"github.com/Shopify/toxiproxy/v2/cmd/server@v{VERSION}"
_CACHE_ENTRY = f"toxiproxy-{VERSION}-{os.uname().machine}"


def is_installed() -> bool:
    return bool(shutil.which(PROGRAM)) or cache.is_cached(_CACHE_ENTRY, [PROGRAM])


def install_binary() -> Path:
    """Return the path of the server, building it first if necessary. Raises Unavailable."""
    if installed := shutil.which(PROGRAM):
        return Path(installed).absolute()
    return cache.ensure_cached(_CACHE_ENTRY, _build_binary, required_files=[PROGRAM]) / PROGRAM


def _build_binary(directory: Path) -> None:
    if not shutil.which("go"):
        raise _build_install_error("`go` is not on PATH")
    print(f"Building {_MODULE} into {directory}", file=sys.stderr, flush=True)
    result = subprocess.run(
        ["go", "install", _MODULE],
        env=os.environ | {"GOBIN": str(directory), "CGO_ENABLED": "0", "GOFLAGS": ""},
        capture_output=True,
        text=True,
        errors="replace",
        preexec_fn=partial(linux.set_parent_death_signal, signal.SIGKILL),
    )
    if result.returncode:
        last_line = result.stderr.strip().rpartition("\n")[2]
        raise _build_install_error(f"`go install` failed ({last_line})")
    (directory / "server").rename(directory / PROGRAM)


def _build_install_error(reason: str) -> Unavailable:
    return Unavailable(
        f"`do: toxic` needs Toxiproxy, and {reason}. Put {PROGRAM} {VERSION} or later on PATH, or install Go"
    )
