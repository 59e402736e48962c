import signal
from contextlib import suppress
lazy import asyncio

from msgspec import Struct
lazy import psutil

from queuequake.scenario.units import Duration
from queuequake.stores.store import Undo
from queuequake.trial.nemesis.fault import ActorFault, FaultTraits
lazy from queuequake.platform import linux, process_trees
lazy from queuequake.platform.processes import Process
lazy from queuequake.trial.actors.actor import Actor
lazy from queuequake.trial.clock import TrialClock
lazy from queuequake.trial.commands.runner import SHELL
lazy from queuequake.trial.context import TrialContext
lazy from queuequake.trial.nemesis.environment import FaultEnvironment
lazy from queuequake.trial.triggers import TriggerEvent


class GraceOptions(Struct, frozen=True):
    grace: Duration = 10.0


class TerminateActor(ActorFault):
    """SIGTERM the command, and SIGKILL its process tree if it still runs after `grace`, as a deploy would."""

    name = "term"
    traits = FaultTraits(
        target_kinds=("actor",), default_duration=0.0, options_type=GraceOptions, preload=("psutil",)
    )

    async def inject(
        self, environment: FaultEnvironment, target: Actor, trigger: TriggerEvent | None
    ) -> Undo:
        return terminate_actor(environment.context, target, self.options.grace)


def terminate_actor(context: TrialContext, actor: Actor, grace: float) -> Undo:
    """Return what waits for the exit, and then restarts the actor."""
    actor.disable()
    exited = None
    if process := actor.process:
        process_trees.signal_processes(_list_command_pids(process.pid, actor), signal.SIGTERM)
        exited = context.start_task(_kill_after_grace(context.clock, process, grace))

    async def restart() -> None:
        if exited:
            await exited
        actor.enable()

    return restart


async def _kill_after_grace(clock: TrialClock, process: Process, grace: float) -> None:
    with clock.pause_active_time(), suppress(TimeoutError):
        await asyncio.wait_for(process.wait(), grace)
    await process.kill()


def _list_command_pids(pid: int, actor: Actor) -> list[int]:
    """Return `pid`, or its children if it is only the shell that runs the actor's command."""
    with suppress(psutil.Error):
        if psutil.Process(pid).cmdline() == [*SHELL, actor.command] and (
            children := linux.list_children(pid)
        ):
            return [command_pid for child in children for command_pid in _list_command_pids(child, actor)]
    return [pid]
