from queuequake.trial.nemesis.fault import FaultTraits, LinkFault, LinkOptions
lazy from queuequake.trial.nemesis.environment import FaultEnvironment
lazy from queuequake.trial.proxy.link import Link
lazy from queuequake.trial.triggers import TriggerEvent


class HalfOpen(LinkFault):
    """Close the server's end and never tell the client, as a load balancer that forgets a connection does."""

    name = "half-open"
    traits = FaultTraits(target_kinds=("links",), options_type=LinkOptions)

    async def inject(
        self, environment: FaultEnvironment, target: list[Link], trigger: TriggerEvent | None
    ) -> None:
        for connection in self.list_connections(target):
            connection.make_half_open()
