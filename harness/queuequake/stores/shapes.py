"""Shapes: names of exchanges that omit the parts that vary between jobs and trials."""

import platform
import re
import zlib
from collections.abc import Iterable
from itertools import groupby

_MAX_SHAPE_LENGTH = 72
_VARIABLE_PART = re.compile(
    r"""(?<![A-Za-z0-9])(?:
        [0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}  # a UUID
      | [a-z][a-z0-9]{6}-c?[0-9]+                             # a job's key, or a canary's
      | [A-Za-z]*[0-9][A-Za-z0-9]*                            # a word with a digit in it
      | [a-f]{8,}                                             # hex that happens to have none
      | (?=[A-Za-z]{10})(?=[A-Z]*[a-z])(?:[a-z]*[A-Z]){4}[A-Za-z]*  # likewise base 62
      | (?<=@)[A-Za-z0-9.-]+                                  # a host
    )(?![A-Za-z0-9])""",
    re.VERBOSE,
)
# Libraries put the hostname in their keys, and a shape must be the same on every machine.
_LOCAL_HOSTNAME = re.compile(rf"(?<=[-:.]){re.escape(platform.node())}(?=[-:.]|$)")
_ADJACENT_MASKS = re.compile(r"\*(?:[-_.:]\*)+")


def mask_variable_parts(text: str) -> str:
    """Replace each number, id and hostname with `*`."""
    return _ADJACENT_MASKS.sub("*", _VARIABLE_PART.sub("*", _LOCAL_HOSTNAME.sub("*", text)))


def join_shapes(parts: Iterable[str]) -> str:
    """One name for the parts of an exchange. Repeats count once, since a batch may have any size."""
    name = "; ".join(part for part, _ in groupby(parts))
    if len(name) <= _MAX_SHAPE_LENGTH:
        return name
    # The checksum distinguishes long requests with a common prefix.
    return f"{name[: _MAX_SHAPE_LENGTH - 12].rstrip()}...[{zlib.crc32(name.encode()) & 0xFFFFFF:06x}]"
