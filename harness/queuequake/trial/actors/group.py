"""All the actors of a trial, by what their roles do."""

from collections.abc import Iterable

from queuequake.trial.actor_spec import ActorSpec
from queuequake.trial.actors.actor import Actor, ActorServices
from queuequake.trial.actors.line_producer import LineProducer
from queuequake.trial.actors.producer import Producer
lazy from queuequake.trial.actors.http_producer import HttpProducer


class ActorGroup(dict[str, Actor]):
    def __init__(self, services: ActorServices, specs: Iterable[ActorSpec]) -> None:
        for spec in specs:
            actor_type = HttpProducer if spec.request else LineProducer if spec.role.enqueues else Actor
            self[spec.name] = actor_type(services, spec)
        self.producers = [actor for actor in self.values() if isinstance(actor, Producer)]
        self.consumers = [actor for actor in self.values() if actor.role.consumes]
        self.workers = [actor for actor in self.consumers if actor.role.runs_jobs]
        self.relays = [actor for actor in self.consumers if not actor.role.runs_jobs]

    def group_workers(self) -> dict[str, list[Actor]]:
        """Return the instances of each kind of worker. They can stand in for each other."""
        groups: dict[str, list[Actor]] = {}
        for worker in self.workers:
            groups.setdefault(worker.process_name or worker.role.name, []).append(worker)
        return groups
