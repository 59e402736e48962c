"""npm packages, which an app finds from its own directory though they are kept in the cache."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from queuequake.platform.environments.packages import PackageSet, prepend_to_path

_HOOK = "resolve.mjs"


class NpmPackages(PackageSet):
    requires_key = "npm"
    example_spec = "bullmq@6.9.0"
    required_tools = ("node", "npm")
    required_files = (_HOOK, "package.json")

    def build_environment(self, directory: Path, environ: Mapping[str, str]) -> dict[str, str]:
        hook_uri = (directory / _HOOK).as_uri()
        return {
            "NODE_OPTIONS": f"{environ.get('NODE_OPTIONS', '')} --import={hook_uri}".strip(),
            "PATH": prepend_to_path(directory / "node_modules/.bin", environ),
        }

    def _install_packages(self, directory: Path) -> None:
        # Without it npm would install into the nearest directory above that has one.
        (directory / "package.json").write_text("{}")
        quiet_flags = ("--no-audit", "--no-fund", "--no-update-notifier")
        self._run_installer(directory, "npm", "install", "--ignore-scripts", *quiet_flags, *self.names)
        shutil.copyfile(Path(__file__).with_name(_HOOK), directory / _HOOK)
