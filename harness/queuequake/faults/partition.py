from queuequake.stores.store import Undo
from queuequake.trial.nemesis.fault import FaultTraits, LinkFault, LinkOptions
lazy from queuequake.trial.nemesis.environment import FaultEnvironment
lazy from queuequake.trial.proxy.link import Link
lazy from queuequake.trial.triggers import TriggerEvent


class Partition(LinkFault):
    """Hold everything both ways, closes and new connections too. As with TCP, it arrives on heal."""

    name = "partition"
    traits = FaultTraits(
        target_kinds=("links",), options_type=LinkOptions, needs_duration=True, affects_new_connections=True
    )

    async def inject(
        self, environment: FaultEnvironment, target: list[Link], trigger: TriggerEvent | None
    ) -> Undo:
        for link in target:
            link.partitions.append(self.link_filter)

        async def heal() -> None:
            for link in target:
                link.partitions.remove(self.link_filter)
                link.resume_connections()

        return heal
