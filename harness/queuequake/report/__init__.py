"""Rendering a result: files through `formats`, and the terminal."""

import importlib
import pkgutil
from functools import cache
from pathlib import Path
from typing import Protocol, cast

from queuequake.report import formats
lazy from queuequake.check.result import Result
lazy from queuequake.report import terminal


class ReportFormat(Protocol):
    """A module in `formats`. It does its slow preparations on import."""

    FILE: str

    def render(self, result: Result) -> str | None:
        """None if this result has nothing for the format."""


def write_reports(result: Result, output_directory: Path) -> None:
    for report_format in _load_formats():
        if (text := report_format.render(result)) is not None:
            # Whoever polls for the file never reads half of it.
            temporary_path = output_directory / f"{report_format.FILE}.part"
            temporary_path.write_text(text, encoding="utf-8")
            temporary_path.replace(output_directory / report_format.FILE)


def preload_formats() -> None:
    """Import and compile all that the reports need, so that none of it delays the verdict."""
    _load_formats()
    terminal.preload_renderer()


@cache
def _load_formats() -> list[ReportFormat]:
    names = [module.name for module in pkgutil.iter_modules(formats.__path__, f"{formats.__name__}.")]
    return [cast(ReportFormat, importlib.import_module(name)) for name in names]
