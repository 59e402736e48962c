"""The stores that jobs are kept in. Each is one package, with its settings, codec, topologies and metrics."""

from queuequake.stores.postgres.store import PostgresStore
from queuequake.stores.redis.store import RedisStore
from queuequake.stores.store import Store

STORES: dict[str, type[Store]] = {store.name: store for store in (RedisStore, PostgresStore)}
