"""Go packages, pinned in a go.mod of their own that stands in for the app's."""

import os
from collections.abc import Mapping
from pathlib import Path

from queuequake.platform.environments.packages import PackageSet


class GoModules(PackageSet):
    requires_key = "go"
    example_spec = "github.com/riverqueue/river@v0.51.2"
    required_tools = ("go",)
    required_files = ("go.mod", "go.sum")

    def build_environment(self, directory: Path, environ: Mapping[str, str]) -> dict[str, str]:
        # Quoted, since Go splits GOFLAGS at spaces.
        flags = f"{environ.get('GOFLAGS', '')} '-modfile={directory / 'go.mod'}'"
        return {"GOFLAGS": flags.strip(), "GOWORK": "off"}

    def _install_packages(self, directory: Path) -> None:
        env = os.environ | {"GOWORK": "off"}
        self._run_installer(directory, "go", "mod", "init", "app", env=env)
        self._run_installer(directory, "go", "get", *self.names, env=env)
        # Compiled now, or the first trial would spend its start-up time on it.
        self._run_installer(
            directory, "go", "build", *(name.partition("@")[0] for name in self.names), env=env
        )
