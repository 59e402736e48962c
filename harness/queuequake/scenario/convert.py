"""Conversion of YAML nodes to annotated types, with errors that give the file and line."""

import math
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, cast
lazy import difflib
lazy import json

from msgspec import inspect as types

from queuequake.errors import BadInput, unknown
from queuequake.scenario.model import SHORTHAND
from queuequake.scenario.tree import (
    MappingNode,
    ScalarNode,
    SequenceNode,
    YamlNode,
    from_python,
    is_null,
    set_location,
    to_json,
    to_python,
)

_BOOLEANS = dict.fromkeys(("yes", "true", "on"), True) | dict.fromkeys(("no", "false", "off"), False)
_get_type_info: Callable[[Any], types.Type] = cache(types.type_info)


def convert_node[T](node: YamlNode, target_type: type[T], name: str) -> T:
    """Convert `node` to `target_type`. `name` is the node's key, for error messages."""
    return cast(T, _convert_value(node, _get_type_info(target_type), name))


def convert_remaining_keys[T](node: YamlNode | None, target_type: type[T], name: str, *, outer: type) -> T:
    """Convert the keys of `node` that are not fields of the struct `outer`. They belong to a plugin."""
    outer_type = cast(types.StructType, _get_type_info(outer))
    outer_keys = [field.encode_name for field in outer_type.fields if not _has_marker(field, "rest")]
    pairs = node.items() if isinstance(node, MappingNode) else ()
    remaining = MappingNode({key: value for key, value in pairs if key.lower() not in outer_keys})
    location = node.location if node is not None else name
    return cast(
        T,
        _convert_struct(
            set_location(remaining, location),
            cast(types.StructType, _get_type_info(target_type)),
            name,
            outer_keys,
        ),
    )


def _convert_value(node: YamlNode, type_info: types.Type, name: str) -> Any:
    match type_info:
        case types.Metadata(extra={"parse": parse}):
            try:
                return parse(_convert_scalar(node, name))
            except ValueError as error:
                raise BadInput(f"{node.location}: {name}: {error}") from None
        case types.Metadata(extra={"json": _}):
            return _convert_json(node, name)
        case types.Metadata():
            return _convert_value(node, type_info.type, name)
        case types.UnionType():
            return _convert_union(node, type_info, name)
        case types.StructType():
            return _convert_struct(node, type_info, name)
        case types.DictType():
            return _convert_dict(node, type_info, name)
        case types.ListType() | types.VarTupleType():
            items = node if isinstance(node, SequenceNode) else [] if is_null(node) else [node]
            if type_info.max_length is not None and len(items) > type_info.max_length:
                raise BadInput(f"{node.location}: {name}: over the limit of {type_info.max_length} entries")
            values = [_convert_value(item, type_info.item_type, name) for item in items]
            return values if isinstance(type_info, types.ListType) else tuple(values)
        case types.IntType() | types.FloatType():
            return _convert_number(node, type_info, name)
        case types.BoolType():
            return _convert_choice(node, _BOOLEANS, name)
        case types.LiteralType():
            return _convert_choice(node, {str(value).lower(): value for value in type_info.values}, name)
        case types.StrType():
            return _convert_scalar(node, name)
        case types.AnyType():
            return to_python(node)
    raise TypeError(f"{name}: a scenario cannot hold a {type_info}")


def _convert_scalar(node: YamlNode, name: str) -> str:
    if not isinstance(node, ScalarNode):
        actual = "a list" if isinstance(node, SequenceNode) else "a mapping"
        raise BadInput(f"{node.location}: {name} takes one value, not {actual}; quote it if it is text")
    return str(node)


def _convert_json(node: YamlNode, name: str) -> str:
    """A scalar is JSON text already."""
    if not isinstance(node, ScalarNode):
        return to_json(node)
    try:
        json.loads(node, parse_int=str)
    except ValueError, RecursionError:
        raise BadInput(f"{node.location}: {name} takes a mapping, a list or JSON text") from None
    return str(node)


def _convert_choice(node: YamlNode, choices: dict[str, Any], name: str) -> Any:
    text = _convert_scalar(node, name).strip().lower()
    if text not in choices and text in _BOOLEANS:
        # From Python, False arrives as "no" where the choice may be spelt "off".
        text = next((choice for choice in choices if _BOOLEANS.get(choice) is _BOOLEANS[text]), text)
    if text not in choices:
        raise BadInput(f"{node.location}: {name}: {unknown('value', text, choices)}")
    return choices[text]


def _convert_number(node: YamlNode, type_info: types.IntType | types.FloatType, name: str) -> float:
    is_integer = isinstance(type_info, types.IntType)
    text = _convert_scalar(node, name)
    try:
        number = int(text) if is_integer else float(text)
        if not math.isfinite(number):
            raise ValueError
    except ValueError, OverflowError:
        expected = "an integer" if is_integer else "a number"
        raise BadInput(f"{node.location}: {name} takes {expected}, not {text[:40]!r}") from None
    if type_info.ge is not None and number < type_info.ge:
        raise BadInput(f"{node.location}: {name} must be at least {type_info.ge}")
    if type_info.gt is not None and number <= type_info.gt:
        raise BadInput(f"{node.location}: {name} must be above {type_info.gt}")
    if type_info.le is not None and number > type_info.le:
        raise BadInput(f"{node.location}: {name}: {number:,} is over the limit of {type_info.le:,}")
    return number


def _convert_union(node: YamlNode, type_info: types.UnionType, name: str) -> Any:
    members = [member for member in type_info.types if not isinstance(member, types.NoneType)]
    # A bare `redis:` names that server, as `redis: {}` does.
    if is_null(node) and type_info.includes_none and not isinstance(members[0], types.DictType):
        return None
    *others, last = members
    for member in others:
        try:
            return _convert_value(node, member, name)
        except BadInput:
            continue
    return _convert_value(node, last, name)


def _require_mapping(node: YamlNode, name: str) -> MappingNode:
    if is_null(node):
        return MappingNode()
    if not isinstance(node, MappingNode):
        raise BadInput(f"{node.location}: {name} takes a mapping, as in `key: value`")
    return node


def _convert_dict(node: YamlNode, type_info: types.DictType, name: str) -> dict[Any, Any]:
    values = {}
    if type_info.max_length is not None and len(_require_mapping(node, name)) > type_info.max_length:
        raise BadInput(f"{node.location}: {name}: over the limit of {type_info.max_length} entries")
    for key, value in _require_mapping(node, name).items():
        if (converted_key := _convert_value(key, type_info.key_type, name)) in values:
            raise BadInput(f"{key.location}: the key {converted_key!r} is given twice")
        values[converted_key] = _convert_value(value, type_info.value_type, key)
    return values


def _has_marker(field: types.Field, marker: str) -> bool:
    return isinstance(field.type, types.Metadata) and marker in (field.type.extra or ())


def _convert_struct(
    node: YamlNode, type_info: types.StructType, name: str, outer_keys: Iterable[str] = ()
) -> Any:
    remaining_field = next((field for field in type_info.fields if _has_marker(field, "rest")), None)
    fields = {field.encode_name: field for field in type_info.fields if field is not remaining_field}
    shorthand_key = next(
        (key_name for key_name, field in fields.items() if _has_marker(field, SHORTHAND)), None
    )
    if shorthand_key and isinstance(node, ScalarNode) and not node.is_null:
        node = from_python({shorthand_key: node}, node.location)
    values: dict[str, Any] = {}
    seen_keys = set()
    for key, value in _require_mapping(node, name).items():
        if (key_name := key.lower()) in seen_keys:
            raise BadInput(f"{key.location}: the key {key_name!r} is given twice")
        seen_keys.add(key_name)
        if field := fields.get(key_name):
            values[field.name] = _convert_value(
                value, field.type, name if key_name == shorthand_key else key_name
            )
        elif remaining_field:
            values.setdefault(remaining_field.name, {})[key_name] = to_python(value)
        else:
            raise BadInput(f"{key.location}: {unknown('key', str(key), [*fields, *outer_keys])}")
    for key_name, field in fields.items():
        if field.required and field.name not in values:
            unknown_keys = {
                key.lower(): key for key in _require_mapping(node, name) if key.lower() not in fields
            }
            for unknown_key in difflib.get_close_matches(key_name, unknown_keys):
                raise BadInput(
                    f"{unknown_keys[unknown_key].location}: {unknown('key', unknown_key, [key_name])}"
                )
            raise BadInput(f"{node.location}: {name} needs the key {key_name!r}")
    try:
        return type_info.cls(**values)
    except ValueError as error:
        raise BadInput(f"{node.location}: {name}: {error}") from None
