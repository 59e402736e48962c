"""The values of `sink:`, which decide whether a delivery's effect is applied."""

from abc import ABC, abstractmethod
from typing import ClassVar

lazy import psycopg

lazy from queuequake.stores.store import Store

IDEMPOTENCY_POLICIES: dict[str, type[IdempotencyPolicy]] = {}


class IdempotencyPolicy(ABC):
    """`find_owner` and `claim_key` return the job that already owns the idempotency key, or None."""

    store_name: ClassVar[str | None] = None  # the kind of server that it needs, which no fault can reach
    preload: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, name: str) -> None:
        IDEMPOTENCY_POLICIES[name] = cls

    def __init__(self) -> None:
        self._owners: dict[str, str] = {}

    async def open(self, store: Store) -> None:  # noqa: B027 (most policies need no server)
        pass

    def find_owner(self, key: str) -> str | None:
        """Called as the delivery arrives."""
        return self._owners.get(key)

    @abstractmethod
    async def claim_key(self, key: str, job_key: str, earlier_owner: str | None) -> str | None:
        """Called after the work, with the result of `find_owner`. None means that the effect is applied."""


class AtomicPolicy(IdempotencyPolicy, name="idempotent"):
    async def claim_key(self, key: str, job_key: str, earlier_owner: str | None) -> str | None:
        owner = self._owners.get(key)
        self._owners.setdefault(key, job_key)
        return owner


class PlainPolicy(IdempotencyPolicy, name="plain"):
    async def claim_key(self, key: str, job_key: str, earlier_owner: str | None) -> str | None:
        return None


class CheckThenWritePolicy(IdempotencyPolicy, name="check-then-write"):
    async def claim_key(self, key: str, job_key: str, earlier_owner: str | None) -> str | None:
        self._owners.setdefault(key, job_key)
        return earlier_owner


class UniqueKeyPolicy(IdempotencyPolicy, name="postgres"):
    """The key and the effect are written by one statement, so in one transaction."""

    store_name = "postgres"
    preload = ("psycopg",)

    async def open(self, store: Store) -> None:
        url = store.build_environment(store.port)["DATABASE_URL"]
        self._connection = await psycopg.AsyncConnection.connect(url, autocommit=True)
        await self._connection.execute("CREATE TABLE seen (key bytea PRIMARY KEY, job bytea NOT NULL)")
        await self._connection.execute("CREATE TABLE effects (job bytea NOT NULL)")

    async def claim_key(self, key: str, job_key: str, earlier_owner: str | None) -> str | None:
        cursor = await self._connection.execute(
            """WITH claimed AS (INSERT INTO seen VALUES (%(key)s, %(job)s)
                                ON CONFLICT DO NOTHING RETURNING job),
                    applied AS (INSERT INTO effects SELECT job FROM claimed)
               SELECT job FROM seen WHERE key = %(key)s""",
            {"key": key.encode(), "job": job_key.encode()},
        )
        # The statement does not see its own insert, so a row is an earlier delivery's.
        row = await cursor.fetchone()
        return row[0].decode() if row else None
