"""One running PostgreSQL, with the harness's own connection to it."""

import re
import signal
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any
lazy import asyncio

lazy import psycopg

from queuequake.errors import Unavailable
from queuequake.platform.runtimes.server_runtime import LOOPBACK, ServerRuntime
from queuequake.stores.postgres.launch_config import PostgresLaunchConfig
from queuequake.stores.postgres.roles import ADMIN_ROLE, DATABASE
from queuequake.stores.server import SERVER_TIMEOUT, ServerProcess
from queuequake.stores.store import StoreContext

type PostgresConnection = psycopg.AsyncConnection[tuple[Any, ...]]

# libpq takes whatever is not given from the environment, which is the caller's and may be production's.
_CONNECTION_DEFAULTS = {
    "sslmode": "disable",
    "sslnegotiation": "postgres",
    "sslrootcert": "",
    "gssencmode": "disable",
    "channel_binding": "disable",
    "require_auth": "!none",
    "target_session_attrs": "any",
    "options": "",
}
_COUNTED_LOG_LINE = re.compile(
    r"(?P<lock_waits>LOG:  process \d+ acquired )"
    r"|(?P<refused_connections>FATAL:  (?:sorry, too many clients|remaining connection slots))"
)


async def connect(port: int, user: str, password: str, database: str = DATABASE) -> PostgresConnection:
    address: dict[str, str | int] = {"host": LOOPBACK, "hostaddr": LOOPBACK, "port": port, "dbname": database}
    conninfo = psycopg.conninfo.make_conninfo(
        "",
        **address,
        **_CONNECTION_DEFAULTS,
        user=user,
        password=password,
        client_encoding="UTF8",
        application_name="queuequake",
    )
    return await psycopg.AsyncConnection.connect(conninfo, autocommit=True, prepare_threshold=None)


@asynccontextmanager
async def translate_errors(name: str) -> AsyncIterator[None]:
    """Convert a server error or a timeout into Unavailable."""
    try:
        async with asyncio.timeout(SERVER_TIMEOUT):
            yield
    except psycopg.Error as error:
        raise Unavailable(f"{name} answered: {str(error).strip()}") from error
    except TimeoutError:
        raise Unavailable(f"{name} did not answer within {SERVER_TIMEOUT:g}s") from None


class PostgresNode(ServerProcess):
    ready_line = "database system is ready to accept"

    def __init__(
        self,
        name: str,
        runtime_type: type[ServerRuntime],
        launch_config: PostgresLaunchConfig,
        context: StoreContext,
        *,
        is_user_configured: bool,
        simulate_disk: bool,
    ) -> None:
        super().__init__(
            name,
            runtime_type,
            launch_config,
            context,
            is_user_configured=is_user_configured,
            simulate_disk=simulate_disk,
        )
        self._password = launch_config.password
        # Held open, so that it is there when the app has used up `max_connections`.
        self._connection: PostgresConnection | None = None
        self.log_counts = Counter[str]()

    @asynccontextmanager
    async def acquire_connection(self) -> AsyncIterator[PostgresConnection]:
        async with translate_errors(self.name):
            if self._connection:
                # A fault or one of the server's timeouts may have closed it.
                try:
                    await self._connection.execute("")
                except psycopg.Error:
                    await self.disconnect()
            if not self._connection:
                self._connection = await connect(self.port, ADMIN_ROLE, self._password)
            yield self._connection

    async def run_query(
        self, query: str, parameters: Sequence[object] | None = None
    ) -> list[tuple[Any, ...]]:
        async with self.acquire_connection() as connection:
            cursor = await connection.execute(query, parameters)
            return await cursor.fetchall() if cursor.description else []

    async def evaluate_condition(self, condition: str, *parameters: object) -> bool:
        return bool((await self.run_query(f"SELECT {condition}", parameters))[0][0])

    async def read_settings(self, names: list[str]) -> dict[str, str]:
        return dict(
            await self.run_query(
                "SELECT name, current_setting(name) FROM unnest(%s::text[]) AS name", [names]
            )
        )

    async def flush_wal(self) -> str:
        """Write out the commits that did not wait for it, and return the position that covers them."""
        # A commit of our own flushes all before it, and costs far less than a checkpoint. It needs a
        # record of its own to be flushed, so the message goes to the WAL, where only logical decoding looks.
        async with self.acquire_connection() as connection, connection.transaction():
            await connection.execute("SET LOCAL synchronous_commit = local")
            cursor = await connection.execute("SELECT pg_logical_emit_message(true, 'queuequake', '')::text")
            [(position,)] = await cursor.fetchall()
        return str(position)

    async def check_health(self) -> None:
        # No other server takes this password.
        await self.run_query("SELECT")

    async def request_shutdown(self) -> None:
        # A fast shutdown. SIGTERM would wait for every client to leave.
        await self.runtime.send_signal(signal.SIGINT)

    def handle_log_line(self, line: str) -> None:
        if match := _COUNTED_LOG_LINE.search(line):
            self.log_counts[str(match.lastgroup)] += 1

    async def disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()
