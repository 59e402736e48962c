"""Fills the server's memory with filler keys, as a cache on the queue's server would."""

from collections.abc import Callable
from contextlib import suppress
lazy import asyncio

from queuequake.errors import Unavailable
from queuequake.stores.redis.node import RedisConnection, RedisNode, RedisReplyError

FILLER_KEY_PREFIX = "queuequake:filler:"
_MAX_MEMORY_BYTES = 1 << 30
_BATCH_SIZE = 32
_RETRY_INTERVAL = 0.01


class MemoryFiller:
    def __init__(self, get_primary: Callable[[], RedisNode]) -> None:
        # Called each time: after a failover the keys are on the promoted replica.
        self._get_primary = get_primary
        self._connections: dict[RedisNode, RedisConnection] = {}
        self._key_count = 0
        self._value_size = 0
        self._task: asyncio.Task[None] | None = None

    @property
    def _node(self) -> RedisNode:
        return self._get_primary()

    @property
    def _connection(self) -> RedisConnection:
        if (node := self._node) not in self._connections:
            self._connections[node] = RedisConnection(node.name, node.port)
        return self._connections[node]

    async def fill(self) -> None:
        """Write until the server evicts a key or rejects a write, then continue in the background."""
        limit = int(await self._node.read_config("maxmemory") or 0)
        if not 0 < limit <= _MAX_MEMORY_BYTES:
            raise Unavailable(
                "fill-memory needs a limit to fill, of 1gb at most: set `redis: {maxmemory: 8mb}`"
            )
        self._value_size = min(limit // _BATCH_SIZE, 1 << 20)
        evicted_count = (await self._node.read_info())["evicted_keys"]
        while await self._write_batch() and (await self._node.read_info())["evicted_keys"] == evicted_count:
            pass
        self._task = asyncio.create_task(self._keep_memory_full())

    async def release(self) -> None:
        await self.close()
        if not await self._delete_keys():
            # Another fault has the server down or frozen. It may come back with the keys, or never.
            self._task = asyncio.create_task(self._retry_delete_keys())

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
        for connection in self._connections.values():
            await connection.close()

    async def _keep_memory_full(self) -> None:
        while True:
            # Another fault may have the server down for a while.
            with suppress(Unavailable):
                await self._write_batch()
            await asyncio.sleep(_RETRY_INTERVAL)

    async def _retry_delete_keys(self) -> None:
        while True:
            await asyncio.sleep(_RETRY_INTERVAL)
            if await self._delete_keys():
                return

    async def _delete_keys(self) -> bool:
        """Delete the filler keys. Returns False if the server is unavailable."""
        cursor = None
        with suppress(Unavailable):
            while cursor != b"0" and self._node.is_serving:
                next_cursor, names = await self._connection.execute_command(
                    "SCAN", cursor or 0, "MATCH", f"{FILLER_KEY_PREFIX}*"
                )
                if names:
                    await self._connection.execute_command("DEL", *names)
                cursor = next_cursor
        await self._connection.close()
        return cursor == b"0"

    async def _write_batch(self) -> bool:
        """Write a batch of filler keys. Returns False if `maxmemory` rejects a write."""
        try:
            for _ in range(_BATCH_SIZE):
                self._key_count += 1
                # The server allocates the value itself, so neither our connection nor its AOF carries it.
                await self._connection.execute_command(
                    "SETRANGE", f"{FILLER_KEY_PREFIX}{self._key_count}", self._value_size, "x"
                )
                await self._connection.execute_command(
                    "EXPIRE", f"{FILLER_KEY_PREFIX}{self._key_count}", 86400
                )
        except RedisReplyError as error:
            if "maxmemory" not in str(error):
                raise
            return False
        return True
