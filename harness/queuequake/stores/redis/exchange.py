"""A Redis command, or a transaction of them: its text, its shape and the class of its reply."""

import re
lazy import hashlib

from queuequake.stores.redis.frames import STATUS, Frame
from queuequake.stores.shapes import join_shapes, mask_variable_parts
from queuequake.stores.wire import Exchange, ReplyKind

_SCRIPTS = frozenset(("EVAL", "EVAL_RO", "EVALSHA", "EVALSHA_RO", "FCALL", "FCALL_RO"))
_STREAM_READS = frozenset(("XREAD", "XREADGROUP"))
_MULTI_KEY_POPS = frozenset(("BLPOP", "BRPOP", "BZPOPMIN", "BZPOPMAX"))
# The number of arguments in a command's shape. The default is 1.
_SHAPE_ARGUMENT_COUNTS = {
    **dict.fromkeys(("AUTH", "HELLO", "PING", "ECHO"), 0),
    **dict.fromkeys(("LMOVE", "BLMOVE", "RPOPLPUSH", "BRPOPLPUSH", "SMOVE", "RENAME", "XGROUP", "XINFO"), 2),
    **dict.fromkeys(("HSET", "HSETNX", "HMSET", "HGET", "HDEL", "HINCRBY", "HINCRBYFLOAT"), 2),
}
# The index of the first key, for commands that begin with a count or a timeout.
_FIRST_KEY_INDEX = {"LMPOP": 1, "ZMPOP": 1, "BLMPOP": 2, "BZMPOP": 2}
# The index of the timeout in seconds, for commands that block.
_TIMEOUT_INDEXES = {
    **dict.fromkeys(("BLPOP", "BRPOP", "BRPOPLPUSH", "BLMOVE", "BZPOPMIN", "BZPOPMAX"), -1),
    **dict.fromkeys(("BLMPOP", "BZMPOP"), 1),
}
_NAME = re.compile(r"[\w:.@{}|/>$*=#-]{1,200}", re.ASCII)
_VERB = re.compile(r"[a-z_:-]{0,23}[a-z]")


class RedisExchange(Exchange):
    __slots__ = ("_text", "commands")

    def __init__(self, commands: list[list[bytes]]) -> None:
        self.commands = commands
        self.reply = None
        self._text: str | None = None

    @property
    def text(self) -> str:
        if self._text is None:
            self._text = b"; ".join(map(b" ".join, self.commands)).decode(errors="replace")
        return self._text

    @property
    def shape(self) -> str:
        return join_shapes(map(_build_shape, self.commands))

    @property
    def blocking_timeout(self) -> float | None:
        command = self.commands[-1]
        name = _get_command_name(command)
        try:
            if name in _TIMEOUT_INDEXES:
                seconds = float(command[_TIMEOUT_INDEXES[name]])
            elif name in _STREAM_READS:
                seconds = int(command[[word.upper() for word in command].index(b"BLOCK") + 1]) / 1000
            else:
                return 0 if name in ("WAIT", "WAITAOF") else None
        except ValueError, IndexError:
            return None
        return seconds if 0 < seconds < 1e9 else None

    @property
    def subscribes_to_keyspace(self) -> bool:
        command = self.commands[-1]
        return _get_command_name(command).endswith("SUBSCRIBE") and any(
            word.startswith(b"__key") for word in command
        )

    def classify_reply(self, reply: Frame) -> ReplyKind:
        if reply.is_error:
            return "error"
        if not reply.values:
            return "empty"
        if reply.is_aggregate:
            return "empty" if self._is_empty_result(reply.values) else "value"
        return "ok" if reply.kind == STATUS else "value"

    def _is_empty_result(self, values: list[bytes]) -> bool:
        """Return whether `values` has only the elements that a reply without results also has."""
        command = self.commands[-1]
        name = _get_command_name(command)
        if name in _STREAM_READS:
            return all(value in command for value in values)  # the names of the streams
        # A finished cursor. Scripts also return zeros for the fields of a missing job.
        empty_values = (b"0-0", b"0") if name in _SCRIPTS or name.endswith("SCAN") else (b"0-0",)
        return all(value in empty_values for value in values)


def _get_command_name(command: list[bytes]) -> str:
    return command[0].upper().decode(errors="replace")


def _build_shape(command: list[bytes]) -> str:
    name = _get_command_name(command)
    arguments = [argument.decode(errors="replace") for argument in command[1:]]
    if name in _SCRIPTS and len(arguments) > 1:
        return _build_script_shape(name, command[1], arguments[1:])
    tokens = [argument.upper() for argument in arguments]
    if name in _STREAM_READS and "STREAMS" in tokens:
        # The last id tells a read of new entries from a read of one's own pending ones.
        streams = arguments[tokens.index("STREAMS") + 1 :]
        shape_arguments = streams[:1] + streams[1:][-1:]
    elif name in _MULTI_KEY_POPS:
        # Clients rotate or shuffle the keys between polls, so that no queue starves.
        shape_arguments = sorted(arguments[:-1])[:1]
    else:
        shape_arguments = arguments[_FIRST_KEY_INDEX.get(name, 0) :][: _SHAPE_ARGUMENT_COUNTS.get(name, 1)]
    return " ".join([_mask_argument(name), *map(_mask_argument, shape_arguments)])


def _build_script_shape(name: str, script: bytes, arguments: list[str]) -> str:
    if name.startswith("FCALL"):
        tokens = [name, _mask_argument(script.decode(errors="replace"))]
    else:
        # Clients send a script whole at first and by its digest later, and both are the same step.
        digest = script.decode(errors="replace").lower()
        if "SHA" not in name:
            digest = hashlib.sha1(script, usedforsecurity=False).hexdigest()
        tokens = ["EVALSHA", digest[:8]]
    count, *rest = arguments
    key_count = int(count) if re.fullmatch(r"[0-9]{1,6}", count) else 0
    tokens += map(_mask_argument, rest[:key_count][:1])
    # Some libraries have one script for everything, and pass it a verb.
    tokens += [
        token
        for token in rest[key_count:][:1]
        if _VERB.fullmatch(token) and mask_variable_parts(token) == token
    ]
    return " ".join(tokens)


def _mask_argument(argument: str) -> str:
    return mask_variable_parts(argument) if _NAME.fullmatch(argument) else "*"
