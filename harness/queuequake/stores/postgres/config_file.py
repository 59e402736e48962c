"""A user's own postgresql.conf, as parameters for a trial's server."""

import os
import re
from collections.abc import Callable
from pathlib import Path
lazy import ctypes

from queuequake.errors import BadInput
from queuequake.history.store_settings import SettingChange
from queuequake.stores.config_files import (
    MACHINE_REASON,
    MEMORY_REASON,
    SECRET_REASON,
    ConfigReader,
    Directive,
)
from queuequake.stores.postgres.launch_config import RESERVED_SETTINGS, STANDBY_NAMES
from queuequake.stores.settings import (
    ACCESS_REASON,
    LOCATION_REASON,
    PROCESS_REASON,
    REPLICATION_REASON,
    find_reserved_reason,
)
from queuequake.stores.store import StoreSpec

# A scenario's own keys may set these.
_OMITTED_SETTINGS = {
    LOCATION_REASON: "archive_* *_command *_directory *_tablespace *_tablespaces dynamic_library_path"
    " extension_control_path",
    PROCESS_REASON: "log_* syslog_* event_source",
    ACCESS_REASON: "krb_* gss_* oauth_* password_encryption md5_password_warnings",
    REPLICATION_REASON: "synchronized_standby_slots sync_replication_slots recovery_min_apply_delay",
    MACHINE_REASON: "huge_page* max_stack_depth io_method",
}
_LOCALE_SETTINGS = ("lc_monetary", "lc_numeric", "lc_time")
_LIBRARY_SETTINGS = ("shared_preload_libraries", "session_preload_libraries", "local_preload_libraries")
_IMAGE_REASON = "a container image may lack it; a key beside `include` sets it anyway"
_LC_CTYPE_MASK = 1

_UNIT_BYTES = {"B": 1, "kB": 1 << 10, "MB": 1 << 20, "GB": 1 << 30, "TB": 1 << 40}
_BLOCK_BYTES = 8 << 10
# For each parameter that sizes memory: what a number without a unit is multiplied by, and the largest value.
_MAXIMUM_VALUES = {
    **dict.fromkeys(("shared_buffers", "temp_buffers"), (_BLOCK_BYTES, "256MB")),
    **{
        f"{prefix}_buffers": (_BLOCK_BYTES, "16MB")
        for prefix in (
            *("wal", "commit_timestamp", "multixact_member", "multixact_offset"),
            *("notify", "serializable", "subtransaction", "transaction"),
        )
    },
    **{
        f"{prefix}work_mem": (1 << 10, "256MB")
        for prefix in ("", "maintenance_", "autovacuum_", "logical_decoding_")
    },
    "min_dynamic_shared_memory": (1 << 20, "16MB"),
    "track_activity_query_size": (1, "16kB"),
    **dict.fromkeys(("max_connections", "max_prepared_transactions"), (1, "1000")),
    **dict.fromkeys(("max_locks_per_transaction", "max_pred_locks_per_transaction"), (1, "256")),
}
_SIZE = re.compile(
    r"\s*\+?(?:(?P<hex>0[xX][0-9a-fA-F]+)|(?P<decimal>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?))"
    r"\s*(?P<unit>[kMGT]?B)?\s*"
)

# The server's lexer takes the longest token, and so do these atomic groups.
_IDENTIFIER = rb"[A-Za-z_\x80-\xff][\w\x80-\xff]*+"
_NAME = re.compile(rb"[A-Za-z_]\w*+(?:\.[A-Za-z_]\w*+)?+(?![-.:/\x80-\xff])")
_QUALIFIED_IDENTIFIER = re.compile(_IDENTIFIER + rb"\." + _IDENTIFIER)
_VALUE = re.compile(
    rb"[ \t\r]*+=?+[ \t\r]*+(?>'(?P<quoted>(?:[^'\\]|\\.|'')*+)'"
    rb"|(?P<bare>[A-Za-z_\x80-\xff][-.:/\w\x80-\xff]*"
    rb"|[-+]?(?:[0-9]*\.[0-9]*(?:[Ee][-+]?[0-9]+)?|(?:0x[0-9a-fA-F]+|[0-9]+)[A-Za-z]*)))"
    rb"[ \t\r]*+(?:#.*)?"
)
_ESCAPE = re.compile(rb"''|\\(?:([0-7]{1,3})|(.))")
_ESCAPED_BYTES = {b"b": b"\b", b"f": b"\f", b"n": b"\n", b"r": b"\r", b"t": b"\t"}


class PostgresConfigReader(ConfigReader):
    def parse_line(self, line: bytes) -> list[bytes]:
        line = line.lstrip(b" \t\r")
        if not line or line.startswith(b"#"):
            return []
        name = _NAME.match(line)
        value = name and _VALUE.fullmatch(line, name.end())
        if not (name and value) or _QUALIFIED_IDENTIFIER.fullmatch(value["bare"] or b""):
            raise ValueError("syntax error; write name = value, with any text in single quotes")
        return [name[0], value["bare"] or _ESCAPE.sub(_decode_escape, value["quoted"])]

    def list_included_paths(self, directive: Directive) -> list[Path] | None:
        if directive.name not in ("include", "include_if_exists", "include_dir"):
            return None
        if not directive.arguments[0].strip():
            raise BadInput(f"{directive.location}: {directive.name} takes a path")
        path = self.open_paths[-1].parent / directive.arguments[0]
        if directive.name == "include_dir":
            entries = (each for each in path.iterdir() if re.fullmatch(r"(?s)[^.].*\.conf", each.name))
            return sorted((each for each in entries if not each.is_dir()), key=os.fsencode)
        return [path] if directive.name == "include" or path.exists() else []


def _decode_escape(match: re.Match[bytes]) -> bytes:
    if match[1]:
        return bytes([int(match[1], 8) & 0xFF])
    return _ESCAPED_BYTES.get(match[2], match[2]) if match[2] else b"'"


class IncludedParameters:
    """The parameters of the files under `include`. The constructor raises BadInput."""

    def __init__(self, spec: StoreSpec) -> None:
        reader = PostgresConfigReader(spec.directory)
        directives = {each.name: each for each in reader.read_directives("postgres", spec.settings)}
        self.parameters: dict[str, str] = {}
        self.changes: list[SettingChange] = reader.changes
        self._library_directives: list[Directive] = []
        for name, directive in directives.items():
            if reason := _find_omission_reason(directive, spec):
                self.changes.append(directive.build_change(reason))
                continue
            directive.check_encoding()
            self.parameters[name] = directive.arguments[0]
            if name in _LIBRARY_SETTINGS and spec.runtime == "process":
                self._library_directives.append(directive)
            elif name in _MAXIMUM_VALUES:
                unit, maximum = _MAXIMUM_VALUES[name]
                if _parse_size(self.parameters[name], unit) > _parse_size(maximum, unit):
                    self.parameters[name] = maximum
                    self.changes.append(directive.build_change(MEMORY_REASON, maximum))

    def omit_missing_libraries(self, is_installed: Callable[[str], bool]) -> dict[str, str]:
        """Return the new value of each parameter that names a missing library."""
        replacements = {}
        while self._library_directives:
            directive = self._library_directives.pop(0)
            names = [name.strip().strip('"') for name in directive.arguments[0].split(",") if name.strip()]
            if missing := [name for name in names if not is_installed(name)]:
                replacements[directive.name] = value = ",".join(name for name in names if name not in missing)
                reason = f"this server lacks {', '.join(missing)}"
                self.changes.append(directive.build_change(reason, value or None))
        return replacements


def _find_omission_reason(directive: Directive, spec: StoreSpec) -> str | None:
    name, value = directive.name, directive.arguments[0]
    if reason := find_reserved_reason(name, RESERVED_SETTINGS, _OMITTED_SETTINGS):
        return reason
    if name == STANDBY_NAMES and value and "replica" not in spec.topology:
        return REPLICATION_REASON
    if directive.has_secret:
        return SECRET_REASON
    if name in (*_LOCALE_SETTINGS, *_LIBRARY_SETTINGS) and value not in ("", "C", "POSIX"):
        directive.check_encoding()
        if spec.runtime != "process":
            return _IMAGE_REASON
        if name in _LOCALE_SETTINGS and not _has_locale(value):
            return f"this machine lacks the locale {value}"
    return None


def _parse_size(text: str, default_unit: int) -> float:
    """Return 0 for text that is no size, which the server will reject."""
    if not (match := _SIZE.fullmatch(text)):
        return 0
    number = min(int(match["hex"], 16), 1 << 64) if match["hex"] else float(match["decimal"])
    return number * _UNIT_BYTES.get(match["unit"], default_unit)


def _has_locale(name: str) -> bool:
    # `locale.setlocale` would change the locale of the whole process.
    libc = ctypes.CDLL(None)
    libc.newlocale.restype = ctypes.c_void_p
    if handle := libc.newlocale(_LC_CTYPE_MASK, name.encode(), None):
        libc.freelocale(ctypes.c_void_p(handle))
    return bool(handle)


def is_library_installed(program_directory: Path, name: str) -> bool:
    """Whether the server in `program_directory` has the library. Any other path is production's."""
    file_name = name.removeprefix("$libdir/").removesuffix(".so") + ".so"
    return "/" not in file_name and any(
        (program_directory.parent / directory / file_name).is_file()
        for directory in ("lib", "lib/postgresql")
    )
