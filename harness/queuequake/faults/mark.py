from queuequake.trial.nemesis.fault import Fault, FaultTraits
lazy from queuequake.trial.nemesis.environment import FaultEnvironment
lazy from queuequake.trial.triggers import TriggerEvent


class Mark(Fault[object]):
    """Do nothing. Its trigger gives other faults and batches a signal to wait for, through its `id`."""

    name = "mark"
    traits = FaultTraits(
        target_kinds=("actor", "store", "sink", "queue"), default_duration=0.0, is_disruptive=False
    )

    async def inject(
        self, environment: FaultEnvironment, target: object, trigger: TriggerEvent | None
    ) -> None:
        pass
