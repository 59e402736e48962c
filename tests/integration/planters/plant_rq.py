import os
import sys
from datetime import UTC, datetime, timedelta

from planting import get_redis_url, job, record_job, reverse_text
from redis import Redis
from rq import Queue, RateLimit, Retry, SimpleWorker

redis = Redis.from_url(get_redis_url())

if os.environ.get("RQ_KEY_PREFIX"):
    Queue(connection=Redis.from_url(get_redis_url(3))).enqueue(job, record_job("prefixed"))
    sys.exit()

worked = Queue("worked", connection=redis)
worked.enqueue(job, record_job("succeeded", "finished"))
worked.enqueue(job, record_job("failed", "dead"), fail=True)
worked.enqueue(job, record_job("retried", "delayed"), fail=True, retry=Retry(1, 600))
# Fan-in: the key is only in the result of a dependency.
for state, dependent_queue in (("ready", Queue("idle", connection=redis)), ("finished", worked)):
    dependency = worked.enqueue(reverse_text, record_job(f"result-{state}", state)[::-1])
    dependent_queue.enqueue(job, depends_on=dependency)
rescheduled = worked.enqueue(job, record_job("finished-and-scheduled", "delayed"))
requeued = worked.enqueue(job, record_job("finished-and-queued"))
SimpleWorker([worked]).work(burst=True, logging_level="CRITICAL")
# The result of a job that is retried while its first worker is frozen, and then completes there.
worked.scheduled_job_registry.schedule(rescheduled, datetime.now(UTC) + timedelta(hours=1))
Queue("idle", connection=redis).push_job_id(requeued.id)
assert rescheduled.get_status() == requeued.get_status() == "finished"

queue = Queue(connection=redis)
first = queue.enqueue(job, record_job("plain"))
queue.enqueue(job, order={"lines": [(record_job("nested"),)]})
queue.enqueue(job, record_job("dependent", "delayed"), depends_on=first)
queue.enqueue_in(timedelta(hours=1), job, record_job("scheduled", "delayed"))
queue.enqueue(job, record_job("canceled", "dead")).cancel()
queue.enqueue(job, record_job("let-through"), rate_limit=RateLimit(key="k", concurrency=1))
queue.enqueue(job, record_job("rate-limited", "delayed"), rate_limit=RateLimit(key="k", concurrency=1))
Queue("a:failed:b", connection=redis, serializer="json").enqueue(job, record_job("json"))

claimed = Queue("claimed", connection=redis)
claimed.enqueue(job, record_job("started", "running"))
started, _ = Queue.dequeue_any([claimed], None, connection=redis)
worker = SimpleWorker([claimed])
worker.prepare_execution(started)
worker.prepare_job_execution(started, remove_from_intermediate_queue=True)
claimed.enqueue(job, record_job("intermediate", "running"))
Queue.dequeue_any([claimed], None, connection=redis)
# A worker on two queues pops the id, and no list has it until the job starts: its hash is of no use.
claimed.enqueue(job, record_job("popped", "gone"))
Queue.dequeue_any([claimed, worked], None, connection=redis)

os.execve(sys.executable, [sys.executable, __file__], os.environ | {"RQ_KEY_PREFIX": "{shop}:jobs"})
