"""The presets, and what their starters require."""

import shutil
from importlib import metadata, resources

import msgspec
import pytest
import yaml
from queuequake.scenario.model import Requires

PRESETS = {
    entry_point.name: entry_point.load() for entry_point in metadata.entry_points(group="queuequake.presets")
}


def get_requirements(name, **extra_packages):
    """Return the starter's `requires` plus `extra_packages`. Skip the test if a program is missing."""
    package, _, directory = PRESETS[name].starter.partition(":")
    scenario_path = resources.files(package) / directory / f"{name}.quake.yaml"
    declared = yaml.safe_load(scenario_path.read_text())["requires"]
    requires = msgspec.convert(
        declared | {key: declared[key] + extra for key, extra in extra_packages.items()}, Requires
    )
    for program in [*requires.programs, *(tool for tool in ("npm", "go") if tool in declared)]:
        if not shutil.which(program):
            pytest.skip(f"needs {program}")
    return requires
