"""Named SQL statements and Lua scripts, loaded from the files next to a queue's modules."""

import re
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

_NAME_PATTERN = re.compile(r"^-- name: (\w+)\n", re.MULTILINE)
_COMMENT_PATTERN = re.compile(r"^\s*--.*\n", re.MULTILINE)


class Queries:
    """The queries in `a/b.sql` and `a/b.lua` for a module `a.b`. A class adds the modules of its MRO.

    A later query replaces an earlier one with the same name.
    """

    def __init__(self, *sources: str | type) -> None:
        modules = dict.fromkeys(module for source in sources for module in _list_modules(source))
        stems = [_get_path_stem(module) for module in modules if "." in module]
        _, statements = _parse_query_files(stem.with_suffix(".sql") for stem in stems)
        helpers, scripts = _parse_query_files(stem.with_suffix(".lua") for stem in stems)
        # The label lets a `wire` trigger name a step. A script gets it as its first argument.
        self.sql = {
            name: f"{text.removesuffix(';')} /* {format_query_label(name)} */"
            for name, text in statements.items()
        }
        self.lua = {name: f"{helpers}\n{text}" for name, text in scripts.items()}


def format_query_label(name: str) -> str:
    return f"step:{name}"


def _list_modules(source: str | type) -> list[str]:
    return [source] if isinstance(source, str) else [base.__module__ for base in reversed(source.__mro__)]


def _get_path_stem(module: str) -> Path:
    package, _, name = module.rpartition(".")
    return Path(import_module(package).__path__[0], name)


def _parse_query_files(paths: Iterable[Path]) -> tuple[str, dict[str, str]]:
    """Return the files' preambles (the text before the first `-- name:`) and their named queries."""
    preambles = []
    queries: dict[str, str] = {}
    for path in filter(Path.exists, paths):
        # Strip comments, since their text could match `wire` triggers.
        preamble, *sections = (
            _COMMENT_PATTERN.sub("", piece).strip() for piece in _NAME_PATTERN.split(path.read_text())
        )
        preambles.append(preamble)
        queries |= dict(zip(sections[::2], sections[1::2], strict=True))
    return "\n".join(preambles), queries
