"""Loading a scenario file or mapping, and parsing its cases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from queuequake import limits
from queuequake.errors import BadInput, unknown
from queuequake.scenario.convert import convert_node
from queuequake.scenario.includes import resolve_includes
from queuequake.scenario.merge import assign_path, merge_trees, omit_keys
from queuequake.scenario.model import Case
from queuequake.scenario.tree import (
    MappingNode,
    ScalarNode,
    SequenceNode,
    YamlNode,
    check_text,
    from_python,
    is_null,
    parse_yaml,
    read_yaml_file,
    set_location,
    to_python,
)

type Overrides = Sequence[tuple[str, YamlNode]]


@dataclass(frozen=True, kw_only=True)
class Scenario:
    name: str
    group: str  # in the catalog, or ""
    source: str | None  # its command-line argument; None if it has no file
    directory: Path
    tree: MappingNode

    @property
    def document(self) -> dict[str, Any]:
        """The scenario as plain data that does not depend on the directory of its file."""
        document = self._resolve_paths(self.tree, inherits_cwd=False)
        if self.tree.find_value("cases"):
            inherits_cwd = bool(self.tree.find_value("app"))
            document[str(self.tree.find_key("cases"))] = {
                name: self._resolve_paths(case_overrides, inherits_cwd=inherits_cwd)
                for name, case_overrides in _get_case_overrides(self.tree).items()
            }
        return document

    def _resolve_paths(self, node: MappingNode, *, inherits_cwd: bool) -> dict[str, Any]:
        """Return `node` as plain data, with absolute includes and `app.cwd`, unless it inherits that."""
        document = resolve_includes(to_python(node), self.directory)
        if isinstance(app := node.find_value("app"), MappingNode):
            cwd = app.find_value("cwd")
            if isinstance(cwd, ScalarNode) or (cwd is None and not inherits_cwd):
                document[str(node.find_key("app"))][str(app.find_key("cwd") or "cwd")] = str(
                    self.directory / (cwd or "")
                )
        return document


@dataclass(frozen=True, kw_only=True)
class ParsedCase:
    """A case whose keys have valid types. `plan` validates their combination."""

    scenario: Scenario
    name: str
    case: Case
    tree: MappingNode

    def find_node(self, *path: str | int) -> YamlNode:
        """Return the node at `path`, or its nearest existing ancestor."""
        node: YamlNode = self.tree
        for segment in path:
            if isinstance(segment, int):
                node = node[segment] if isinstance(node, SequenceNode) else node
            elif isinstance(node, MappingNode) and (child := node.find_value(segment)) is not None:
                node = child
        return node

    def build_error(self, message: str, *path: str | int) -> BadInput:
        suffix = "" if self.name == "default" else f" (in case {self.name!r})"
        return BadInput(f"{self.find_node(*path).location}: {message}{suffix}")


def load_scenario_file(path: Path, *, group: str = "") -> Scenario:
    stem = path.name.removesuffix(path.suffix).removesuffix(".quake")
    tree = _to_scenario_tree(read_yaml_file(path, check_text(str(path), "the file's name")))
    source = stem if group else str(path)
    directory = path.absolute().parent
    return Scenario(
        name=_get_scenario_name(tree, stem.strip() or "scenario"),
        group=group,
        source=source,
        directory=directory,
        tree=tree,
    )


def load_scenario_mapping(document: Mapping[str, object], *, directory: Path | None = None) -> Scenario:
    tree = _to_scenario_tree(from_python(document, "scenario"))
    return Scenario(
        name=_get_scenario_name(tree, "scenario"),
        group="",
        source=None,
        directory=directory or Path.cwd(),
        tree=tree,
    )


def summarize_scenario(scenario: Scenario) -> dict[str, Any]:
    """Return the row that `queuequake list` prints for `scenario`."""
    nodes = [scenario.tree, *_get_case_overrides(scenario.tree).values()]
    claims = filter(None, (node.find_value("claims") for node in nodes))
    labels = [str(label) for node in claims for label in ([node] if isinstance(node, ScalarNode) else node)]
    return {
        "name": scenario.name,
        "group": scenario.group,
        "about": str(scenario.tree.find_value("about") or "").strip(),
        "claims": list(dict.fromkeys(labels)),
    }


def parse_override(text: str, option: str = "--set") -> tuple[str, YamlNode]:
    """Parse `KEY=VALUE`. VALUE is YAML if it is a list, a mapping, quoted or null; otherwise plain text."""
    path, equals, value = check_text(text, option).partition("=")
    location = f"{option} {path}"
    if not equals:
        raise BadInput(f"{option} takes KEY=VALUE, not {text!r}")
    if value.lstrip().startswith(("[", "{", "'", '"')) or value == "null":
        return path.strip(), parse_yaml(value.encode(), location, with_line_numbers=False)
    return path.strip(), from_python(value, location)


def parse_cases(scenario: Scenario, overrides: Overrides = ()) -> list[ParsedCase]:
    base = omit_keys(scenario.tree, "name", "cases")
    parsed_cases = []
    for name, case_overrides in _get_case_overrides(scenario.tree).items():
        tree = merge_trees(base, case_overrides)
        for path, value in overrides:
            tree = assign_path(tree, path, value)
        _check_keys(tree)
        parsed_cases.append(
            ParsedCase(scenario=scenario, name=name, case=convert_node(tree, Case, "a scenario"), tree=tree)
        )
    return parsed_cases


def _check_keys(tree: MappingNode) -> None:
    # `name` and `cases` are not keys of a case, but are suggested for a misspelt key.
    valid_keys = [*Case.__struct_encode_fields__, "name", "cases"]
    for key in tree:
        if key.lower() in ("name", "cases"):
            raise BadInput(f"{key.location}: {key.lower()!r} is only valid at the top level of the file")
        if key.lower() not in valid_keys:
            raise BadInput(f"{key.location}: {unknown('key', str(key), valid_keys)}")


def _to_scenario_tree(node: YamlNode) -> MappingNode:
    if is_null(node):
        raise BadInput(f"{node.location}: the file is empty; a scenario needs at least `queue:` or `app:`")
    if not isinstance(node, MappingNode):
        raise BadInput(f"{node.location}: a scenario is a mapping of keys, such as `queue: postgres`")
    # Keys that start with `x-` are ignored, so that they can define YAML anchors.
    return omit_keys(node, *(key.lower() for key in node if key.lower().startswith("x-")))


def _get_scenario_name(tree: MappingNode, default: str) -> str:
    node = tree.find_value("name")
    return default if node is None or is_null(node) else _parse_name(node)


def _parse_name(node: YamlNode) -> str:
    if not isinstance(node, ScalarNode) or not 0 < len(node.strip()) <= limits.NAME_CHARACTERS:
        raise BadInput(f"{node.location}: a name is text of 1 to {limits.NAME_CHARACTERS} characters")
    return node.strip()


def _get_case_overrides(tree: MappingNode) -> dict[str, MappingNode]:
    cases = tree.find_value("cases")
    if not cases:
        return {"default": set_location(MappingNode(), tree.location)}
    if not isinstance(cases, MappingNode):
        raise BadInput(f"{cases.location}: cases takes a mapping from each case's name to its overrides")
    if len(cases) > limits.CASES:
        raise BadInput(f"{cases.location}: over the limit of {limits.CASES:,} cases")
    overrides_by_name = {}
    for name, case_overrides in cases.items():
        if not isinstance(case_overrides, MappingNode) and not is_null(case_overrides):
            raise BadInput(
                f"{case_overrides.location}: the case {str(name)!r} takes a mapping of the keys it overrides"
            )
        if (label := _parse_name(name)) in overrides_by_name:
            raise BadInput(f"{name.location}: the case {label!r} is given twice")
        overrides_by_name[label] = (
            case_overrides
            if isinstance(case_overrides, MappingNode)
            else set_location(MappingNode(), name.location)
        )
    return overrides_by_name
