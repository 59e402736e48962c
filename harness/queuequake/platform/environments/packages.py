"""A set of pinned packages of one language, kept as one entry of the cache."""

import hashlib
import os
import signal
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import ClassVar
lazy import subprocess

from queuequake.errors import BadInput, Unavailable
from queuequake.platform import cache
lazy from queuequake.platform import linux

_OUTPUT_TAIL_LINES = 12


class PackageSet(ABC):
    requires_key: ClassVar[str]  # under `requires:`
    example_spec: ClassVar[str]
    required_tools: ClassVar[tuple[str, ...]] = ()  # what the machine must have to install and run them
    required_files: ClassVar[tuple[str, ...]]  # files without which the entry is built again

    def __init__(self, names: Sequence[str], *, variant: str = "") -> None:
        for name in names:
            # An option could redirect the installer, and a cached local path would become stale.
            if not name.strip() or name.lstrip().startswith(("-", ".", "/")) or "\0" in name:
                raise BadInput(
                    f"requires.{self.requires_key}: {name!r} is not a package; write one as "
                    f"{self.example_spec}"
                )
        self.names = sorted(set(names))
        digest = hashlib.sha256(repr((self.names, variant, os.uname().machine)).encode()).hexdigest()
        self._entry = f"{self.requires_key}-{digest[:16]}"

    def __str__(self) -> str:
        return f"{' '.join(self.names)} ({self.requires_key})"

    @property
    def is_installed(self) -> bool:
        return cache.is_cached(self._entry, required_files=self.required_files)

    def install(self) -> Path:
        """Install the packages unless they are cached, and return their directory."""
        return cache.ensure_cached(self._entry, self._build_entry, required_files=self.required_files)

    @abstractmethod
    def build_environment(self, directory: Path, environ: Mapping[str, str]) -> dict[str, str]:
        """What to change in `environ`, so that commands find the packages in `directory`."""

    @abstractmethod
    def _install_packages(self, directory: Path) -> None: ...

    def _build_entry(self, directory: Path) -> None:
        print(f"Installing {self} into {directory}", file=sys.stderr, flush=True)
        self._install_packages(directory)

    def _run_installer(
        self, directory: Path, *command: str | Path, env: Mapping[str, str] | None = None
    ) -> None:
        child = subprocess.run(
            command,
            cwd=directory,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            # Our lock ends with us, and another run may then build in the same directory.
            preexec_fn=partial(linux.set_parent_death_signal, signal.SIGKILL),
        )
        if child.returncode:
            output_tail = "\n".join(
                f"  {line}" for line in child.stdout.strip().splitlines()[-_OUTPUT_TAIL_LINES:]
            )
            raise Unavailable(
                f"could not install {self}. Check the names and versions under requires.{self.requires_key}, "
                f"and that the registry can be reached. {Path(command[0]).name} printed:\n{output_tail}"
            )


def prepend_to_path(directory: Path, environ: Mapping[str, str]) -> str:
    """PATH, with `directory` first."""
    return f"{directory}:{environ.get('PATH', os.defpath)}"
