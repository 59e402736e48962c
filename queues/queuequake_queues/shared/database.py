"""A PostgreSQL connection that runs named queries with a client-side timeout."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import psycopg
import queuequake
from psycopg.abc import PQGen
from psycopg.errors import _WaitTimeout

from queuequake_queues.shared.options import CommonOptions
from queuequake_queues.shared.queries import Queries
from queuequake_queues.shared.steps import Order, Rejected, Steps, reject_on_errors

type Row = tuple[Any, ...]


class TimeoutConnection(psycopg.Connection[Row]):
    """A connection with `reply_timeout`, since a server-side timeout cannot detect a dropped reply."""

    reply_timeout: float

    @cached_property
    def shared_cursor(self) -> psycopg.Cursor[Row]:
        """One cursor for all statements: creating one adds about 20% to each statement."""
        return self.cursor()

    def wait[T](self, gen: PQGen[T], interval: float = 0.1, timeout: float | None = None) -> T:
        if timeout is not None:
            return super().wait(gen, interval, timeout)
        try:
            return super().wait(gen, interval, self.reply_timeout)
        except _WaitTimeout:
            self.close()
            raise psycopg.OperationalError(f"no reply within {self.reply_timeout:g}s") from None


class DatabaseClient:
    """A lazy connection in autocommit mode. `begin` opens an explicit transaction."""

    def __init__(self, queries: Queries, timeout: float) -> None:
        self.sql = queries.sql
        self.timeout = timeout
        self.current_connection: TimeoutConnection | None = None

    @property
    def connection(self) -> TimeoutConnection:
        # A broken connection stays until `close`: a transaction must never continue on a new one.
        if self.current_connection is None:
            self.current_connection = TimeoutConnection.connect(
                os.environ["DATABASE_URL"],
                autocommit=True,
                connect_timeout=math.ceil(self.timeout),
                # Prepared statements belong to a session, which a pooler does not preserve.
                prepare_threshold=None,
            )
            self.current_connection.reply_timeout = self.timeout
        return self.current_connection

    def run(self, query: str, **params: object) -> list[Row]:
        cursor = self.connection.shared_cursor.execute(self.sql[query].encode(), params)
        return [] if cursor.rownumber is None else cursor.fetchall()

    def begin(self) -> None:
        self.connection.shared_cursor.execute("BEGIN")

    def commit(self) -> None:
        self.connection.shared_cursor.execute("COMMIT")

    def rollback(self) -> None:
        self.connection.shared_cursor.execute("ROLLBACK")

    def close(self) -> None:
        if self.current_connection is not None:
            self.current_connection.close()
            self.current_connection = None


class PostgresSteps[O: CommonOptions](Steps[O]):
    """A queue whose jobs belong to orders in PostgreSQL. It may be mixed with a queue on Redis."""

    errors: tuple[type[Exception], ...] = (*Steps.errors, psycopg.Error)

    def __init__(self, options: O, queries: Queries) -> None:
        super().__init__(options, queries)
        self.db = DatabaseClient(queries, options.timeout)

    def setup(self) -> None:
        super().setup()
        self.db.begin()
        for name in self.db.sql:
            if name.startswith("schema_"):
                self.db.run(name)
        self.db.commit()

    def close(self) -> None:
        super().close()
        self.db.close()

    @contextmanager
    def order_transaction(self, order: Order) -> Iterator[None]:
        """Run the business transaction. Only a failed COMMIT makes the outcome indeterminate."""
        with reject_on_errors(*self.errors):
            self.db.begin()
            self.db.run("place_order", key=order.key)
            yield
            queuequake.point("before-commit", order.key)
            if order.rollback:
                self.db.rollback()
                raise Rejected("the order was rolled back")
        self.db.commit()
        queuequake.point("after-commit", order.key)

    @contextmanager
    def suppress_post_commit_errors(self) -> Iterator[None]:
        """Log and suppress store errors in a post-commit hook, since the order is already committed."""
        try:
            yield
        except self.errors as error:
            self.handle_store_error(error)

    def committed(self) -> list[Row]:
        return self.db.run("orders")
