"""The parts of a trial that a fault can act on."""

from collections.abc import Mapping
from dataclasses import dataclass

from queuequake.extend import Command
from queuequake.trial.actors.group import ActorGroup
from queuequake.trial.commands.runner import CommandRunner
from queuequake.trial.context import TrialContext
from queuequake.trial.jobs.holdings import QueueBehaviour
from queuequake.trial.jobs.registry import JobRegistry
from queuequake.trial.proxy.link import Proxy
from queuequake.trial.sink.server import SinkServer
from queuequake.trial.stores import StoreGroup
from queuequake.trial.triggers import TriggerBus
from queuequake.trial.virtual_time import VirtualTime


@dataclass(frozen=True, kw_only=True, eq=False)
class FaultEnvironment:
    context: TrialContext
    jobs: JobRegistry
    behaviour: QueueBehaviour
    triggers: TriggerBus
    actors: ActorGroup
    stores: StoreGroup
    proxy: Proxy
    sink: SinkServer
    runner: CommandRunner
    virtual_time: VirtualTime
    actions: Mapping[str, Command]
