"""Streaming the rows of a library's tables, from every database and schema."""

import os
from collections.abc import Iterator, Sequence
from typing import Any, LiteralString, NamedTuple

import psycopg
from psycopg import sql

_DATABASES = "SELECT datname FROM pg_database WHERE datallowconn AND NOT datistemplate AND datconnlimit <> -2"
# A partition's rows are read through its parent.
_TABLES = """
SELECT n.nspname, c.relname
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND c.relpersistence <> 't' AND c.relname ~ %s
  AND %s::name[] <@ ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid)
"""


class TableQuery(NamedTuple):
    """`query` runs on each table whose name matches `name_pattern` and which has `columns`.

    It can refer to `{table}`, to its `{schema}`, and to the text array `{ids}`.
    """

    name_pattern: str
    columns: Sequence[str]
    query: LiteralString
    ids: Sequence[str] = ()


def read_rows(*sources: TableQuery) -> Iterator[tuple[Any, ...]]:
    """Yield the rows of all `sources` one at a time, from one snapshot of each database."""
    url = os.environ["DATABASE_URL"]
    with psycopg.connect(url) as connection:
        other_databases = [
            name for (name,) in connection.execute(_DATABASES) if name != connection.info.dbname
        ]
        connection.rollback()
        yield from _read_database(connection, sources)
    for name in other_databases:
        with psycopg.connect(url, dbname=name) as connection:
            yield from _read_database(connection, sources)


def _read_database(
    connection: psycopg.Connection, sources: Sequence[TableQuery]
) -> Iterator[tuple[Any, ...]]:
    # One snapshot, or a job that moves from one table to another could be seen in neither.
    connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
    connection.read_only = True
    for source in sources:
        for schema, table in connection.execute(
            _TABLES, (source.name_pattern, list(source.columns))
        ).fetchall():
            names = {"schema": sql.Identifier(schema), "table": sql.Identifier(schema, table)}
            query = sql.SQL(source.query).format(**names, ids=sql.Literal(list(source.ids)))
            yield from connection.cursor().stream(query)
