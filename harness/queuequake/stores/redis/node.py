"""One running Redis, with the harness's own connection to it."""

import os
from dataclasses import replace
from typing import Any
lazy import asyncio

lazy import redis.asyncio
lazy import redis.exceptions

from queuequake.errors import Unavailable
from queuequake.platform.runtimes.server_runtime import LOOPBACK, ServerRuntime
from queuequake.stores.redis.launch_config import RedisLaunchConfig
from queuequake.stores.server import SERVER_TIMEOUT, ServerProcess
from queuequake.stores.store import StoreContext

type CommandArgument = str | bytes | int


class RedisReplyError(Unavailable):
    """The server answered with an error."""


class RedisConnection:
    """One connection, which opens on first use. Unlike `redis.Redis`, it sends nothing twice."""

    def __init__(self, name: str, port: int) -> None:
        self._name = name
        self._lock = asyncio.Lock()
        self._connection = redis.asyncio.Connection(
            host=LOOPBACK,
            port=port,
            protocol=2,
            socket_timeout=SERVER_TIMEOUT,
            socket_connect_timeout=SERVER_TIMEOUT,
            driver_info=None,
        )

    async def execute_command(self, *command: CommandArgument) -> Any:
        async with self._lock:
            try:
                await self._connection.send_command(*command)
                return await self._connection.read_response()
            except redis.exceptions.ResponseError as error:
                raise RedisReplyError(f"{self._name} refused {command[0]!s}: {error}") from error
            except redis.exceptions.RedisError as error:
                await self.close()
                raise Unavailable(f"{self._name} did not answer {command[0]!s}: {error}") from error

    async def close(self) -> None:
        await self._connection.disconnect(nowait=True)


def parse_pairs(reply: list[bytes]) -> dict[str, str]:
    values = [value.decode(errors="replace") for value in reply]
    return dict(zip(values[::2], values[1::2], strict=True))


class RedisNode(ServerProcess):
    ready_line = "Ready to accept connections"

    def __init__(
        self,
        name: str,
        runtime_type: type[ServerRuntime],
        launch_config: RedisLaunchConfig,
        context: StoreContext,
        *,
        is_user_configured: bool,
        simulate_disk: bool,
    ) -> None:
        # Identifies this server through `syslog-ident`, which has no effect while syslog is off.
        self._server_id = f"queuequake-{os.urandom(8).hex()}"
        identified_config = replace(
            launch_config, arguments=[*launch_config.arguments, "--syslog-ident", self._server_id]
        )
        super().__init__(
            name,
            runtime_type,
            identified_config,
            context,
            is_user_configured=is_user_configured,
            simulate_disk=simulate_disk,
        )
        # Held open, so that it is there when the app has used up `maxclients`.
        self.connection = RedisConnection(name, self.port)

    async def run_command(self, *command: CommandArgument) -> Any:
        """Run a command that is safe to repeat: a fault or `timeout` may have closed our connection."""
        try:
            return await self.connection.execute_command(*command)
        except RedisReplyError:
            raise
        except Unavailable:
            return await self.connection.execute_command(*command)

    async def read_info(self) -> dict[str, str]:
        lines = (await self.run_command("INFO")).decode(errors="replace").splitlines()
        return dict(line.split(":", 1) for line in lines if ":" in line)

    async def read_config(self, name: str) -> str | None:
        return parse_pairs(await self.run_command("CONFIG", "GET", name)).get(name)

    async def make_durable(self) -> None:
        """Persist all data with the configured mechanism, if there is one."""

        async def is_idle() -> bool:
            info = await self.read_info()
            busy = ("aof_rewrite_in_progress", "aof_rewrite_scheduled", "rdb_bgsave_in_progress")
            return all(info.get(name, "0") == "0" for name in busy)

        await self.wait_until("finish writing its files", is_idle)
        if await self.read_config("appendonly") == "no" and await self.read_config("save"):
            await self.run_command("SAVE")

    async def check_health(self) -> None:
        if await self.read_config("syslog-ident") != self._server_id:
            raise Unavailable("another server answers on its port")
        if (await self.read_info())["loading"] != "0":
            raise Unavailable("it is still loading its data")

    async def request_shutdown(self) -> None:
        # A signal could interrupt an fsync that the simulated disk delays, which no real disk would allow.
        if not self.is_serving:
            return await super().request_shutdown()
        try:
            await self.run_command("SHUTDOWN")
        except RedisReplyError:
            raise self.build_unavailable_error("refused to shut down") from None
        except Unavailable:
            pass  # its only answer is to close the connection

    async def disconnect(self) -> None:
        await self.connection.close()
