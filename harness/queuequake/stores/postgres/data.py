"""Reading the size and the content of the app's tables."""

from collections import defaultdict
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from operator import itemgetter

lazy import psycopg

from queuequake.stores.key_search import KeySearch
from queuequake.stores.postgres.node import PostgresConnection

_PAGE_BYTES = 1 << 18  # rows are searched together, since each search has a fixed cost
# 16384 is the first id that initdb does not use.
_TABLES = "pg_class WHERE oid >= 16384 AND relkind = 'r' AND relpersistence <> 't'"
_ACTIVITY_QUERY = """
    SELECT NULL, count(*), count(*) FILTER (WHERE wait_event_type = 'Lock') FROM pg_stat_get_activity(NULL)
    WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()
"""
_TABLE_SIZES_QUERY = f"SELECT relname, pg_table_size(oid), pg_indexes_size(oid) FROM {_TABLES}"
_INDEX_SIZES_QUERY = f"""
    SELECT relname, pg_table_size(oid) FROM pg_class
    WHERE oid IN (SELECT indexrelid FROM pg_index WHERE indrelid IN (SELECT oid FROM {_TABLES}))
"""
# The statistics views lag by a second or more, so pgstattuple counts. Its function is declared for this
# transaction alone, which leaves the app's database without an extension that it did not ask for.
_TUPLE_COUNTS_QUERY = f"""
    CREATE FUNCTION pg_temp.tuples(
        regclass, OUT table_len int8, OUT live int8, OUT live_len int8, OUT live_percent float8,
        OUT dead int8, OUT dead_len int8, OUT dead_percent float8, OUT free int8, OUT free_percent float8
    ) AS '$libdir/pgstattuple', 'pgstattuplebyid_v1_5' LANGUAGE C;
    SELECT relname, live, dead FROM (SELECT oid, relname FROM {_TABLES}) AS tables, pg_temp.tuples(oid)
"""


async def measure_tables(connection: PostgresConnection) -> dict[str, float]:
    """Return each metric's total, and its value for each table or index, as in `dead_tuples.jobs`."""
    metrics = defaultdict[str, float](int)
    for query, names, has_total in (
        (_ACTIVITY_QUERY, ("connections", "lock_waits"), True),
        (_TABLE_SIZES_QUERY, ("table_size", "index_size"), True),
        (_INDEX_SIZES_QUERY, ("index_size",), False),
        (_TUPLE_COUNTS_QUERY, ("live_tuples", "dead_tuples"), True),
    ):
        async with _try_read_transaction(connection):
            cursor = await connection.execute(query)
            await cursor.set_result(-1)
            rows = await cursor.fetchall()
            for column, name in enumerate(names, start=1):
                if has_total:
                    metrics[name] = sum(row[column] or 0 for row in rows)
                for row in filter(itemgetter(0), rows):
                    metrics[f"{name}.{row[0].lower()}"] += row[column] or 0
    return dict(metrics)


async def find_keys(connection: PostgresConnection, keys: Collection[str]) -> dict[str, list[str]]:
    search = KeySearch(keys)
    for (table,) in await (await connection.execute(f"SELECT oid::regclass::text FROM {_TABLES}")).fetchall():
        # The server has quoted the name.
        async with (
            _try_read_transaction(connection),
            connection.cursor().copy(f"COPY {table} TO STDOUT") as rows,
        ):
            page = bytearray()
            async for row in rows:
                page += row
                if len(page) >= _PAGE_BYTES:
                    search.scan_data(f"table {table}", bytes(page))
                    page.clear()
            search.scan_data(f"table {table}", bytes(page))
    return search.locations


@asynccontextmanager
async def _try_read_transaction(connection: PostgresConnection) -> AsyncIterator[None]:
    """Run a transaction that is rolled back. A lock timeout or a missing pgstattuple is ignored."""
    errors = psycopg.errors
    with suppress(errors.LockNotAvailable, errors.UndefinedFile, errors.UndefinedTable):
        async with connection.transaction(force_rollback=True):
            await connection.execute(
                "SET LOCAL lock_timeout = '500ms'; SET LOCAL statement_timeout = 0;"
                "SET LOCAL bytea_output = escape"
            )
            yield
