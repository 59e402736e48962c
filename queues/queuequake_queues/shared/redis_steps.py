"""Steps that the Redis queues share: the client, scripts, delays, retries and dead letters."""

import json
import os
from abc import abstractmethod
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import redis
from queuequake.extend import State
from redis.backoff import NoBackoff
from redis.commands.core import Script
from redis.retry import Retry

from queuequake_queues.shared.options import CommonOptions
from queuequake_queues.shared.queries import Queries, format_query_label
from queuequake_queues.shared.steps import Job, Order, Rejected, Steps, reject_on_errors

READY_KEY = "jobs"
QUEUE_KEYS = (READY_KEY, "jobs:delayed", "jobs:dead")


class RedisSteps[O: CommonOptions](Steps[O]):
    errors: tuple[type[Exception], ...] = (*Steps.errors, redis.RedisError)

    def __init__(self, options: O, queries: Queries) -> None:
        super().__init__(options, queries)
        self.name = os.environ.get("QUEUEQUAKE_ACTOR", "worker")
        self.scripts: dict[str, Script] = {}

    @cached_property
    def client(self) -> Any:
        return redis.Redis.from_url(
            os.environ["REDIS_URL"],
            # One connection, so that WAIT covers our writes and no reconnection goes unnoticed.
            single_connection_client=True,
            # The default sends a command again: that duplicates a push, and a repeated pop loses a job.
            retry=Retry(NoBackoff(), 0),
            socket_timeout=self.options.timeout + self.options.poll,
            socket_connect_timeout=self.options.timeout,
            decode_responses=True,
            protocol=2,
            driver_info=None,
        )

    def setup(self) -> None:
        super().setup()
        for script in self.queries.lua.values():
            self.client.script_load(script)

    def close(self) -> None:
        super().close()
        if client := self.__dict__.pop("client", None):
            client.close()

    def script(self, name: str, **args: object) -> Any:
        """Run a named script, which Redis executes atomically."""
        if name not in self.scripts:
            self.scripts[name] = self.client.register_script(self.queries.lua[name])
        return self.scripts[name](
            QUEUE_KEYS, (format_query_label(name), json.dumps({"me": self.name, **args})), self.client
        )

    def enqueue(self, order: Order) -> None:
        if order.rollback:
            raise Rejected("the order was rolled back")
        self.publish(order)

    def publish(self, order: Order) -> None:
        with reject_on_errors(redis.RedisError):
            _ = self.client
        payload = json.dumps({"key": order.key, "failures": 0, "rescues": 0})
        # An error reply is a definite rejection. Any other error may have occurred after the write.
        with reject_on_errors(redis.ResponseError):
            if order.delay:
                self.script("schedule", payload=payload, delay=order.delay)
            else:
                self.push(payload)

    @abstractmethod
    def push(self, payload: str) -> None: ...

    def parse_job(self, job_id: str, payload: str) -> Job:
        fields = json.loads(payload)
        return Job(fields["key"], job_id, fields["failures"], payload=payload)

    def retry(self, job: Job, delay: float, error: str) -> None:
        self.script("retry", id=job.id, payload=job.payload, delay=delay, error=error)

    def bury(self, job: Job, error: str) -> None:
        self.script("bury", id=job.id, payload=job.payload, error=error)

    def unfinished(self) -> Iterable[tuple[str, State]]:
        return [(key, state) for key, state in self.script("unfinished")]

    def replay_dead(self) -> None:
        self.script("replay_dead")
