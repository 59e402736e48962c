"""Markdown in which any text stays text."""

import re
from collections.abc import Iterable

from queuequake.report.messages import StyledText
from queuequake.report.text import escape_control_characters, escape_to_single_line
from queuequake.report.views.table import Table

# Inline markup, with `_` only at the edge of a word; and what GitHub would turn into a link.
_INLINE = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_OPENS_A_BLOCK = re.compile(r"^(?:(?=[-+=])|\d+(?=[.)](?: |$)))")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def escape_markdown(text: str) -> str:
    escaped = _INLINE.sub(r"\\\g<0>", escape_to_single_line(text).strip()).translate(_ENTITIES)
    escaped = _OPENS_A_BLOCK.sub(r"\g<0>\\", escaped)
    # An invisible word joiner keeps a name from notifying a GitHub user.
    return escaped.replace("@", "@&#8288;")


def render_styled_text(styled: StyledText) -> str:
    text = escape_markdown(styled.text)
    mark = {"harm": "**", "unknown": "*"}.get(styled.severity, "") if text else ""
    return f"{mark}{text}{mark}" + (f" ({escape_markdown(styled.annotation)})" if styled.annotation else "")


def render_code_block(text: str, language: str = "text") -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{escape_control_characters(text).rstrip()}\n{fence}"


def render_list(notes: Iterable[str]) -> str:
    return "\n".join(f"- {escape_markdown(note)}" for note in notes)


def render_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def render_table(table: Table) -> str:
    """Its rows and notes, without its title."""
    lines = [
        render_row(map(escape_markdown, table.columns)),
        render_row("--:" if column in table.numeric_columns else "---" for column in table.columns),
        *(render_row(map(render_styled_text, each.cells)) for each in table.rows),
    ]
    return join_blocks("\n".join(lines) if table.rows else "", render_list(table.notes))


def join_blocks(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
