"""The speed targets, on an installed wheel: `python benchmarks/speed.py [SECTION ...]`. Run it alone."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import psutil
from bare import measure_throughput
from queuequake.platform import environments
from queuequake.platform.cache import ensure_conda_prefix
from queuequake.scenario.load import load_scenario_file, parse_cases
from queuequake.scenario.model import Requires
from timing import (
    ENV,
    ROOT,
    TEMPORARY_DIRECTORY,
    format_time_range,
    install_wheel,
    read_cases,
    time_cli,
    time_command,
    write_scenario_file,
)

KILL = {"do": "kill", "target": "worker", "at": "after-effect", "job": 100}
EXPERIMENT = {"queue": {"name": "redis-stream", "lease": "250ms"}, "jobs": 200, "faults": [KILL]}
PEERS = ("Chaos Toolkit", "Chaos Toolkit, worker forked")


def time_chaos_toolkit(fork: bool) -> float:
    env = ENV | environments.install_requirements(Requires(pip=["chaostoolkit", "redis[hiredis]"]))
    server = (
        ensure_conda_prefix("redis-server 7.4.*", required_files=["bin/redis-server"]) / "bin/redis-server"
    )
    peer_directory = ROOT / "benchmarks/peer"
    env |= {"PYTHONPATH": str(peer_directory), "REDIS_SERVER": str(server), "FORK": "1" * fork}
    command = [shutil.which("chaos", path=env["PATH"]), "--no-version-check", "--no-log-file", "run"]
    options = ["--hypothesis-strategy", "after-method-only", "--rollback-strategy", "always"]
    return time_command(
        *command,
        *options,
        peer_directory / "experiment.yaml",
        cwd=Path(tempfile.mkdtemp(dir=TEMPORARY_DIRECTORY)),
        env=env,
    )


def measure_one_trial() -> None:
    """One trial, alternating with Chaos Toolkit."""
    path = write_scenario_file(EXPERIMENT)
    rounds = [
        (time_cli("run", path)[0], time_chaos_toolkit(False), time_chaos_toolkit(True)) for _ in range(10)
    ][1:]
    for name, times in zip(("queuequake", *PEERS), zip(*rounds, strict=True), strict=True):
        print(f"  {name}: {format_time_range(list(times))}")


def measure_twenty_trials() -> None:
    """Twenty trials, alternating with Chaos Toolkit, whose best time at concurrency 2, 4 or 8 counts."""

    def time_peer_batch(fork: bool, concurrency: int) -> float:
        started_at = time.perf_counter()
        with ThreadPoolExecutor(concurrency) as pool:
            list(pool.map(time_chaos_toolkit, [fork] * 20))
        return time.perf_counter() - started_at

    path = write_scenario_file(EXPERIMENT)
    rounds = [
        (time_cli("run", path, "--trials", 20)[0], time_peer_batch(False, n), time_peer_batch(True, n))
        for n in (2, 4, 8)
    ]
    queuequake_times, *peer_times = zip(*rounds, strict=True)
    print(f"  queuequake: {format_time_range(list(queuequake_times))}")
    for name, times in zip(PEERS, peer_times, strict=True):
        print(f"  {name}: {min(times):.3g} s, {min(times) / median(queuequake_times):.2f} times ours")


def measure_trial_rate() -> None:
    """Fresh-server trials per minute, from 60 trials of the experiment."""
    rates = {}
    for queue in ("redis-stream", "postgres"):
        path = write_scenario_file(EXPERIMENT | {"queue": queue})
        rates[queue] = 3600 / time_cli("run", path, "--trials", 60)[0]
        print(f"  {queue}: {rates[queue]:.0f}")
    print(f"  ratio: {rates['postgres'] / rates['redis-stream']:.2f}")


def measure_core_group() -> None:
    """The core group."""
    print(f"  {format_time_range([time_cli('run')[0] for _ in range(3)])}")


def measure_catalog() -> None:
    """Every scenario that needs no third-party library."""
    dependency_markers = ("pip:", "npm:", "go:", "sidekiq]", "do: toxic")
    files = ROOT.glob("scenarios/*/*.yaml")
    names = [
        file.stem for file in files if not any(marker in file.read_text() for marker in dependency_markers)
    ]
    seconds, output_directory = time_cli("run", *names)
    print(f"  {len(names)} scenarios, {len(read_cases(output_directory))} cases: {seconds:.0f} s")


def measure_tap_overhead() -> None:
    """Jobs per second through tap and sink, against the same queue with neither."""
    for queue, job_count in (("redis-stream", 10_000), ("postgres", 3000)):
        path = write_scenario_file({"queue": queue, "jobs": job_count})
        rounds = [
            (
                read_cases(time_cli("run", path)[1])[0]["metrics"]["throughput"],
                measure_throughput(queue, job_count),
            )
            for _ in range(3)
        ]
        tapped_rate, bare_rate = map(median, zip(*rounds, strict=True))
        print(f"  {queue}: {tapped_rate:.0f} against {bare_rate:.0f}, {tapped_rate / bare_rate:.2f}")


def measure_startup() -> None:
    """Start-up."""
    python, command = install_wheel() / "python", install_wheel() / "queuequake"
    for arguments in (["--help"], ["list"]):
        times = [time_command(command, *arguments) for _ in range(9)]
        print(f"  queuequake {arguments[0]}: {format_time_range(times)}")
    for module in ("queuequake", "redis"):
        code = f"from time import *; t = perf_counter(); import {module}; print(perf_counter() - t)"
        times = [float(subprocess.check_output([python, "-c", code], env=ENV)) for _ in range(9)]
        print(f"  import {module}: {format_time_range(times)}")


def measure_large_trials() -> None:
    """A trial of 10,000 jobs and one of 100,000, with the peak memory of all its processes together."""
    for job_count in (10_000, 100_000):
        command = [
            install_wheel() / "queuequake",
            "run",
            write_scenario_file(EXPERIMENT | {"jobs": job_count}),
        ]
        started_at, peak = time.perf_counter(), 0
        with psutil.Popen(command, cwd=TEMPORARY_DIRECTORY, env=ENV, stdout=subprocess.DEVNULL) as run:
            while run.poll() is None:
                try:
                    peak = max(
                        peak, sum(process.memory_full_info().pss for process in [run, *run.children(True)])
                    )
                    run.wait(0.25)
                except psutil.Error, subprocess.TimeoutExpired:
                    continue
        seconds = time.perf_counter() - started_at
        print(f"  {job_count:,}: {seconds:.3g} s, {peak / 1e6:.0f} MB, exit status {run.returncode}")


def measure_interfaces() -> None:
    """One case and forty, through each interface."""
    python = install_wheel() / "python"
    for count in (1, 40):
        path = write_scenario_file(EXPERIMENT | {"cases": {f"case-{n}": {} for n in range(count)}})
        commands = {
            "command": [install_wheel() / "queuequake", "run", path],
            "Python": [python, "-c", f"import queuequake as q; assert q.run('{path}').status == 'pass'"],
            "pytest": [install_wheel() / "pytest", "-q", path],
        }
        for name, command in commands.items():
            print(
                f"  {count}, {name}: "
                f"{format_time_range([time_command(*command, cwd=path.parent) for _ in range(3)])}"
            )
    unrelated_directory = Path(tempfile.mkdtemp(dir=TEMPORARY_DIRECTORY))
    (unrelated_directory / "test_other.py").write_text("def test(): assert True")
    for name, flags in (("with", []), ("without", ["-p", "no:queuequake"])):
        times = [time_command(install_wheel() / "pytest", *flags, cwd=unrelated_directory) for _ in range(9)]
        print(f"  an unrelated pytest run, {name} the plugin: {format_time_range(times)}")


def measure_app_overhead() -> None:
    """Harness overhead on the Celery starter: the time before the first process and after the last effect."""
    directory = Path(tempfile.mkdtemp(dir=TEMPORARY_DIRECTORY))
    time_command(install_wheel() / "queuequake", "init", "celery", cwd=directory)
    (path,) = directory.glob("*.quake.yaml")
    overheads = []
    for _ in range(6):
        seconds, output_directory = time_cli(
            "run", path, "--set", "faults=[]", "--case", list_case_names(path)[0]
        )
        events = list(map(json.loads, next(output_directory.rglob("history.jsonl")).read_text().splitlines()))
        times = [event["t"] for event in events if event["event"] in ("started", "applied")]
        overheads.append(seconds - (times[-1] - times[0]))
    print(f"  {format_time_range(overheads[1:])}")
    seconds, output_directory = time_cli("sweep", write_scenario_file({"queue": "redis-stream"}))
    print(f"  sweep of redis-stream, {len(read_cases(output_directory))} cases: {seconds:.3g} s")


def list_case_names(path: Path) -> list[str]:
    return [case.name for case in parse_cases(load_scenario_file(path))]


SECTIONS = {
    "one": measure_one_trial,
    "twenty": measure_twenty_trials,
    "stores": measure_trial_rate,
    "core": measure_core_group,
    "catalog": measure_catalog,
    "tap": measure_tap_overhead,
    "start": measure_startup,
    "scale": measure_large_trials,
    "interfaces": measure_interfaces,
    "apps": measure_app_overhead,
}

if __name__ == "__main__":
    print(f"{os.process_cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
    for section, measure_section in SECTIONS.items():
        if section in sys.argv[1:] or not sys.argv[1:]:
            print(f"{section}: {measure_section.__doc__}", flush=True)
            measure_section()
