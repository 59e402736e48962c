"""Serialization of plain data to a scenario file."""

import re
from collections.abc import Mapping, Sequence

import yaml


class _Dumper(yaml.CSafeDumper):
    """Quotes only what reads as null: the loader takes every other scalar as text, `20` and `yes` too."""

    yaml_implicit_resolvers = {}  # noqa: RUF012


_Dumper.add_implicit_resolver("tag:yaml.org,2002:null", re.compile(r"(~|null|)$", re.IGNORECASE), None)
for _scalar_type in (bool, int, float):
    _Dumper.add_representer(_scalar_type, lambda dumper, value: dumper.represent_str(str(value).lower()))


def dump_scenario(document: Mapping[str, object], comments: Sequence[str] = ()) -> str:
    header = "".join(f"# {comment}\n" for comment in comments)
    return header + yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
