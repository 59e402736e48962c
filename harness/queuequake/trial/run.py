"""The entry point of a trial's process: it runs the phases, and leaves nothing behind."""

import asyncio
import logging
import os
import signal
import time
from collections.abc import Callable
from pathlib import Path

import uvloop

from queuequake.history.events import LogCaptured
from queuequake.history.manifest import HISTORY_FILE
from queuequake.platform import process_trees
from queuequake.platform.processes import adopt_orphans
from queuequake.platform.sandbox.client import Sandbox
from queuequake.platform.secrets import get_secrets, mask_secrets
from queuequake.stores import STORES
from queuequake.stores.store import Store
from queuequake.stores.variables import UNSET_VARIABLES
from queuequake.trial.clock import TrialClock
from queuequake.trial.context import TrialContext
from queuequake.trial.phases import TrialPhases
from queuequake.trial.spec import TrialSpec

_STARTUP_TIME = 0.5
_CPU_SAMPLE_INTERVAL = 0.02
_IDLE_CPU_FRACTION = 0.04


def run_trial(
    spec: TrialSpec,
    directory: Path,
    on_cpu_idle: Callable[[], object],
    on_hold: Callable[[list[str]], object],
    sandbox: Sandbox | None,
) -> None:
    """`on_cpu_idle` is called when the trial first mostly waits, and `on_hold` with how to reach its servers.

    `sandbox` is None if the trial needs none, or if this machine cannot provide one.
    """
    os.environ.update(spec.environment)
    get_secrets()
    # The harness's own client libraries read variables such as PGHOSTADDR too.
    for name in UNSET_VARIABLES:
        os.environ.pop(name, None)
    for store_type in STORES.values():
        os.environ.update(store_type.build_environment(0))
    adopt_orphans()
    spec.directory.mkdir(parents=True)
    try:
        with (spec.directory / HISTORY_FILE).open("wb", buffering=1 << 16) as history:
            context = TrialContext(history, spec.directory)
            if spec.is_verbose:
                _configure_logging(spec, context.clock)
            phases = TrialPhases(context, spec, directory, sandbox)
            uvloop.run(_run_until_ended(spec, context, phases, on_cpu_idle, on_hold))
    finally:
        process_trees.reap_children()


def _configure_logging(spec: TrialSpec, clock: TrialClock) -> None:
    label = f"{spec.setup.scenario} / {spec.setup.name}, trial {spec.number}"

    class TrialFormatter(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            return mask_secrets(f"{label}, {clock.now():.3f}s: {record.getMessage()}")

    handler, logger = logging.StreamHandler(), logging.getLogger("queuequake")
    handler.setFormatter(TrialFormatter())
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)


async def _run_until_ended(
    spec: TrialSpec,
    context: TrialContext,
    phases: TrialPhases,
    on_cpu_idle: Callable[[], object],
    on_hold: Callable[[list[str]], object],
) -> None:
    loop, interrupted = asyncio.get_running_loop(), asyncio.Event()

    def handle_sigterm() -> None:
        interrupted.set()
        context.abort_trial("the run was interrupted")

    async def run_main_task() -> None:
        phases.virtual_time.start()
        if not context.clock.virtual:
            context.start_task(context.clock.run_ticks())
        cpu_idle = context.start_task(_wait_until_cpu_idle(context.clock, phases))
        cpu_idle.add_done_callback(lambda _: on_cpu_idle())
        await phases.run_phases()

    def stop_actors() -> None:
        for actor in phases.actors.values():
            actor.stop_permanently()

    loop.add_signal_handler(signal.SIGTERM, handle_sigterm)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, (signal.SIGTERM,))
    loop.set_exception_handler(
        lambda _, details: context.abort_on_exception(details.get("exception") or OSError(details["message"]))
    )
    context.record_event(spec.setup.build_start_event(spec.number, spec.seed))
    try:
        await context.run_tasks(run_main_task(), on_finish=stop_actors)
        await asyncio.gather(*(actor.kill() for actor in phases.actors.values()), return_exceptions=True)
        await phases.isolation.record_blocked_addresses()
        for name, log in context.logs.items():
            if tail := log.get_tail():
                context.record_event(LogCaptured(context.clock.now(), name, tail))
        context.recorder.end_history(context.clock.now(), context.clock.get_skipped_seconds())
        if spec.hold and not interrupted.is_set():
            stores = (controller.store for controller in phases.stores.values() if controller.is_open)
            on_hold([line for store in stores for line in _build_hold_instructions(store)])
            with context.clock.suspend_jumps():
                await interrupted.wait()
    finally:
        for store in spec.setup.all_stores:
            await store.close()


async def _wait_until_cpu_idle(clock: TrialClock, phases: TrialPhases) -> None:
    """Return when little traffic passes through this process any more, so that the next trial may start."""
    if clock.virtual:
        # It needs a processor for as long as its clock jumps.
        await clock.wait_until(phases.virtual_time.is_stuck)
        return
    # Until the load, it is the servers and the actors that are busy, with starting.
    await clock.wait_until(lambda: phases.monitor.is_measuring, _STARTUP_TIME)
    while True:
        cpu_time = time.process_time()
        await asyncio.sleep(_CPU_SAMPLE_INTERVAL)
        is_rate_limited = clock.now() < clock.paused_until
        if is_rate_limited or time.process_time() - cpu_time < _IDLE_CPU_FRACTION * _CPU_SAMPLE_INTERVAL:
            return


def _build_hold_instructions(store: Store) -> list[str]:
    variable, url = next(iter(store.build_environment(store.port).items()))
    return [f"{variable}={url}", store.get_client_command()]
