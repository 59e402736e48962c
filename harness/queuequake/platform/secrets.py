"""Finding known secrets in text, and masking them.

A distinctive secret is masked wherever it occurs. One that is also ordinary text, such as the password
`postgres`, is masked only where it is used as a credential: masking it elsewhere would garble the text, and
reveal it to anyone who knows what the text should say.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from queuequake.platform.secret_sources import find_embedded_secrets, is_secret_variable

MASK = "***"
_MIN_LENGTH = 6
_MIN_NUMBER_LENGTH = 10
# A shorter secret could be part of a longer word, and is masked only between word boundaries.
_MIN_UNBOUNDED_LENGTH = 12
_MAX_ESCAPE_LENGTH = 16  # of one character: a surrogate pair in JSON inside JSON takes 14
CONTEXT_LENGTH = 256  # characters before a secret that can mark it as a credential
_WORDS = re.compile(r"([A-Za-z]+(?:[-_ ][A-Za-z]+)*)(?:-\d\d?)?")
_ACCOUNT_VARIABLE = re.compile(r"(USER|USERNAME|LOGNAME|DB|DATABASE|DB_NAME|PROJECT_NAME)$", re.I)
_ASSIGNMENT = r"""\\*["']?(?: ?(?:=>|[=:]) ?|%3D)\\*["']?"""
_CREDENTIAL_PREFIX = rf"(?:passw(?:or)?d|pwd|secret){_ASSIGNMENT}|--passw(?:or)?d +[\"']?"
_URL_PREFIX = re.compile(r"://[^/:@\s]*:\Z")
_SHORT_ESCAPES = {"\n": "n", "\r": "r", "\t": "t", "\b": "b", "\f": "f"}


@dataclass(frozen=True)
class Secret:
    value: str
    variable: str  # the environment variable that has this value, or that a scenario file should read

    @cached_property
    def anchor(self) -> str:
        """Its longest part that no encoding changes, for a quick search."""
        return max(re.split(r"[^A-Za-z0-9]", self.value), key=len)

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        """Matches the value as it is, URL-encoded, JSON-escaped or shell-quoted."""
        pattern = "".join(map(_get_character_pattern, self.value))
        if len(self.value) < _MIN_UNBOUNDED_LENGTH and _is_plain(self.value):
            start = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-Fa-f]{2})|(?<=\dm))"
            pattern = f"{start}{pattern}(?![A-Za-z0-9])"
        return re.compile(pattern)

    def is_credential_at(self, text: str, start: int, end: int) -> bool:
        before = text[max(0, start - CONTEXT_LENGTH) : start]
        if text.startswith("@", end) and _URL_PREFIX.search(before):
            return True
        prefix = rf"(?:{_CREDENTIAL_PREFIX}|\b{re.escape(self.variable)}{_ASSIGNMENT})\Z"
        return bool(re.search(prefix, before[-len(self.variable) - 20 :], re.I))


@dataclass(frozen=True)
class Span:
    start: int
    end: int
    secret: Secret


class SecretSet:
    def __init__(self) -> None:
        self._secrets: dict[str, Secret] = {}
        self._public_words: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._secrets)

    @property
    def max_match_length(self) -> int:
        """An upper bound on the length of an encoded secret with the text that marks it as a credential."""
        return max(map(len, self._secrets), default=0) * _MAX_ESCAPE_LENGTH + CONTEXT_LENGTH

    def add_environment(self, environment: Mapping[str, str]) -> None:
        # Whole values first, so that a secret which a URL also contains is known by its own variable.
        for name, value in environment.items():
            if is_secret_variable(name, value):
                self._add_secret(value, name)
            elif _ACCOUNT_VARIABLE.search(name):
                self.add_public_words([value])
        for name, value in environment.items():
            self.add_embedded_secrets(name, value)

    def add_embedded_secrets(self, name: str, text: str) -> None:
        for value in find_embedded_secrets(name, text):
            self._add_secret(value, self._get_unused_variable(f"{name}_SECRET", value))

    def add_public_words(self, words: Iterable[str]) -> None:
        """Declare `words` to be ordinary text. This has no effect on a secret that is not made of words."""
        self._public_words.update(word.lower() for word in words)

    def is_public(self, value: str) -> bool:
        """Whether `value` is a word that reports contain anyway."""
        words = _WORDS.fullmatch(value)
        return words is not None and (value.lower() in self._public_words or _is_harness_word(words[1]))

    def find_spans(self, text: str) -> list[Span]:
        """The secrets in `text`, in order. Overlapping ones are merged, and keep the first one's `secret`."""
        spans: list[Span] = []
        for span in sorted(self._find_matches(text), key=lambda span: (span.start, -span.end)):
            if spans and span.start < spans[-1].end:
                spans[-1] = Span(spans[-1].start, max(span.end, spans[-1].end), spans[-1].secret)
            else:
                spans.append(span)
        return spans

    def mask(self, text: str) -> str:
        return replace_spans(text, self.find_spans(text))

    def _find_matches(self, text: str) -> Iterator[Span]:
        for value, secret in self._secrets.items():
            if secret.anchor not in text:
                continue
            min_length = _MIN_NUMBER_LENGTH if re.fullmatch(r"[\d.]+[a-z]{0,2}", value) else _MIN_LENGTH
            is_ordinary = len(value) < min_length or self.is_public(value)
            for match in secret.pattern.finditer(text):
                if not is_ordinary or secret.is_credential_at(text, *match.span()):
                    yield Span(*match.span(), secret)

    def _add_secret(self, value: str, variable: str) -> None:
        # Each line too, since a log may put a prefix before each line of a private key.
        lines = [line.strip() for line in value.splitlines()]
        for text in filter(None, (value, *(line for line in lines if len(line) >= _MIN_LENGTH))):
            self._secrets.setdefault(text, Secret(text, variable if text == value else f"{variable}_LINE"))

    def _get_unused_variable(self, name: str, value: str) -> str:
        name = re.sub(r"\W", "_", name.upper(), flags=re.ASCII)
        used = {secret.variable for secret in self._secrets.values() if secret.value != value}
        candidates = (name, *(f"{name}_{number}" for number in range(2, len(used) + 2)))
        return next(candidate for candidate in candidates if candidate not in used)


def replace_spans(text: str, spans: Iterable[Span], replace: Callable[[Span], str] = lambda _: MASK) -> str:
    parts, position = [], 0
    for span in spans:
        parts += [text[position : span.start], replace(span)]
        position = span.end
    return "".join([*parts, text[position:]])


@cache
def get_secrets() -> SecretSet:
    """This process's secrets: those of its environment at the first call, and those added since."""
    secrets = SecretSet()
    secrets.add_environment(os.environ)
    return secrets


def mask_secrets(text: str) -> str:
    return get_secrets().mask(text)


def _is_plain(value: str) -> bool:
    return len(value) < _MIN_LENGTH or value.isdecimal() or bool(_WORDS.fullmatch(value))


def _get_character_pattern(character: str) -> str:
    if character.isascii() and character.isalnum():
        return character
    # surrogateescape gives back a byte of the environment that was not UTF-8.
    encoded = character.encode(errors="surrogateescape")
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    escapes = [
        "".join(f"%(?:25)?{byte:02x}" for byte in encoded),
        "".join(rf"\\{{1,2}}u{unit}" for unit in units),
        "".join(rf"\\{{1,2}}x{byte:02x}" for byte in encoded),
    ]
    forms = [f"(?i:{'|'.join(escapes)})"]
    if character in _SHORT_ESCAPES:
        forms.append(rf"\\{{1,2}}{_SHORT_ESCAPES[character]}")
    forms += {" ": [r"\+"], "'": ["'\"'\"'"]}.get(character, [])
    forms.append((r"\\{0,3}" if character in "\"'\\/" else "") + re.escape(character))
    return f"(?:{'|'.join(forms)})"


@cache
def _is_harness_word(word: str) -> bool:
    """Whether the harness's source has `word`, and with it every key, name and message that it can write."""
    expected = word.lower().encode()
    pattern = re.compile(rb"(?<![a-z])%b(?![a-z])" % re.escape(expected))
    sources = (path.read_bytes().lower() for path in Path(__file__).parents[1].rglob("*.py"))
    return any(expected in source and pattern.search(source) for source in sources)
