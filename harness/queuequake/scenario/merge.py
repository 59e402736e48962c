"""Overrides from `cases` and `--set`: mappings are merged, and any other value is replaced."""

from queuequake.errors import BadInput
from queuequake.scenario.tree import (
    MappingNode,
    ScalarNode,
    SequenceNode,
    YamlNode,
    check_depth,
    from_python,
    is_null,
    set_location,
)

_VARIABLES_PATH = ("app", "env")
_EFFECTS_PATH = ("app", "effects")


def merge_trees(base: MappingNode, override: MappingNode) -> MappingNode:
    """Return `base` with `override` applied."""
    base, override = _expand_shorthands(base), _expand_shorthands(override)
    base_queue, override_queue = base.find_value("queue"), override.find_value("queue")
    bare_name = (
        isinstance(override_queue, MappingNode)
        and list(override_queue) == ["name"]
        and override_queue.find_value("name")
    )
    # A bare name may select another queue, which would reject this one's options.
    if (
        bare_name
        and isinstance(base_queue, MappingNode)
        and base_queue.find_value("name") not in (None, bare_name)
    ):
        base = omit_keys(base, "queue")
    return _merge_mappings(base, override)


def omit_keys(tree: MappingNode, *keys: str) -> MappingNode:
    omitted_keys = set(keys)
    return set_location(
        MappingNode({key: value for key, value in tree.items() if key.lower() not in omitted_keys}),
        tree.location,
    )


def assign_path(tree: MappingNode, path: str, value: YamlNode) -> MappingNode:
    """Set `value` at the dotted `path`, in which a number is a zero-based list index."""
    first, *rest = path.split(".")
    if not all((first, *rest)):
        raise BadInput(f"{value.location}: {path!r} is not a key; write one as redis.appendfsync")
    check_depth(len(rest), value.location)
    assigned = _assign_node(_expand_shorthands(tree).find_value(first), rest, value)
    return merge_trees(
        tree,
        set_location(
            MappingNode({set_location(ScalarNode(first), value.location): assigned}), value.location
        ),
    )


def _assign_node(node: YamlNode | None, path: list[str], value: YamlNode) -> YamlNode:
    if not path:
        return value
    segment, *rest = path
    if not isinstance(node, SequenceNode):
        child = node.find_value(segment) if isinstance(node, MappingNode) else None
        return set_location(
            MappingNode(
                {set_location(ScalarNode(segment), value.location): _assign_node(child, rest, value)}
            ),
            value.location,
        )
    # `float`, because `int` refuses thousands of digits.
    if not segment.isdecimal() or float(segment) >= len(node):
        raise BadInput(f"{value.location}: {segment!r} is not a zero-based index into a list of {len(node)}")
    items = set_location(SequenceNode(node), node.location)
    index = int(float(segment))
    items[index] = _apply_override(node[index], _assign_node(node[index], rest, value))
    return items


def _merge_mappings(base: MappingNode, override: MappingNode, path: tuple[str, ...] = ()) -> MappingNode:
    if path == _VARIABLES_PATH:
        # Variable names are case-sensitive, and null is a value here: it unsets the variable.
        return set_location(
            MappingNode({name: value for name, value in base.items() if name not in override} | override),
            base.location,
        )
    merged = set_location(MappingNode(base), base.location)
    keys_by_lowercase = {key.lower(): key for key in reversed(base)}
    for key, value in override.items():
        base_key = key if key in base else keys_by_lowercase.get(key.lower())
        base_value = None if base_key is None else merged.pop(base_key, None)
        if base_value is None or not is_null(value):
            merged[key] = _apply_override(base_value, value, (*path, key.lower()))
    if path == _EFFECTS_PATH:
        # The first served effect is the default one, so an override must not move it.
        indexes = {key.lower(): index for index, key in enumerate(base)}
        items = sorted(merged.items(), key=lambda item: indexes.get(item[0].lower(), len(indexes)))
        return set_location(MappingNode(items), base.location)
    return merged


def _apply_override(base_value: YamlNode | None, value: YamlNode, path: tuple[str, ...] = ()) -> YamlNode:
    return (
        _merge_mappings(base_value, value, path)
        if isinstance(base_value, MappingNode) and isinstance(value, MappingNode)
        else value
    )


def _expand_shorthands(tree: MappingNode) -> MappingNode:
    """Expand `queue: NAME` and `topology: [COMPONENT]` to mappings, so that they can be merged."""
    tree = set_location(MappingNode(tree), tree.location)
    for key, value in tree.items():
        if isinstance(value, MappingNode) or is_null(value):
            continue
        if key.lower() == "queue" and isinstance(value, ScalarNode):
            tree[key] = from_python({"name": value}, value.location)
        elif key.lower() == "topology":
            components = value if isinstance(value, SequenceNode) else [value]
            tree[key] = set_location(
                MappingNode(
                    pair for component in components for pair in _expand_topology_component(component).items()
                ),
                value.location,
            )
    return tree


def _expand_topology_component(node: YamlNode) -> MappingNode:
    if isinstance(node, SequenceNode):
        raise BadInput(f"{node.location}: topology takes names, such as [replica, sentinel]")
    return node if isinstance(node, MappingNode) else MappingNode({node: from_python({}, node.location)})
