"""The secrets in a scenario's text, and their replacement by references that keep the scenario runnable."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from string import Template
from typing import Any

from queuequake.platform.secret_sources import find_embedded_secrets, is_secret_variable
from queuequake.platform.secrets import MASK, Span, get_secrets, replace_spans

# The lower-case keys that lead to a value, from the top of a scenario or of one of its cases.
type KeyPath = tuple[str, ...]

# Replacing a part of these would make the scenario invalid.
_VERBATIM_PATHS = (
    ("name",),
    ("remedies",),
    ("app", "cwd"),
    ("app", "enqueue"),
    ("app", "points"),
    ("redis", "include"),
    ("postgres", "include"),
)
_VERBATIM_SECTIONS = ("expect", "expect_some")
_REFERENCE = re.compile(r"\$\{\w+\}|\$[A-Z_][A-Z0-9_]*")
_SHELL_TOKEN = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|(["'])""", re.DOTALL)


@dataclass
class MaskedScenario:
    overridden_variables: Collection[str] = ()
    document: dict[str, Any] = field(default_factory=dict)
    variables: set[str] = field(default_factory=set)  # that the references name
    masked_keys: set[str] = field(default_factory=set)  # where no reference is possible

    def describe(self) -> list[str]:
        """What a user must do before running the scenario."""
        steps = [
            ("Secrets are read from these environment variables", self.variables),
            (f"Replace {MASK} with the secret under these keys", self.masked_keys),
        ]
        return [f"{step}: {', '.join(sorted(names))}" for step, names in steps if names]

    def mask_value(self, value: Any, path: KeyPath, key: str = "") -> Any:
        if isinstance(value, Mapping):
            return {
                name: self.mask_value(item, _extend_path(path, name), name) for name, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self.mask_value(item, path, key) for item in value]
        if not isinstance(value, str) or _is_verbatim(path):
            return value
        if _is_variable(path):
            return self._mask_variable(key, value)
        if _is_command(path):
            return self.mask_command(value)
        if spans := _find_private_spans(value):
            self.masked_keys.add(path[0])
        return replace_spans(value, spans)

    def mask_command(self, command: str) -> str:
        def format_reference(span: Span) -> str:
            reference = self._create_reference(command, span)
            formats = {"'": "'\"{}\"'", '"': "{}", "": '"{}"'}
            return formats[_get_open_quote(command[: span.start])].format(reference)

        return replace_spans(command, _find_private_spans(command), format_reference)

    def _mask_variable(self, name: str, value: str) -> str:
        spans = _find_private_spans(value)
        # A short secret is not found by a search, since only its variable's name marks it as one.
        if not spans and _is_typed_secret(name, value) and not get_secrets().is_public(value):
            return self._format_reference(name)
        return replace_spans(value, spans, lambda span: self._create_reference(value, span))

    def _create_reference(self, text: str, span: Span) -> str:
        is_exact = text[span.start : span.end].replace("'\"'\"'", "'") == span.secret.value
        return self._format_reference(span.secret.variable + ("" if is_exact else "_ENCODED"))

    def _format_reference(self, name: str) -> str:
        name = re.sub(r"\W", "_", name, flags=re.ASCII)
        if name in self.overridden_variables or name[0].isdigit():
            name = f"APP_{name}"
        self.variables.add(name)
        return f"${{{name}}}"


def add_scenario_secrets(document: Mapping[str, Any]) -> None:
    """Add the secrets that `document` contains to this process's, and declare its identifiers public."""
    secrets, strings = get_secrets(), list(_walk_strings(document, ()))
    for path, key, text in strings:
        if _is_variable(path):
            if _is_typed_secret(key, text):
                secrets.add_environment({key: text})
            if (expanded := Template(text).safe_substitute(os.environ)) != text:
                secrets.add_environment({key: expanded})
    for path, key, text in strings:
        secrets.add_embedded_secrets(key, text)
        secrets.add_public_words([key])
        if not (_is_variable(path) or _is_command(path) or any(find_embedded_secrets(key, text))):
            secrets.add_public_words([text, *re.findall(r"[\w-]+", text)])


def mask_scenario(document: Mapping[str, Any], overridden_variables: Collection[str] = ()) -> MaskedScenario:
    """Also adds the secrets of `document`. No reference will name one of `overridden_variables`."""
    add_scenario_secrets(document)
    masked = MaskedScenario(overridden_variables)
    masked.document = masked.mask_value(document, ())
    return masked


def mask_command(command: str) -> str:
    """Replace each secret in a shell command with a reference to its variable."""
    return MaskedScenario().mask_command(command)


def _walk_strings(value: Any, path: KeyPath, key: str = "") -> Iterator[tuple[KeyPath, str, str]]:
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _walk_strings(item, _extend_path(path, name), str(name))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _walk_strings(item, path, key)
    elif isinstance(value, str):
        yield path, key, value


def _extend_path(path: KeyPath, key: object) -> KeyPath:
    return () if path == ("cases",) else (*path, str(key).lower())


def _is_verbatim(path: KeyPath) -> bool:
    return path in _VERBATIM_PATHS or (bool(path) and path[0] in _VERBATIM_SECTIONS)


def _is_variable(path: KeyPath) -> bool:
    return path[:2] == ("app", "env")


def _is_command(path: KeyPath) -> bool:
    return path[:1] == ("app",) and not _is_variable(path) and not _is_verbatim(path)


def _is_typed_secret(name: str, value: str) -> bool:
    """Whether `value` is itself a secret, and does not take one from the environment."""
    is_reference = _REFERENCE.fullmatch(value) or os.environ.keys() & Template(value).get_identifiers()
    return is_secret_variable(name, value) and not is_reference


def _find_private_spans(text: str) -> list[Span]:
    # A password such as `postgres` stays as typed: it is no secret, and the scenario may need it.
    secrets = get_secrets()
    return [span for span in secrets.find_spans(text) if not secrets.is_public(span.secret.value)]


def _get_open_quote(command: str) -> str:
    """The quote character that is still open at the end of `command`, or an empty string."""
    return next((token[1] for token in _SHELL_TOKEN.finditer(command) if token[1]), "")
