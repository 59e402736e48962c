"""SQL statements that PostgreSQL answers together: their text and their shape."""

import re
import struct
from collections.abc import Iterator
from functools import lru_cache

from queuequake.stores.shapes import join_shapes, mask_variable_parts
from queuequake.stores.wire import Exchange

# The SQL, and the Bind message from its parameter formats on, which is empty for a simple query.
type Statement = tuple[bytes, bytes]

# Each alternative also matches when its end is missing, which keeps the search linear.
_QUOTED = re.compile(
    r"(?P<comment>--[^\n]*|/\*.*?(?:\*/|\Z))"
    r"|\b[eE]'(?:[^'\\]|\\.|'')*+'?"
    r"|'(?P<literal>(?:[^']|'')*+)'?"
    r"|(?P<name>\"[^\"]*\")",
    re.DOTALL,
)
_WORD = re.compile(r"[a-z_]{1,24}")
_VALUE = re.compile(r"\$[0-9]+|(?<![\w.])-?[0-9][0-9.]*(?:e[-+]?[0-9]+)?\b")
_LIST = re.compile(r"\?(?: ?, ?\?)+")
_ROWS = re.compile(r"\(\?\)(?: ?, ?\(\?\))+")


class PostgresExchange(Exchange):
    __slots__ = ("_text", "statements")

    def __init__(self, statements: list[Statement]) -> None:
        self.statements = statements
        self.reply = None
        self._text: str | None = None

    @property
    def text(self) -> str:
        if self._text is None:
            self._text = "; ".join(map(_format_statement, self.statements))
        return self._text

    @property
    def shape(self) -> str:
        return join_shapes(_build_shape(sql) for sql, _ in self.statements)


def _format_statement(statement: Statement) -> str:
    sql, bind = statement
    # On one line, so that a match need not know how the SQL was laid out.
    text = b" ".join(sql.split()).decode(errors="replace")
    parameters = ", ".join(_parse_parameters(bind))
    return f"{text} [{parameters}]" if parameters else text


def _parse_parameters(bind: bytes) -> Iterator[str]:
    try:
        (count,) = struct.unpack_from("!H", bind)
        *formats, count = struct.unpack_from(f"!{count + 1}H", bind, 2)
        position = 4 + 2 * len(formats)
        for index in range(count):
            (length,) = struct.unpack_from("!i", bind, position)
            value = bind[position + 4 : position + 4 + max(length, 0)]
            position += 4 + len(value)
            # No format means text, and a single one goes for every parameter.
            binary = bool(formats) and formats[index % len(formats)] == 1
            yield "NULL" if length < 0 else _format_parameter(value, binary=binary)
    except struct.error:
        return  # a simple query has none, and a long Bind is truncated


def _format_parameter(value: bytes, *, binary: bool) -> str:
    text = value.decode(errors="replace")
    # Only the server knows a binary value's type. Non-text of 2, 4 or 8 bytes is shown as an integer.
    if binary and len(value) in (2, 4, 8) and not (value.isascii() and text.isprintable()):
        return str(int.from_bytes(value, signed=True))
    return text


@lru_cache(maxsize=256)
def _build_shape(sql: bytes) -> str:
    text = " ".join(_QUOTED.sub(_mask_quoted, sql.decode(errors="replace")).split())
    text = _ROWS.sub("(?)", _LIST.sub("?", _VALUE.sub("?", text)))
    return mask_variable_parts(text).strip("; ") or "(an empty query)"


def _mask_quoted(match: re.Match[str]) -> str:
    if match["comment"]:
        return " "
    # A plain word is a state, such as 'done', and tells one update from another.
    if match["name"] or _WORD.fullmatch(match["literal"] or ""):
        return match[0]
    return "?"
