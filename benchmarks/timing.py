"""Benchmark helpers: install queuequake in a new environment, and time its commands."""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parent.parent
_TEMPORARY_DIRECTORY_HANDLE = tempfile.TemporaryDirectory(prefix="queuequake-bench-")
TEMPORARY_DIRECTORY = Path(_TEMPORARY_DIRECTORY_HANDLE.name)
# Allow bytecode caching, as in a user's installation.
ENV = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


@cache
def install_wheel() -> Path:
    """Install the wheel in a new environment and return its `bin`, or return $QUEUEQUAKE_BIN if set."""
    if existing_bin := os.environ.get("QUEUEQUAKE_BIN"):
        return Path(existing_bin)
    subprocess.run([sys.executable, "-m", "venv", TEMPORARY_DIRECTORY / "env"], check=True)
    subprocess.run([TEMPORARY_DIRECTORY / "env/bin/pip", "install", "--quiet", ROOT], check=True)
    subprocess.run(
        [TEMPORARY_DIRECTORY / "env/bin/queuequake", "setup"], check=True, stdout=subprocess.DEVNULL
    )
    return TEMPORARY_DIRECTORY / "env/bin"


def time_command(
    *command: object, cwd: Path = TEMPORARY_DIRECTORY, env: dict[str, str] = ENV, exit_codes: range = range(1)
) -> float:
    """Return the wall time of `command` in seconds. Exit if its status is not in `exit_codes`."""
    started_at = time.perf_counter()
    process = subprocess.run(list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True)
    if process.returncode not in exit_codes:
        sys.exit(f"{command} exited with {process.returncode}:\n{process.stdout}{process.stderr}")
    return time.perf_counter() - started_at


def write_scenario_file(scenario: dict[str, object]) -> Path:
    path = Path(tempfile.mkdtemp(dir=TEMPORARY_DIRECTORY), "bench.quake.yaml")
    path.write_text(json.dumps(scenario))
    return path


def time_cli(*arguments: object, exit_codes: range = range(1)) -> tuple[float, Path]:
    """Run queuequake, and return the wall time in seconds and the output directory."""
    output_directory = Path(tempfile.mkdtemp(dir=TEMPORARY_DIRECTORY))
    return time_command(
        install_wheel() / "queuequake", *arguments, "--out", output_directory, exit_codes=exit_codes
    ), output_directory


def get_children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def read_cases(output_directory: Path) -> list[dict]:
    return json.loads((output_directory / "result.json").read_text())["cases"]


def format_time_range(times: list[float]) -> str:
    return f"{statistics.median(times):.3g} s ({min(times):.3g} to {max(times):.3g}, {len(times)} runs)"
