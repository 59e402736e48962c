"""Helpers that run the CLI in a subprocess and read its output directory."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import yaml

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "queuequake"]


@dataclass
class CommandResult:
    exit_code: int
    output: str  # stdout and stderr
    output_directory: Path

    @property
    def result(self):
        return json.loads((self.output_directory / "result.json").read_text())

    @property
    def cases(self):
        return {case["case"]: case for case in self.result["cases"]}

    @property
    def case(self):
        (case,) = self.result["cases"]
        return case

    def read_case_events(self, case, event_tag=None):
        return self.read_events(event_tag, self.cases[case]["folder"])

    def read_events(self, event_tag=None, directory="."):
        """Return the events of all histories under `directory`, filtered by `event_tag` if given."""
        paths = sorted((self.output_directory / directory).rglob("history.jsonl"))
        lines = (line for path in paths for line in path.read_bytes().splitlines())
        return [event for event in map(json.loads, lines) if event_tag in (None, event["event"])]


def run_cli(*args, cwd, env=None, timeout=300, preexec_fn=None):
    """Run queuequake in `cwd`. If the command writes a run, `--out` defaults to a new subdirectory."""
    args = list(map(str, args))
    if args[0] in ("run", "compare", "sweep", "hunt", "report") and "--out" not in args:
        args += ["--out", tempfile.mkdtemp(prefix="run-", dir=cwd)]
    process = subprocess.run(
        [*COMMAND, *args],
        cwd=cwd,
        env=os.environ | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=timeout,
        preexec_fn=preexec_fn,
    )
    return CommandResult(
        process.returncode,
        process.stdout,
        Path(cwd, args[args.index("--out") + 1] if "--out" in args else ""),
    )


def run_scenario(directory, scenario, *args, **cli_options):
    """Run a scenario, given as YAML text or as a mapping."""
    text = scenario if isinstance(scenario, str) else yaml.safe_dump(scenario, sort_keys=False)
    (directory / "test.quake.yaml").write_text(text)
    return run_cli("run", "test.quake.yaml", *args, cwd=directory, **cli_options)


def build_list_app(quirks="", **overrides):
    """Return the `app:` mapping for tests/apps/list_app.py."""
    roles = {role: f"{sys.executable} list_app.py {role}" for role in ("worker", "producer", "inspect")}
    # A lease is proven to have expired only after two polls.
    env = {"QUIRKS": quirks} | ({"POLL_INTERVAL": "0.05"} if "lease" in overrides else {})
    return roles | {"cwd": str(ROOT / "tests" / "apps"), "env": env} | overrides


def build_minimal_app(file_name, env, roles=("worker", "producer", "inspect")):
    """Return the `app:` of a program in tests/apps that needs no site-packages."""
    commands = {role: f"{sys.executable} -S {file_name} {role}" for role in roles}
    return commands | {"cwd": str(ROOT / "tests" / "apps"), "env": env}


def get_nonzero_counts(case):
    """Return the nonzero entries of `case["counts"]`."""
    return {name: count for name, count in case["counts"].items() if count}
