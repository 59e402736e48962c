"""Real stores for tests of the stores themselves, with no engine around them."""

import asyncio
import functools
import multiprocessing
import pickle
import tempfile
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import psycopg
import redis.asyncio
import uvloop
from queuequake.platform import linux
from queuequake.platform.logs import ProcessLog
from queuequake.platform.processes import adopt_orphans
from queuequake.stores import STORES
from queuequake.stores.store import StoreContext, StoreSpec
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff


def run_in_trial_process(test):
    """Run an async test as a trial runs: in a forked process that adopts orphans, and must leave none."""

    def run(arguments):
        adopt_orphans()
        uvloop.run(asyncio.wait_for(test(**arguments), 120))
        assert not linux.list_children(multiprocessing.current_process().pid)

    @functools.wraps(test)
    def run_forked(**arguments):
        child = multiprocessing.get_context("fork").Process(target=run, args=(arguments,))
        child.start()
        child.join()
        assert child.exitcode == 0, "the traceback is in the captured stderr"

    return run_forked


def create_store(name, settings=None, **changes):
    spec = {"topology": {}, "version": None, "image": None, "runtime": "process", "simulate_disk": False}
    return STORES[name](StoreSpec(settings=settings or {}, **spec | changes))


class TcpRelay:
    """A TCP relay that stops forwarding while `connected` is clear."""

    def __init__(self):
        self.connected = asyncio.Event()
        self.connected.set()

    async def open(self, _name, target):
        async def forward(reader, writer):
            with suppress(OSError, RuntimeError):
                while data := await reader.read(1 << 16):
                    await self.connected.wait()
                    writer.write(data)
            writer.close()

        async def relay(reader, writer):
            try:
                upstream_reader, upstream_writer = await asyncio.open_connection("127.0.0.1", target())
                await asyncio.gather(forward(reader, upstream_writer), forward(upstream_reader, writer))
            except OSError, asyncio.CancelledError:
                writer.close()

        self._server = await asyncio.start_server(relay, "127.0.0.1", 0)
        return self._server.sockets[0].getsockname()[1]


@asynccontextmanager
async def open_store(name, settings=None, *, link=None, **changes):
    store = create_store(name, settings, **changes)
    store.install_dependencies()
    store = pickle.loads(pickle.dumps(store))
    with tempfile.TemporaryDirectory(prefix="queuequake-test-", dir="/tmp") as temporary_directory:
        Path(temporary_directory).chmod(0o711)
        context = StoreContext(
            temporary_directory=Path(temporary_directory),
            open_log=lambda log: ProcessLog(Path(temporary_directory, f"{log}.log")),
            open_link=(link or TcpRelay()).open,
        )
        try:
            await store.open(context)
            yield store
        finally:
            await store.close()


async def run_redis_command(store, *arguments):
    """One Redis command, on a connection of its own, as the app would send it."""
    url = store.build_environment(store.port)["REDIS_URL"]
    async with redis.asyncio.from_url(url, retry=Retry(NoBackoff(), 0), decode_responses=True) as client:
        return await client.execute_command(*arguments)


async def connect_to_postgres(store, **options):
    url = store.build_environment(store.port, **options)["DATABASE_URL"]
    return await psycopg.AsyncConnection.connect(url, autocommit=True)


async def query_scalar(store, query):
    """The first value that a query gives, on a connection of its own, as the app would send it."""
    async with await connect_to_postgres(store) as connection:
        cursor = await connection.execute(query)
        return (await cursor.fetchone())[0] if cursor.description else None


async def wait_until(predicate):
    async with asyncio.timeout(60):
        while not await predicate():
            await asyncio.sleep(0.02)
