"""A user's own redis.conf, as settings for a trial's server."""

import os
import re
import shlex
from pathlib import Path
lazy import glob

from queuequake.errors import BadInput
from queuequake.history.store_settings import SettingChange
from queuequake.scenario.model import Settings
from queuequake.stores.config_files import (
    MACHINE_REASON,
    MEMORY_REASON,
    SECRET_REASON,
    ConfigReader,
    Directive,
)
from queuequake.stores.redis.launch_config import RESERVED_SETTINGS, build_arguments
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
    LOCATION_REASON: "dbfilename appendfilename appenddirname socket_mark_id",
    PROCESS_REASON: "loglevel log_*",
    ACCESS_REASON: "acl* enable_*",
    "modules are not loaded from a file": "loadmodule *.* search_* bf_* cf_* ts_*",
    MACHINE_REASON: "io_threads* *cpulist oom_score_adj* locale_collate",
}
_REPLICA_COUNT_SETTINGS = ("min-replicas-to-write", "min-slaves-to-write")
# Each line of these adds to the earlier ones. Of any other, the last line wins.
_CUMULATIVE_SETTINGS = ("save", "client-output-buffer-limit")
_FILLED_MEMORY_MEGABYTES = 64
_MEMORY_SIZE = re.compile(r"([0-9]{1,20})(b|[kmg]b?)?", re.IGNORECASE)
_NAME = re.compile(rb"[a-z][a-z0-9_.-]*", re.IGNORECASE)
# A quote may open anywhere in a token, and must close at its end.
_TOKEN = re.compile(
    rb"""\s*+(?P<bare>[^ \t\r"']*+)"""
    rb"""(?:(?:"(?P<double>(?:\\.|[^"])*+)"|'(?P<single>(?:\\'|[^'])*+)')(?!\S)|(?!["']))"""
)
_ESCAPE = re.compile(rb"\\(?:x([0-9a-fA-F]{2})|(.))")
_ESCAPED_BYTES = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"b": b"\b", b"a": b"\a"}


class RedisConfigReader(ConfigReader):
    def parse_line(self, line: bytes) -> list[bytes]:
        line, position, tokens = line.strip(), 0, list[bytes]()
        if not line or line.startswith(b"#"):
            return []
        while position < len(line):
            if not (match := _TOKEN.match(line, position)):
                raise ValueError("unbalanced quotes, or no space after a closing quote")
            quoted = _ESCAPE.sub(_decode_escape, match["double"] or b"")
            tokens.append(match["bare"] + quoted + (match["single"] or b"").replace(b"\\'", b"'"))
            position = match.end()
        if len(tokens) < 2 or not _NAME.fullmatch(tokens[0]):
            raise ValueError("not a directive; write a name and then its arguments, separated by spaces")
        return tokens

    def list_included_paths(self, directive: Directive) -> list[Path] | None:
        if directive.name != "include":
            return None
        if len(directive.arguments) != 1:
            raise BadInput(f"{directive.location}: include takes one path")
        # Redis resolves it against its working directory, for which the outermost file's directory stands.
        directory, pattern = self.open_paths[0].parent, directive.arguments[0]
        if set("*?[").isdisjoint(pattern):
            return [directory / pattern]
        names = glob.glob(pattern, root_dir=directory)  # noqa: PTH207 (Path.glob matches hidden files)
        return [directory / name for name in sorted(names, key=os.fsencode)]


def _decode_escape(match: re.Match[bytes]) -> bytes:
    return bytes.fromhex(match[1].decode()) if match[1] else _ESCAPED_BYTES.get(match[2], match[2])


def load_included_settings(spec: StoreSpec) -> tuple[Settings, list[SettingChange]]:
    """Return the settings of the files under `include`, and what was changed in them. Raises BadInput."""
    reader = RedisConfigReader(spec.directory)
    directives: dict[str, list[Directive]] = {}
    for directive in reader.read_directives("redis", spec.settings):
        # Reinserted, so that the last line also wins between a name and its alias.
        earlier = directives.pop(directive.name, [])
        directives[directive.name] = earlier if directive.name in _CUMULATIVE_SETTINGS else []
        directives[directive.name].append(directive)
    settings: Settings = {}
    changes = reader.changes
    for name, group in directives.items():
        last = group[-1]
        if reason := _find_omission_reason(last, spec):
            changes.append(last.build_change(reason))
        # The limit allocates nothing unless a fault fills it, and a lower one could evict jobs.
        elif name == "maxmemory" and spec.fills_memory and _is_too_large_to_fill(last.arguments[0]):
            settings[name] = limit = f"{_FILLED_MEMORY_MEGABYTES}mb"
            changes.append(last.build_change(MEMORY_REASON, limit))
        else:
            settings[name] = [_format_value(directive) for directive in group]
    return settings, changes


def _find_omission_reason(directive: Directive, spec: StoreSpec) -> str | None:
    if directive.name in _REPLICA_COUNT_SETTINGS and not spec.topology:
        return REPLICATION_REASON
    reason = find_reserved_reason(directive.name, RESERVED_SETTINGS, _OMITTED_SETTINGS)
    return reason or (SECRET_REASON if directive.has_secret else None)


def _is_too_large_to_fill(size: str) -> bool:
    if not (match := _MEMORY_SIZE.fullmatch(size)):
        return False
    unit = (match[2] or "b").lower()
    byte_count: int = int(match[1]) * (1024 if unit.endswith("b") else 1000) ** "bkmg".index(unit[0])
    return byte_count > _FILLED_MEMORY_MEGABYTES << 20


def _format_value(directive: Directive) -> str:
    directive.check_encoding()
    value = shlex.join(directive.arguments)
    try:
        build_arguments("redis", {directive.name: value})
    except BadInput:
        raise BadInput(
            f"{directive.location}: an argument of {directive.name} has a control character or starts with --"
        ) from None
    return value
