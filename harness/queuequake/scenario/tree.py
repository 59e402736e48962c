"""YAML as a tree of nodes, each with its file and line.

Every scalar stays text until a type asks for something else, so `appendfsync: no` is the string "no".
"""

import re
from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any
lazy import json

lazy import yaml

from queuequake import limits
from queuequake.errors import BadInput

# Syntax errors that are hard to see, and that the parser's own message does not explain.
_SYNTAX_HINTS = {
    rb"^ *\t": "a tab indents this line, and YAML allows only spaces there",
    rb"\xc2\xa0": "this line has a no-break space, as text copied from a web page may",
    rb"^```": "this line is a Markdown fence; remove it",
}
_JSON_LITERAL = re.compile(r"true|false|-?(0|[1-9][0-9]*)(\.[0-9]+)?(e[-+]?[0-9]+)?")


class ScalarNode(str):
    location: str
    is_null = False  # the value is empty, or `null`
    json_literal: str | None = None  # if it is a number or a boolean, and was not quoted


class SequenceNode(list["YamlNode"]):
    location: str


class MappingNode(dict[ScalarNode, "YamlNode"]):
    location: str

    def find_key(self, name: str) -> ScalarNode | None:
        """Return the key that equals `name`, ignoring case."""
        return next((key for key in self if key.lower() == name.lower()), None)

    def find_value(self, name: str) -> YamlNode | None:
        return None if (key := self.find_key(name)) is None else self[key]


type YamlNode = ScalarNode | SequenceNode | MappingNode


def set_location[NodeType: (ScalarNode, SequenceNode, MappingNode)](
    node: NodeType, location: str
) -> NodeType:
    node.location = location
    return node


def is_null(node: YamlNode | None) -> bool:
    return node is None or (isinstance(node, ScalarNode) and node.is_null)


def check_depth(depth: int, location: str) -> None:
    if depth > limits.NESTING:
        raise BadInput(f"{location}: nested deeper than the limit of {limits.NESTING}")


def check_text(text: str, location: str) -> str:
    """Return `text`. Raises BadInput if it cannot be passed to a command or stored in a history."""
    if "\0" in text:
        raise BadInput(f"{location}: text cannot hold a NUL character")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise BadInput(f"{location}: {text!r} is not UTF-8; rename it, or type it again") from None
    return text


def read_yaml_file(path: Path, name: str) -> YamlNode:
    """Parse the file at `path`. Error messages call it `name`."""
    try:
        with path.open("rb") as file:
            data = file.read(limits.FILE_BYTES + 1)
    except OSError as error:
        raise BadInput(f"{name}: {error.strerror}") from None
    if len(data) > limits.FILE_BYTES:
        raise BadInput(f"{name}: the file is over the limit of {limits.FILE_BYTES >> 20} MiB")
    return parse_yaml(data, name)


def parse_yaml(data: bytes, name: str, *, with_line_numbers: bool = True) -> YamlNode:
    try:
        documents = _TreeBuilder(
            yaml.parse(data, yaml.CSafeLoader), name, with_line_numbers
        ).build_documents()
    except yaml.MarkedYAMLError as error:
        line, cause = error.problem_mark.line if error.problem_mark else 0, error.problem
        # The parser may report the line after the one with the error.
        for number, text in list(enumerate(data.splitlines()))[max(0, line - 1) : line + 1]:
            for pattern, hint in _SYNTAX_HINTS.items():
                if re.search(pattern, text):
                    line, cause = number, hint
        raise BadInput(f"{name}:{line + 1}: not valid YAML: {cause}") from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise BadInput(f"{name}:{line}: not UTF-8 text ({error.reason}); save the file as UTF-8") from None
    documents = [document for document in documents if not is_null(document)]
    if len(documents) > 1:
        raise BadInput(f"{documents[1].location}: a second document; a file holds one scenario")
    return documents[0] if documents else from_python(None, name)


class _TreeBuilder:
    """Builds from events, because PyYAML's own composer has no limits and overflows the C stack."""

    def __init__(self, events: Iterator[Any], name: str, with_line_numbers: bool) -> None:
        self._events = events
        self._name = name
        self._with_line_numbers = with_line_numbers
        self._anchors: dict[str, tuple[YamlNode, int]] = {}
        self._value_count = 0

    def build_documents(self) -> list[YamlNode]:
        starts = (event for event in self._events if isinstance(event, yaml.DocumentStartEvent))
        return [self._build_node(next(self._events), 0) for _ in starts]

    def _build_node(self, event: Any, depth: int) -> YamlNode:
        location = f"{self._name}:{event.start_mark.line + 1}" if self._with_line_numbers else self._name
        check_depth(depth, location)
        initial_count = self._value_count
        node: YamlNode
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise BadInput(f"{location}: no anchor &{event.anchor} ends before this alias")
            node, size = self._anchors[event.anchor]
            self._count_values(size, location)
            check_depth(depth + _compute_height(node), location)
            return node
        self._count_values(1, location)
        if isinstance(event, yaml.ScalarEvent):
            null = not event.style and event.value.lower() in ("", "~", "null")
            node = from_python(None if null else event.value, location)
            if isinstance(node, ScalarNode) and not event.style and _JSON_LITERAL.fullmatch(node.lower()):
                node.json_literal = node.lower()
        elif isinstance(event, yaml.SequenceStartEvent):
            node = set_location(SequenceNode(self._build_children(depth)), location)
        else:
            node = set_location(self._build_mapping(list(self._build_children(depth))), location)
        if event.anchor:
            self._anchors[event.anchor] = (node, self._value_count - initial_count)
        return node

    def _build_children(self, depth: int) -> Iterator[YamlNode]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield self._build_node(event, depth + 1)

    def _build_mapping(self, nodes: list[YamlNode]) -> MappingNode:
        explicit, sources = MappingNode(), list[MappingNode]()
        for key, value in zip(nodes[::2], nodes[1::2], strict=True):
            if not isinstance(key, ScalarNode):
                raise BadInput(f"{key.location}: a key must be a scalar")
            if key in explicit:
                first = next(earlier for earlier in explicit if earlier == key)
                raise BadInput(
                    f"{key.location}: the key {str(key)!r} is given twice, first at {first.location}"
                )
            if key != "<<":
                explicit[key] = value
                continue
            for source in value if isinstance(value, SequenceNode) else [value]:
                if not isinstance(source, MappingNode):
                    raise BadInput(f"{key.location}: `<<` takes a mapping, or a list of them")
                sources.append(source)
        # The first source that has a key gives its value.
        inherited = {key: value for source in reversed(sources) for key, value in source.items()}
        return MappingNode({key: value for key, value in inherited.items() if key not in explicit} | explicit)

    def _count_values(self, value_count: int, location: str) -> None:
        self._value_count += value_count
        if self._value_count > limits.VALUES:
            raise BadInput(f"{location}: over the limit of {limits.VALUES:,} values, with aliases expanded")


def _compute_height(node: YamlNode) -> int:
    if isinstance(node, ScalarNode):
        return 0
    return max(
        (1 + _compute_height(child) for child in (node.values() if isinstance(node, MappingNode) else node)),
        default=0,
    )


def from_python(value: object, location: str, depth: int = 0) -> YamlNode:
    """Return the tree that parsing `value` from a YAML file would give."""
    check_depth(depth, location)
    match value:
        case Mapping():
            keys = (set_location(ScalarNode(check_text(str(key), location)), location) for key in value)
            nodes = (from_python(item, location, depth + 1) for item in value.values())
            return set_location(MappingNode(zip(keys, nodes, strict=True)), location)
        case list() | tuple():
            return set_location(
                SequenceNode(from_python(item, location, depth + 1) for item in value), location
            )
        case None:
            null_node = set_location(ScalarNode(), location)
            null_node.is_null = True
            return null_node
        case bool() | int() | float():
            text = ("yes" if value else "no") if isinstance(value, bool) else str(value)
            literal_node = set_location(ScalarNode(text), location)
            literal_node.json_literal = (
                str(value).lower() if _JSON_LITERAL.fullmatch(str(value).lower()) else None
            )
            return literal_node
        case str() | PathLike():
            return set_location(ScalarNode(check_text(str(value), location)), location)
    raise BadInput(f"{location}: a scenario cannot hold a {type(value).__name__}")


def to_python(node: YamlNode) -> Any:
    if isinstance(node, MappingNode):
        return {str(key): to_python(value) for key, value in node.items()}
    if isinstance(node, SequenceNode):
        return [to_python(item) for item in node]
    return None if node.is_null else str(node)


def to_json(node: YamlNode) -> str:
    """Numbers and booleans keep their type, unless they are quoted."""
    if isinstance(node, MappingNode):
        return "{" + ", ".join(f"{json.dumps(key)}: {to_json(value)}" for key, value in node.items()) + "}"
    if isinstance(node, SequenceNode):
        return f"[{', '.join(map(to_json, node))}]"
    return "null" if node.is_null else node.json_literal or json.dumps(node)
