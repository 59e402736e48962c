"""Making a user's or an app's text safe to show."""

import re

# Controls, line separators, marks that reorder text, and what XML forbids.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def escape_control_characters(text: str) -> str:
    """Spell out each character that could act on a terminal or a parser. Newlines and tabs stay."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def escape_to_single_line(text: str) -> str:
    """As `escape_control_characters`, for text that must not pose as a further line."""
    return escape_control_characters(text).strip("\n").replace("\n", r"\n").replace("\t", " ")
