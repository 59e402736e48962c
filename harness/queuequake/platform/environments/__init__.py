"""What a scenario `requires`: packages in a cached environment of their own, and programs on the machine."""

import os
import shutil

from queuequake.errors import Unavailable
from queuequake.platform.environments.go import GoModules
from queuequake.platform.environments.node import NpmPackages
from queuequake.platform.environments.packages import PackageSet
from queuequake.platform.environments.python import PipPackages
from queuequake.platform.linux import add_sbin_to_path
from queuequake.scenario.model import Requires

__all__ = ["install_requirements", "list_missing_requirements"]


def list_missing_requirements(requires: Requires) -> list[str]:
    """What is not installed yet, or not on this machine. It does not use the network."""
    missing = [str(packages) for packages in _create_package_sets(requires) if not packages.is_installed]
    return missing + _list_missing_programs(requires)


def install_requirements(requires: Requires) -> dict[str, str]:
    """Install what is missing, and give the variables under which the app's commands find it."""
    if missing := _list_missing_programs(requires):
        raise Unavailable(
            f"the scenario requires {', '.join(missing)}, which is not on PATH. "
            "Install it with the system's package manager"
        )
    variables: dict[str, str] = {}
    for packages in _create_package_sets(requires):
        variables |= packages.build_environment(packages.install(), os.environ | variables)
    if requires.programs:
        variables["PATH"] = add_sbin_to_path(variables.get("PATH"))
    return variables


def _create_package_sets(requires: Requires) -> list[PackageSet]:
    package_sets: list[PackageSet] = []
    if requires.pip or requires.python:
        package_sets.append(PipPackages(requires.pip, requires.python))
    if requires.npm:
        package_sets.append(NpmPackages(requires.npm))
    if requires.go:
        package_sets.append(GoModules(requires.go))
    return package_sets


def _list_missing_programs(requires: Requires) -> list[str]:
    tools = [tool for packages in _create_package_sets(requires) for tool in packages.required_tools]
    missing_programs = [name for name in requires.programs if not shutil.which(name, path=add_sbin_to_path())]
    return [tool for tool in tools if not shutil.which(tool)] + missing_programs
