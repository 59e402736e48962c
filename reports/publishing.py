"""Helpers for the scripts that write the published reports."""

import os
import platform
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from queuequake.check.result import Result
from queuequake.report import markup

REPORTS_DIRECTORY = Path(__file__).parent


def run_cli(arguments: str) -> Path:
    """Run queuequake, and return the run's output directory, which is kept."""
    output_directory = REPORTS_DIRECTORY / "runs" / f"published-{time.time_ns()}"
    command = [sys.executable, "-m", "queuequake", *shlex.split(arguments), "--out", str(output_directory)]
    # A case that fails or is inconclusive is published as such.
    exit_code = subprocess.run(command, cwd=REPORTS_DIRECTORY.parent, check=False).returncode
    if exit_code not in (0, 1, 3):
        sys.exit(exit_code)
    return output_directory


def format_provenance(script: str, results: Sequence[Result]) -> str:
    servers = {
        server.version
        for result in results
        for case in result.cases
        if case.evidence
        for server in case.evidence.servers
    }
    models = re.findall(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    machine = f"{os.process_cpu_count()} cores of {next(iter(models), platform.machine())}"
    software = ", ".join([f"Python {platform.python_version()}", *sorted(servers)])
    measured = f"Measured on {results[0].started[:10]}, on {machine}, with {software}."
    return f"Written by `python reports/{Path(script).name}`. {markup.escape_markdown(measured)}"
