"""Searching a store's raw data for the keys and ids of jobs."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator

_MAX_LOCATIONS = 5  # for each name
_MIN_SUBSTRING_LENGTH = 8  # a shorter name must be a whole token
_TOKEN_BYTE = rb"[\w.-]"
_SEPARATORS_TO_SPACES = bytes(byte if re.match(_TOKEN_BYTE, bytes([byte])) else 32 for byte in range(256))


class KeySearch:
    """Collects the locations at which names occur.

    A long name can be part of a token, but not of a longer number: `a1b2c3d4-1` does not occur in
    `a1b2c3d4-10`. A short name must be a whole token: `7` occurs in `order:7`, but not in `a7` or `1.7`.
    """

    def __init__(self, names: Collection[str]) -> None:
        self.locations: dict[str, list[str]] = {}
        # A name is removed when it has _MAX_LOCATIONS locations.
        self._patterns = {name: _compile_pattern(name.encode()) for name in names if name}
        # Two filters select the names whose patterns must run: tokens for short names, prefixes for long.
        self._tokens: dict[str, set[bytes]] = {}
        groups = defaultdict[str, list[str]](list)
        for name in self._patterns:
            if len(name.encode()) < _MIN_SUBSTRING_LENGTH:
                self._tokens[name] = _split_tokens(name.encode())
            else:
                groups[name[:4]].append(name)
        self._names_by_prefix = {_get_common_prefix(group).encode(): group for group in groups.values()}

    def has_match(self, data: bytes) -> bool:
        """Return whether `data` contains a name that needs more locations."""
        return any(self._find_names(data))

    def scan_data(self, location: str, data: bytes) -> None:
        """Record `location` for each name that occurs in `data`."""
        for name in list(self._find_names(data)):
            locations = self.locations.setdefault(name, [])
            if location not in locations:
                locations.append(location)
            if len(locations) == _MAX_LOCATIONS:
                del self._patterns[name]
                self._tokens.pop(name, None)

    def _find_names(self, data: bytes) -> Iterator[str]:
        candidates = [
            name for prefix, names in self._names_by_prefix.items() if prefix in data for name in names
        ]
        if self._tokens:
            tokens = _split_tokens(data)
            candidates += (name for name, required in self._tokens.items() if required <= tokens)
        return (name for name in candidates if name in self._patterns and self._patterns[name].search(data))


def _get_common_prefix(names: list[str]) -> str:
    first, last = min(names), max(names)
    return next(first[:end] for end in range(len(first), -1, -1) if last.startswith(first[:end]))


def _split_tokens(data: bytes) -> set[bytes]:
    return set(data.translate(_SEPARATORS_TO_SPACES).split())


def _compile_pattern(name: bytes) -> re.Pattern[bytes]:
    # The literal precedes the lookbehind, because `re` scans much faster for a literal prefix.
    literal = re.escape(name)
    if len(name) < _MIN_SUBSTRING_LENGTH:
        return re.compile(rb"%b(?<!%b%b)(?!%b)" % (literal, _TOKEN_BYTE, literal, _TOKEN_BYTE))
    # PostgreSQL prints a non-printable byte of a bytea as an octal escape, which is no part of a number.
    start = rb"(?:(?<!\d%b)|(?<=\\[0-7]{3}%b))" % (literal, literal) if name[:1].isdigit() else b""
    return re.compile(literal + start + (rb"(?!\d)" if name[-1:].isdigit() else b""))
