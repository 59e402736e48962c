"""pip packages in a virtual environment, on our interpreter or on one from conda-forge."""

import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from queuequake.errors import BadInput
from queuequake.platform import cache
from queuequake.platform.environments.packages import PackageSet, prepend_to_path

_PYTHON = "bin/python"


class PipPackages(PackageSet):
    requires_key = "pip"
    example_spec = "celery[redis]==5.7.0"
    required_files = (_PYTHON,)

    def __init__(self, names: Sequence[str], version: str | None) -> None:
        if version is not None and not re.fullmatch(r"3\.[0-9]{1,2}(\.[0-9]{1,2})?", version):
            raise BadInput(f'requires.python: {version!r} is not a version of Python; write one as "3.10"')
        super().__init__(names, variant=version or sys.base_prefix)
        self._version = version

    def __str__(self) -> str:
        packages = [super().__str__()] if self.names else []
        interpreter = [f"Python {self._version}"] if self._version else []
        return " on ".join(packages + interpreter)

    def build_environment(self, directory: Path, environ: Mapping[str, str]) -> dict[str, str]:
        return {"VIRTUAL_ENV": str(directory), "PATH": prepend_to_path(directory / "bin", environ)}

    def _install_packages(self, directory: Path) -> None:
        interpreter = Path(sys.executable)
        if self._version:
            interpreter = (
                cache.ensure_conda_prefix(f"python {self._version}.*", required_files=[_PYTHON]) / _PYTHON
            )
        self._run_installer(directory, interpreter, "-I", "-m", "venv", directory)
        if self.names:
            # Isolated, or pip would take a package on the caller's PYTHONPATH for installed.
            self._run_installer(
                directory, directory / _PYTHON, "-I", "-m", "pip", "install", "--no-input", *self.names
            )
