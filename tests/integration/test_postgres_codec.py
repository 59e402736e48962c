import select
from contextlib import contextmanager

import psycopg
import pytest
from queuequake.stores.postgres.codec import PostgresCodec
from wire_capture import decode_exchanges, record_connection, serve_store

CLAIM = """
    -- Take the oldest; it's ours.
    UPDATE jobs SET state = 'running' WHERE id = %s RETURNING key
"""


@pytest.fixture(scope="module")
def postgres_url():
    with serve_store("postgres") as (_, variables):
        yield variables["DATABASE_URL"]


@pytest.fixture
def direct_connection(postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        connection.execute("DROP TABLE IF EXISTS jobs")
        connection.execute("CREATE TABLE jobs (id int PRIMARY KEY, key text, state text)")
        connection.execute("INSERT INTO jobs VALUES (1, 'k3f9a2b-000001', 'ready')")
        yield connection


@pytest.fixture
def open_recorded_client(postgres_url, direct_connection):
    """A context manager for a connection that first requests SSL, and a list of exchanges filled on exit."""

    @contextmanager
    def connection(**options):
        exchanges = []
        options = {"autocommit": True, "sslmode": "prefer"} | options
        with (
            record_connection(direct_connection.info.port) as (port, conversation),
            psycopg.connect(postgres_url, port=port, **options) as connected,
        ):
            yield connected, exchanges
        assert conversation[1] == ("replies", b"N")
        exchanges += decode_exchanges(PostgresCodec, conversation)

    return connection


def wait_for_result(server):
    # libpq's own wait would keep the GIL from the relay.
    server.flush()
    while server.is_busy():
        select.select([server.socket], [], [])
        server.consume_input()
    return server.get_result()


def summarize_replies(exchanges):
    return [(exchange.shape, exchange.reply) for exchange in exchanges]


@pytest.mark.parametrize(
    "options",
    [{"prepare_threshold": None}, {"prepare_threshold": 0}, {"cursor_factory": psycopg.ClientCursor}],
    ids=["unnamed", "prepared", "simple"],
)
def test_a_statement_has_one_shape_in_every_query_protocol(open_recorded_client, options):
    with open_recorded_client(**options) as (connection, exchanges):
        for job in (1, 2, 1):
            connection.execute(CLAIM, [job])
    shape = "UPDATE jobs SET state = 'running' WHERE id = ? RETURNING key"
    assert summarize_replies(exchanges) == [(shape, "value"), (shape, "empty"), (shape, "value")]
    assert all("UPDATE jobs SET state" in exchange.text for exchange in exchanges)


def test_the_text_includes_the_parameters(open_recorded_client):
    with open_recorded_client() as (connection, exchanges):
        connection.execute("SELECT %t, %b, %b, %s", ["k3f9a2b-000017", "job", 70_000, None])
    assert exchanges[0].text == "SELECT $1, $2, $3, $4 [k3f9a2b-000017, job, 70000, NULL]"


def test_replies_are_classified(open_recorded_client):
    with open_recorded_client(autocommit=False) as (connection, exchanges):
        connection.execute("DELETE FROM jobs WHERE false")
        connection.execute("DELETE FROM jobs")
        connection.execute("SELECT NULL, NULL")
        connection.execute("SELECT NULL, -1", binary=True)
        connection.execute("")
        with pytest.raises(psycopg.DataError):
            connection.execute("SELECT 1 / %s", [0])
        connection.rollback()
    replies = ["ok", "empty", "ok", "empty", "value", "ok", "error", "ok"]
    assert [exchange.reply for exchange in exchanges] == replies


def test_a_pipeline_is_one_exchange_even_when_flushed(open_recorded_client):
    with open_recorded_client() as (connection, exchanges), connection.pipeline():
        assert connection.execute("SELECT key FROM jobs WHERE id = %s", [1]).fetchone()
        for job in (2, 3, 4):
            connection.execute("INSERT INTO jobs VALUES (%s)", [job])
    assert summarize_replies(exchanges) == [
        ("SELECT key FROM jobs WHERE id = ?; INSERT INTO jobs VALUES (?)", "value")
    ]


@pytest.mark.parametrize(("job", "replies"), [(2, ["ok", "empty"]), (1, ["error", "error"])])
def test_a_pipeline_is_split_at_commit(open_recorded_client, job, replies):
    with open_recorded_client() as (connection, exchanges):
        server = connection.pgconn
        server.enter_pipeline_mode()
        for sql in ("BEGIN", f"INSERT INTO jobs VALUES ({job})", "COMMIT", "SELECT 1 WHERE false"):
            server.send_query_params(sql.encode(), None)
        server.pipeline_sync()
        while (
            result := wait_for_result(server)
        ) is None or result.status != psycopg.pq.ExecStatus.PIPELINE_SYNC:
            pass
        server.finish()
    shapes = ["BEGIN; INSERT INTO jobs VALUES (?); COMMIT", "SELECT ? WHERE false"]
    assert summarize_replies(exchanges) == list(zip(shapes, replies, strict=True))


@pytest.mark.parametrize("extended", [False, True], ids=["simple", "extended"])
@pytest.mark.parametrize(("row", "reply"), [(b"2\n", "ok"), (b"two\n", "error")])
def test_copy(open_recorded_client, extended, row, reply):
    with open_recorded_client() as (connection, exchanges):
        server = connection.pgconn
        sql = b"COPY jobs (id) FROM STDIN"
        server.send_query_params(sql, None) if extended else server.send_query(sql)
        assert wait_for_result(server).status == psycopg.pq.ExecStatus.COPY_IN
        server.put_copy_data(row)
        server.put_copy_end()
        while wait_for_result(server):
            pass
        with connection.cursor().copy("COPY jobs TO STDOUT") as copy:
            assert list(copy)
        connection.execute("SELECT 1 WHERE false")
    assert [exchange.reply for exchange in exchanges] == [reply, "value", "empty"]


def test_notifications_and_notices_belong_to_no_exchange(open_recorded_client, direct_connection):
    with open_recorded_client() as (connection, exchanges):
        connection.execute("LISTEN jobs")
        direct_connection.execute("NOTIFY jobs, 'wake'")
        assert list(connection.notifies(stop_after=1))
        connection.execute("DROP TABLE IF EXISTS absent")
    assert summarize_replies(exchanges) == [("LISTEN jobs", "ok"), ("DROP TABLE IF EXISTS absent", "ok")]


def test_parsing_continues_after_a_truncated_parameter(open_recorded_client):
    with open_recorded_client() as (connection, exchanges):
        connection.execute("SELECT %s, %s", ["x" * 150_000, "y"])
        connection.execute("SELECT 1 WHERE false")
    assert summarize_replies(exchanges) == [("SELECT ?", "value"), ("SELECT ? WHERE false", "empty")]
    assert len(exchanges[0].text) < 150_000
