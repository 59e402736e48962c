from queuequake.trial.nemesis.fault import FaultTraits, LinkFault, LinkOptions
lazy from queuequake.trial.nemesis.environment import FaultEnvironment
lazy from queuequake.trial.proxy.link import Link
lazy from queuequake.trial.triggers import TriggerEvent


class ResetConnections(LinkFault):
    """Send both ends of each connection a TCP reset."""

    name = "reset"
    traits = FaultTraits(target_kinds=("links",), default_duration=None, options_type=LinkOptions)

    async def inject(
        self, environment: FaultEnvironment, target: list[Link], trigger: TriggerEvent | None
    ) -> None:
        for connection in self.list_connections(target):
            connection.close(reset=True)
