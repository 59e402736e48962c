lazy import asyncio

from msgspec import field

from queuequake.faults.term import GraceOptions, terminate_actor
from queuequake.scenario.units import Duration
from queuequake.stores.store import Undo
from queuequake.trial.nemesis.fault import ActorFault, FaultTraits
lazy from queuequake.trial.actors.actor import Actor
lazy from queuequake.trial.commands.runner import STEP_TIMEOUT
lazy from queuequake.trial.nemesis.environment import FaultEnvironment
lazy from queuequake.trial.triggers import TriggerEvent


class DeployOptions(GraceOptions, frozen=True):
    grace: Duration = 30.0
    env: dict[str, str | None] = field(default_factory=dict)  # None unsets the variable


class Deploy(ActorFault):
    """Replace the processes one at a time: each is terminated once the one before it has reached a store."""

    name = "deploy"
    traits = FaultTraits(
        target_kinds=("actor",),
        default_duration=None,
        options_type=DeployOptions,
        affects_all_jobs=True,
        preload=("psutil",),
    )
    _last_replacement: asyncio.Future[None] | None = None

    async def inject(
        self, environment: FaultEnvironment, target: Actor, trigger: TriggerEvent | None
    ) -> Undo:
        replacement = self._replace_actor(environment, target, self._last_replacement)
        self._last_replacement = task = environment.context.start_task(replacement, eager=True)

        async def wait_for_replacement() -> None:
            await task

        return wait_for_replacement

    async def _replace_actor(
        self, environment: FaultEnvironment, actor: Actor, previous: asyncio.Future[None] | None
    ) -> None:
        if previous:
            await previous
        actor.overrides |= self.options.env
        restart = terminate_actor(environment.context, actor, self.options.grace)
        await restart()
        # A producer connects only when it is given a job.
        if actor.role.consumes and actor.traffic.has_ever_connected:
            await environment.context.clock.wait_until(lambda: actor.traffic.is_connected, STEP_TIMEOUT)
