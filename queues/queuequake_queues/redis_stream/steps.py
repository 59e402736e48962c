"""A stream read by a consumer group. A job stays pending until XACK, and XAUTOCLAIM takes it over."""

from collections.abc import Sequence

import redis

from queuequake_queues.redis_stream import Options
from queuequake_queues.shared.redis_steps import READY_KEY, RedisSteps
from queuequake_queues.shared.steps import Job, LeasedSteps

CONSUMER_GROUP = "workers"


class RedisStream[O: Options](RedisSteps[O], LeasedSteps[O]):
    # Start at the first entry, to include jobs that were added before the group was created.
    group_start = "0"
    rescued: Sequence[Job] = ()
    untrimmed = False

    def setup(self) -> None:
        super().setup()
        self.create_group()

    def create_group(self) -> None:
        self.client.xgroup_create(READY_KEY, CONSUMER_GROUP, self.group_start, mkstream=True)

    def push(self, payload: str) -> None:
        self.client.xadd(READY_KEY, {"job": payload})

    def claim(self) -> Sequence[Job]:
        jobs, self.rescued = self.rescued, ()
        return jobs or self.read_group()

    def read_group(self) -> Sequence[Job]:
        block = round(self.options.poll * 1000)
        try:
            streams = self.client.xreadgroup(
                CONSUMER_GROUP, self.name, {READY_KEY: ">"}, self.options.batch, block
            )
        except redis.ResponseError as error:
            if not str(error).startswith("NOGROUP"):
                raise
            # Redis has lost its data, and the group with it.
            self.create_group()
            return self.read_group()
        return [self.parse_job(job_id, fields["job"]) for _, entries in streams for job_id, fields in entries]

    def ack(self, job: Job) -> None:
        # No fencing is needed: the job is complete, whichever worker now owns it.
        self.client.xack(READY_KEY, CONSUMER_GROUP, job.id)
        self.untrimmed = True

    def heartbeat(self, jobs: Sequence[Job]) -> None:
        self.script("heartbeat", ids=[job.id for job in jobs])

    def sweep(self) -> None:
        if self.untrimmed:
            self.trim()
            self.untrimmed = False
        idle = round(self.options.lease * 1000)
        entries = self.script("sweep", idle=idle, batch=self.options.batch, limit=self.get_rescue_limit())
        self.rescued = [self.parse_job(job_id, payload) for job_id, payload in entries or ()]

    def trim(self) -> None:
        self.script("trim")
