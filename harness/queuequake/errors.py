"""The two ways in which a run ends without a verdict."""

from collections.abc import Iterable
lazy import difflib


class BadInput(Exception):
    """The user's mistake: exit status 2. The message names the cause and, if it can, the fix."""


class Unavailable(Exception):
    """This machine, runtime or app cannot do what was asked: the case is inconclusive, for this reason."""


def unknown(kind: str, word: str, valid: Iterable[str]) -> str:
    """Return the error message for `word`, an unknown `kind`, with the closest match in `valid`."""
    valid_names = sorted(set(valid))
    if not valid_names:
        return f"unknown {kind} {word!r}; there are none here"
    nearest = difflib.get_close_matches(word.lower(), valid_names, n=1, cutoff=0)[0]
    choices = f" (valid: {', '.join(valid_names)})" if 1 < len(valid_names) <= 25 else ""
    return f"unknown {kind} {word!r}; did you mean {nearest!r}?{choices}"
