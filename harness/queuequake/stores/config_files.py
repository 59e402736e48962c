"""Reading a user's own server configuration file with its includes, whatever its grammar."""

import codecs
import os
import stat
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from queuequake import limits
from queuequake.errors import BadInput
from queuequake.history.store_settings import SettingChange
from queuequake.scenario.includes import INCLUDE_KEY
from queuequake.scenario.model import Settings
from queuequake.stores.settings import get_setting_values
lazy from queuequake.platform.secret_sources import find_embedded_secrets, is_secret_variable

SECRET_REASON = "the value looks like a secret, and would be in the server's arguments"
MEMORY_REASON = "several trials share this machine's memory"
MACHINE_REASON = "the value depends on the production machine"


@dataclass(frozen=True)
class Directive:
    name: str  # in lower case
    arguments: tuple[str, ...]  # unquoted; bytes that are not UTF-8 are surrogates
    location: str  # FILE:LINE

    def build_change(self, reason: str, replacement: str | None = None) -> SettingChange:
        return SettingChange(self.name, self.location, reason, replacement)

    @property
    def has_secret(self) -> bool:
        value = " ".join(self.arguments)
        return is_secret_variable(self.name, value) or any(find_embedded_secrets(self.name, value))

    def check_encoding(self) -> None:
        if any("\udc80" <= character <= "\udcff" for character in "".join(self.arguments)):
            raise BadInput(f"{self.location}: the value of {self.name} is not UTF-8; save the file as UTF-8")


def omit_include(settings: Settings) -> Settings:
    return {name: value for name, value in settings.items() if name != INCLUDE_KEY}


class ConfigReader(ABC):
    """Error messages never quote a line, since it may hold a password."""

    def __init__(self, directory: Path) -> None:
        """`directory` is the scenario's."""
        self._directory = directory
        self.open_paths: list[Path] = []  # the files being read, outermost first
        self._file_count = 0
        self._byte_count = 0
        self.changes: list[SettingChange] = []  # the optional includes that matched no file

    @abstractmethod
    def parse_line(self, line: bytes) -> list[bytes]:
        """Return a line's name and arguments, or nothing for a comment. Raises ValueError."""

    @abstractmethod
    def list_included_paths(self, directive: Directive) -> list[Path] | None:
        """Return the files that `directive` includes, or None if it is a setting. Raises OSError."""

    def read_directives(self, store_name: str, settings: Settings) -> list[Directive]:
        """Return the directives of the files under `include`, in order, less those that `settings` set."""
        directives: list[Directive] = []
        for name in get_setting_values(settings.get(INCLUDE_KEY, [])):
            if not name.strip():
                raise BadInput(f"{store_name}.{INCLUDE_KEY} takes the path of a configuration file")
            directives += self._read_file(self._directory / name, f"{store_name}.{INCLUDE_KEY}")
        overridden = {name.replace("-", "_") for name in settings}
        return [each for each in directives if each.name.replace("-", "_") not in overridden]

    def _read_file(self, path: Path, origin: str) -> Iterator[Directive]:
        data, name = self._read_bytes(path, origin), self._format_path(path)
        self.open_paths.append(path)
        for number, line in enumerate(data.split(b"\n"), start=1):
            location = f"{name}:{number}"
            try:
                if b"\0" in line:
                    raise ValueError("the line has a NUL byte; save the file as UTF-8, not UTF-16")
                tokens = self.parse_line(line)
            except ValueError as error:
                raise BadInput(f"{location}: {error}") from None
            if tokens:
                # An escaped NUL ends a value, which the servers handle as a C string.
                values = (token.partition(b"\0")[0].decode(errors="surrogateescape") for token in tokens[1:])
                yield from self._expand_directive(Directive(tokens[0].decode().lower(), (*values,), location))
        self.open_paths.pop()

    def _expand_directive(self, directive: Directive) -> Iterator[Directive]:
        try:
            paths = self.list_included_paths(directive)
        except OSError as error:
            raise self._build_read_error(Path(error.filename), directive.location, error.strerror) from None
        if paths is None:
            yield directive
        elif not paths:
            self.changes.append(directive.build_change("no file matches here"))
        for path in paths or ():
            yield from self._read_file(path, directive.location)

    def _read_bytes(self, path: Path, origin: str) -> bytes:
        if len(self.open_paths) > limits.CONFIG_INCLUDE_DEPTH:
            raise BadInput(f"{origin}: includes nest deeper than the limit of {limits.CONFIG_INCLUDE_DEPTH}")
        self._file_count += 1
        if self._file_count > limits.CONFIG_FILES:
            raise BadInput(f"{origin}: over the limit of {limits.CONFIG_FILES:,} included files")
        try:
            # Opening a FIFO would block.
            if not stat.S_ISREG(path.stat().st_mode):
                raise self._build_read_error(path, origin, "not a regular file")
            if any(map(path.samefile, self.open_paths)):
                cycle = " -> ".join(map(self._format_path, [*self.open_paths, path]))
                raise BadInput(f"{origin}: the includes form a cycle: {cycle}")
            with path.open("rb") as file:
                data = file.read(limits.FILE_BYTES + 1)
        except OSError as error:
            raise self._build_read_error(path, origin, error.strerror) from None
        self._byte_count += len(data)
        if self._byte_count > limits.FILE_BYTES:
            raise self._build_read_error(
                path, origin, f"the files together are over the limit of {limits.FILE_BYTES >> 20} MiB"
            )
        return data.removeprefix(codecs.BOM_UTF8)

    def _build_read_error(self, path: Path, origin: str, reason: str | None) -> BadInput:
        return BadInput(f"{origin}: cannot include {_decode_path(path)}: {reason}")

    def _format_path(self, path: Path) -> str:
        is_inside = path.is_relative_to(self._directory)
        return _decode_path(path.relative_to(self._directory) if is_inside else path)


def _decode_path(path: Path) -> str:
    return os.fsencode(path).decode(errors="replace")
