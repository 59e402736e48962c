import os

import dramatiq
from dramatiq.brokers.redis import RedisBroker
from dramatiq.middleware import GroupCallbacks
from dramatiq.rate_limits.backends import RedisBackend
from planting import get_redis_url, job, record_job

broker = RedisBroker(url=get_redis_url())
actor = dramatiq.actor(job, broker=broker)


def claim_job(queue, key):
    broker.declare_queue(queue)
    broker.enqueue(actor.message(key).copy(queue_name=queue))
    consumer = broker.consume(queue, timeout=100)
    return consumer, next(consumer)


actor.send(record_job("plain"))
actor.send(order={"lines": [record_job("nested")]})
actor.send_with_options(args=(record_job("later", "delayed"),), delay=600_000)
dramatiq.pipeline(
    [actor.message(record_job("first")), actor.message(record_job("second"))], broker=broker
).run()
broker.add_middleware(GroupCallbacks(RedisBackend(url=get_redis_url())))
group = dramatiq.group([actor.message(record_job("member"))], broker=broker)
group.add_completion_callback(actor.message(record_job("group-callback")))
group.run()
claim_job("claimed", record_job("claimed", "running"))
consumer, message = claim_job("acked", record_job("acked", "finished"))
consumer.ack(message)
consumer, message = claim_job("rejected", record_job("rejected", "dead"))
consumer.nack(message)

dramatiq.set_encoder(dramatiq.PickleEncoder())
elsewhere = RedisBroker(url=get_redis_url(9), namespace="shop:jobs")
dramatiq.actor(job, broker=elsewhere, queue_name="other").send(record_job("pickled"))
os._exit(0)
