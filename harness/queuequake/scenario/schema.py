"""The JSON Schema of scenario files, generated from the types."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import inspect as types

from queuequake.scenario.model import SHORTHAND, Case

type JsonSchema = dict[str, Any]

_BOOLEANS = ("yes", "no", "true", "false", "on", "off")
_SCALAR_TYPES = ["string", "number", "boolean", "null"]


def build_scenario_schema(completions: Mapping[str, Iterable[str]]) -> JsonSchema:
    """Build a schema as lenient as the loader: case-insensitive keys, any scalar as text, one item as a list.

    No key is required, since a case may give what its scenario leaves out. `completions` is keyed
    by `Struct.field`: values for a scalar, and keys for a mapping.
    """
    builder = _SchemaBuilder(completions)
    builder.build_schema(types.type_info(Case))
    case = builder.definitions["Case"]
    overrides = {"anyOf": [_build_reference("Case"), {"type": "null"}]}
    properties = {
        "name": {"type": _SCALAR_TYPES},
        **{key: {"$ref": f"#/$defs/Case/properties/{key}"} for key in case["properties"]},
        "cases": {"type": ["object", "null"], "additionalProperties": overrides},
    }
    return {
        "title": "queuequake scenario",
        "type": "object",
        "properties": properties,
        "propertyNames": {"pattern": f"^[xX]-|{_build_choice_pattern(properties)}"},
        "$defs": builder.definitions,
    }


class _SchemaBuilder:
    def __init__(self, completions: Mapping[str, Iterable[str]]) -> None:
        self.completions = completions
        self.definitions: dict[str, JsonSchema] = {}

    def build_schema(self, type_info: types.Type, completions: Iterable[str] = ()) -> JsonSchema:
        match type_info:
            case types.Metadata(extra={"parse": _}) | types.StrType() | types.AnyType():
                return {"type": _SCALAR_TYPES} | ({"examples": sorted(completions)} if completions else {})
            case types.Metadata(extra={"json": _}):
                return {}
            case types.Metadata():
                return self.build_schema(type_info.type, completions)
            case types.UnionType():
                return {"anyOf": [self.build_schema(choice, completions) for choice in type_info.types]}
            case types.NoneType():
                return {"type": "null"}
            case types.StructType():
                return self._build_struct_schema(type_info)
            case types.DictType():
                value = self.build_schema(type_info.value_type)
                keys = {"properties": dict.fromkeys(sorted(completions), value)} if completions else {}
                return {"type": ["object", "null"], **keys, "additionalProperties": value}
            case types.ListType():
                item = self.build_schema(type_info.item_type, completions)
                return {"anyOf": [{"type": ["array", "null"], "items": item}, item]}
            case types.IntType() | types.FloatType():
                bounds = {"minimum": type_info.ge, "exclusiveMinimum": type_info.gt, "maximum": type_info.le}
                number = "integer" if isinstance(type_info, types.IntType) else "number"
                constraints = {name: bound for name, bound in bounds.items() if bound is not None}
                return {
                    "type": [number, "string"],
                    "pattern": r"^\s*[-+]?[0-9.][-+0-9._eE]*\s*$",
                    **constraints,
                }
            case types.BoolType():
                return {"type": ["boolean", "string"], "pattern": _build_choice_pattern(_BOOLEANS)}
            case types.LiteralType():
                values = list(map(str, type_info.values))
                return {"type": "string", "pattern": _build_choice_pattern(values), "examples": values}
        raise TypeError(f"a scenario cannot hold a {type_info}")

    def _build_struct_schema(self, type_info: types.StructType) -> JsonSchema:
        name = type_info.cls.__name__
        properties: JsonSchema = {}
        definition: JsonSchema = {"type": ["object", "null"], "properties": properties}
        forms, is_open = [_build_reference(name)], False
        for field in type_info.fields:
            completions = self.completions.get(f"{name}.{field.name}", ())
            markers = (field.type.extra or {}) if isinstance(field.type, types.Metadata) else {}
            if "rest" in markers:
                # Only the plugin that takes these keys can validate them.
                is_open = True
                properties |= {key: {} for key in sorted(completions) if key not in properties}
                continue
            properties[field.encode_name] = self.build_schema(field.type, completions)
            if SHORTHAND in markers:
                forms.append(properties[field.encode_name])
        if type_info.cls is Case:
            # `topology: replica` and `topology: [replica]` stand for `topology: {replica: {}}`.
            mapping = properties["topology"]
            component = {
                "anyOf": [mapping, {"type": "string", "examples": list(mapping.get("properties", ()))}]
            }
            properties["topology"] = {"anyOf": [component, {"type": "array", "items": component}]}
        if not is_open:
            definition["propertyNames"] = {"pattern": _build_choice_pattern(properties)}
        self.definitions[name] = definition
        return {"anyOf": forms} if len(forms) > 1 else forms[0]


def _build_reference(name: str) -> JsonSchema:
    return {"$ref": f"#/$defs/{name}"}


def _build_choice_pattern(values: Iterable[str]) -> str:
    """Return a case-insensitive pattern for any of `values`. JSON Schema's patterns take no flags."""
    alternatives = (
        re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", value) for value in values
    )
    return f"^({'|'.join(alternatives)})$"
