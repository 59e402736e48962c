from queuequake.trial.nemesis.fault import DefersInjection, FaultTraits, LinkFault, LinkOptions
lazy from queuequake.trial.nemesis.environment import FaultEnvironment
lazy from queuequake.trial.proxy.connection import ExchangeTrigger
lazy from queuequake.trial.proxy.link import Link
lazy from queuequake.trial.triggers import REPLY, TriggerEvent


class DropReply(LinkFault, DefersInjection["list[Link]"]):
    """Let the server act, then drop its reply and reset that connection."""

    name = "drop-reply"
    traits = FaultTraits(target_kinds=("links",), default_duration=None, options_type=LinkOptions)

    async def wait_for_injection(
        self, environment: FaultEnvironment, targets: list[list[Link]], trigger: TriggerEvent | None
    ) -> TriggerEvent:
        links = {link for target in targets for link in target}

        def is_on_target(event: ExchangeTrigger) -> bool:
            return event.connection.link in links and event.connection.has_sent(self.link_filter)

        request = None
        if isinstance(trigger, ExchangeTrigger) and is_on_target(trigger):
            if trigger.kind == REPLY:
                return trigger
            request = trigger.exchange
        if trigger:
            trigger.release()

        def is_match(event: ExchangeTrigger) -> bool:
            if request:
                return event.exchange is request
            # Dropping the reply to an idle poll would test nothing.
            return is_on_target(event) and event.exchange.reply != "empty"

        return await environment.triggers.wait_for_event(ExchangeTrigger, REPLY, is_match)

    async def inject(
        self, environment: FaultEnvironment, target: list[Link], trigger: TriggerEvent | None
    ) -> None:
        assert isinstance(trigger, ExchangeTrigger)
        trigger.connection.close(reset=True)
