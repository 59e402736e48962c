"""Throughput of a reference queue without the tap and the sink, enqueueing one key at a time."""

import asyncio
import os
import tempfile
import time
from pathlib import Path

import uvloop
from queuequake.plan.cases import plan_scenario
from queuequake.platform.logs import ProcessLog
from queuequake.platform.processes import Process
from queuequake.scenario.load import load_scenario_mapping
from queuequake.stores.store import StoreContext
from queuequake.trial.commands.runner import build_entry_point
from queuequake.trial.spec import CaseSetup
from timing import TEMPORARY_DIRECTORY


def measure_throughput(queue: str, job_count: int) -> float:
    (case,) = plan_scenario(load_scenario_mapping({"queue": queue}))
    TEMPORARY_DIRECTORY.chmod(0o711)
    return uvloop.run(_run_workload(case.setup, job_count, Path(tempfile.mkdtemp(dir=TEMPORARY_DIRECTORY))))


async def _run_workload(setup: CaseSetup, job_count: int, directory: Path) -> float:
    (store,), program = setup.stores.values(), setup.program
    directory.chmod(0o711)
    store.install_dependencies()
    for module in setup.list_preload_modules():
        __import__(module)
    await store.open(
        StoreContext(
            temporary_directory=directory,
            open_log=lambda name: ProcessLog(directory / f"{name}.log"),
            open_link=None,
        )
    )
    env = os.environ | store.build_environment(store.port) | {"QUEUEQUAKE_ACTOR": "worker-1"}
    keys, enqueued, unfinished = iter(range(job_count)), asyncio.Event(), [b"not yet read"]

    def start_process(command, **streams) -> Process:
        return Process(build_entry_point(command), env=env, output=lambda text: os.write(2, text), **streams)

    def send_next_key(_: bytes) -> None:
        enqueued.set() if (key := next(keys, None)) is None else producer.write_line(b"job-%d\n" % key)

    if program.setup:
        await start_process(program.setup).wait()
    worker, producer = (
        start_process(program.worker),
        start_process(program.producer, stdin=True, stdout=send_next_key),
    )
    started_at = time.perf_counter()
    send_next_key(b"")
    await enqueued.wait()
    while unfinished:
        # Each inspection slows the worker, so poll only as often as the result's precision requires.
        await asyncio.sleep(0.05)
        seconds, unfinished = time.perf_counter() - started_at, []
        await start_process(program.inspect, stdout=unfinished.append).wait()
    await asyncio.gather(worker.kill(), producer.kill())
    await store.close()
    return job_count / seconds
