import os

from huey import PostgresHuey, PriorityRedisHuey, RedisExpireHuey, RedisHuey, chord
from huey.contrib.sql_huey import SqlHuey
from huey.serializer import JSONSerializer, Serializer, SignedJSONSerializer, SignedSerializer
from planting import get_redis_url, job, record_job, reverse_text

hueys = {
    "plain": RedisHuey(url=get_redis_url()),
    "elsewhere": RedisExpireHuey("shop", url=get_redis_url(4)),
    "priority": PriorityRedisHuey("priority", url=get_redis_url()),
    "postgres": PostgresHuey(dsn=os.environ["DATABASE_URL"], table_prefix="shop"),
    "peewee": SqlHuey("shop", database=os.environ["DATABASE_URL"].replace("postgresql:", "psycopg3:")),
}
serializers = {
    "gzip": Serializer(compression=True),
    "zlib": Serializer(compression=True, use_zlib=True),
    "old-pickle": Serializer(pickle_protocol=2),
    "json": JSONSerializer(),
    "signed": SignedSerializer("secret", compression=True),
    "signed-json": SignedJSONSerializer("secret"),
}
hueys |= {name: RedisHuey(name, url=get_redis_url(), serializer=each) for name, each in serializers.items()}

for name, huey in hueys.items():
    task = huey.task()(job)
    task(record_job(f"{name}-run", "finished"))
    huey.execute(huey.dequeue())
    task(record_job(f"{name}-popped", "gone"))
    huey.dequeue()
    task.schedule((record_job(f"{name}-later", "delayed"),), delay=600)
    huey.execute(huey.dequeue())
    # Fan-in: the key is only in the result of a chord's member.
    reverse = huey.task()(reverse_text)
    huey.enqueue(chord([reverse.s(record_job(f"{name}-consumed", "finished")[::-1])], task.s()))
    huey.execute(huey.dequeue())
    huey.execute(huey.dequeue())
    huey.enqueue(chord([reverse.s(record_job(f"{name}-orphan", "gone")[::-1]), task.s()], task.s()))
    huey.execute(huey.dequeue())
    huey.dequeue()
    huey.enqueue(chord([reverse.s(record_job(f"{name}-result", "delayed")[::-1]), task.s()], task.s()))
    huey.execute(huey.dequeue())
    task(order={"lines": [record_job(f"{name}-nested")]})
    huey.enqueue(task.s(record_job(f"{name}-first")).then(task, record_job(f"{name}-second")))
    huey.enqueue(chord([task.s(record_job(f"{name}-member"))], task.s(record_job(f"{name}-callback"))))

for kind in (RedisHuey, PriorityRedisHuey):
    huey = kind(f"acks{kind.__name__}", url=get_redis_url(), acks=True)
    task = huey.task()(job)
    task(record_job(f"{kind.__name__}-leased", "running"))
    huey.dequeue()
    task(record_job(f"{kind.__name__}-expired", "dead"))
    huey.storage.touch(huey.dequeue().receipt, timeout=-1)
    assert huey.storage.dlq_size() == 1
