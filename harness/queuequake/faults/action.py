from queuequake.errors import Unavailable
from queuequake.trial.nemesis.fault import Fault, FaultTraits
lazy from queuequake.trial.commands.runner import CommandError
lazy from queuequake.trial.nemesis.environment import FaultEnvironment
lazy from queuequake.trial.triggers import TriggerEvent


class QueueAction(Fault[None]):
    """Run one of the queue's own actions, such as `replay-dead`. It has no `name`: the queue names them."""

    traits = FaultTraits(target_kinds=("queue",), default_duration=None)

    async def inject(self, environment: FaultEnvironment, target: None, trigger: TriggerEvent | None) -> None:
        try:
            await environment.runner.run_command("action", environment.actions[self.spec.do])
        except CommandError as error:
            tail = environment.context.get_log("action").get_tail()
            raise Unavailable(f"the action {self.spec.do!r} {error}\n{tail}") from None
        # It may have requeued jobs, which get the whole timeout.
        environment.jobs.mark_progress()
