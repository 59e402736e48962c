import signal
from contextlib import suppress

lazy import psutil

from queuequake.errors import Unavailable
from queuequake.scenario.model import BEFORE_EFFECT
from queuequake.trial.nemesis.fault import ActorFault, DefersInjection, FaultTraits
lazy from queuequake.platform import process_trees
lazy from queuequake.trial.actors.actor import Actor
lazy from queuequake.trial.nemesis.environment import FaultEnvironment
lazy from queuequake.trial.sink.calls import PointTrigger
lazy from queuequake.trial.triggers import TriggerEvent


class KillChild(ActorFault, DefersInjection["Actor"]):
    """SIGKILL only the process that is calling the sink, as the out-of-memory killer would."""

    name = "kill-child"
    traits = FaultTraits(
        target_kinds=("actor",), default_duration=None, needs_sink_caller=True, preload=("psutil",)
    )

    async def wait_for_injection(
        self, environment: FaultEnvironment, targets: list[Actor], trigger: TriggerEvent | None
    ) -> TriggerEvent | None:
        names = {actor.name for actor in targets}
        if isinstance(trigger, PointTrigger) and trigger.actor_name in names:
            return trigger
        if trigger:
            trigger.release()
        if any(caller.name in names for caller in environment.sink.deliveries.open_calls.values()):
            return None
        return await environment.triggers.wait_for_event(
            PointTrigger,
            BEFORE_EFFECT,
            lambda event: event.actor_name in names and self.spec.effect in (None, event.effect),
        )

    async def inject(
        self, environment: FaultEnvironment, target: Actor, trigger: TriggerEvent | None
    ) -> None:
        if isinstance(trigger, PointTrigger) and trigger.actor_name == target.name:
            is_required = True
            connections = [trigger.connection] if trigger.connection in environment.sink.connections else []
        else:
            # Of all the workers, some may be idle.
            is_required = self.target.selects_one or len(self.target.actor_names) == 1
            open_calls = environment.sink.deliveries.open_calls
            connections = [connection for connection, caller in open_calls.items() if caller.actor is target]
        if not (connections and target.process and self.can_affect(target)):
            if is_required:
                raise Unavailable(f"kill-child hit nothing: {target.name} was no longer calling the sink")
            return
        # Children first: a parent may hold a copy of its child's socket.
        pids = reversed(target.process.list_process_tree())
        pid = next((pid for pid in pids if _has_local_port(pid, connections[0].client_port)), None)
        if pid is None:
            raise Unavailable(f"kill-child: no process of {target.name} holds its connection to the sink")
        target.is_exit_expected |= pid == target.process.pid
        process_trees.signal_processes([pid], signal.SIGKILL)
        connections[0].abort()


def _has_local_port(pid: int, port: int) -> bool:
    with suppress(psutil.Error):
        return any(connection.laddr.port == port for connection in psutil.Process(pid).net_connections("tcp"))
    return False
