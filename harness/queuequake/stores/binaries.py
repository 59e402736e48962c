"""A server's programs: the version that a scenario asks for, from conda-forge or already installed."""

import os
import stat
from dataclasses import dataclass
from pathlib import Path

from queuequake.errors import BadInput, Unavailable
from queuequake.platform.runtimes.process import get_server_user
lazy from queuequake.platform import cache


def parse_version(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split("."))) if version else ()


@dataclass(kw_only=True)
class ServerBinaries:
    display_name: str  # "Redis"
    package: str
    version: str  # any release that starts with these numbers
    minimum_version: str
    program: str
    override_variable: str  # the setting that names a directory of installed programs
    directory: Path = Path()
    prefix: Path | None = None

    def install(self) -> None:
        if installed := os.environ.get(self.override_variable):
            self.directory = Path(installed).expanduser().resolve()
            if not (self.directory / self.program).is_file():
                raise BadInput(
                    f"{self.override_variable} is {installed}, but that is not a directory with "
                    f"{self.program} in it"
                )
        else:
            self.prefix = self._fetch_prefix()
            self.directory = self.prefix / "bin"
        check_directory_accessible(
            self.directory, self.override_variable if installed else "QUEUEQUAKE_CACHE"
        )

    def discard_if_damaged(self) -> bool:
        return self.prefix is not None and cache.discard_if_damaged(self.prefix)

    def _fetch_prefix(self) -> Path:
        spec = f"{self.package} {self.version}.*" if self.version else self.package
        try:
            return cache.ensure_conda_prefix(spec, required_files=[f"bin/{self.program}"])
        except cache.PackageNotFoundError as error:
            expected_version = parse_version(self.version)
            available = [
                version
                for version in error.versions
                if version.replace(".", "").isdecimal()
                and parse_version(version) >= parse_version(self.minimum_version)
            ]
            if not available or any(
                parse_version(version)[: len(expected_version)] == expected_version for version in available
            ):
                raise Unavailable(
                    f"{error}; set {self.override_variable} to a directory with {self.program}"
                ) from None
            # List the releases of the requested series if it exists, and otherwise only the series.
            depth = len(parse_version(self.minimum_version))
            releases = [
                version for version in available if parse_version(version)[:depth] == expected_version[:depth]
            ]
            series = dict.fromkeys(".".join(version.split(".")[:depth]) for version in available)
            raise BadInput(
                f"conda-forge has no {self.display_name} {self.version}; "
                f"it has {', '.join(releases or series)}"
            ) from None
        except Unavailable as error:
            raise Unavailable(
                f"{error}. Without a network, set {self.override_variable} to a directory with {self.program}"
            ) from None


def check_directory_accessible(directory: Path, setting: str) -> None:
    """Raise Unavailable if the server's user cannot enter `directory`, which `setting` configures."""
    if user := get_server_user():
        for path in (directory, *directory.parents):
            status = path.stat()
            if not status.st_mode & stat.S_IXOTH and status.st_uid != user[0]:
                raise Unavailable(
                    f"under root, servers run as the user nobody, who cannot enter {path}. "
                    f"Run `chmod o+x {path}`, or set {setting} to a directory outside it"
                )
