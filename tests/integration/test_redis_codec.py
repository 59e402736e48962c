import socket
from contextlib import contextmanager

import pytest
import redis
from queuequake.stores.redis.codec import RedisCodec
from wire_capture import decode_conversation, decode_exchanges, record_connection, serve_store


@pytest.fixture(scope="module")
def redis_port():
    with serve_store("redis") as (port, _):
        yield port


@pytest.fixture
def direct_client(redis_port):
    with redis.Redis(host="127.0.0.1", port=redis_port) as client:
        client.flushall()
        yield client


@pytest.fixture(params=[2, 3], ids=["resp2", "resp3"])
def open_recorded_client(request, redis_port, direct_client):
    """A context manager for a client, and a list of its post-handshake exchanges, filled on exit."""

    @contextmanager
    def client():
        exchanges = []
        with (
            record_connection(redis_port) as (port, conversation),
            redis.Redis(host="127.0.0.1", port=port, protocol=request.param) as connected,
        ):
            yield connected, exchanges
        found = decode_exchanges(RedisCodec, conversation)
        exchanges += [exchange for exchange in found if not exchange.text.startswith(("HELLO", "CLIENT"))]

    return client


def summarize_replies(exchanges):
    return [(exchange.shape, exchange.reply) for exchange in exchanges]


def test_commands_are_paired_with_their_replies(open_recorded_client):
    with open_recorded_client() as (client, exchanges):
        client.brpop("jobs", 0.01)
        client.lpush("jobs", "k3f9a2b-000017")
        client.blmove("jobs", "running:worker-12", 1)
        client.set("lock:k3f9a2b-000017", "x")
        client.hgetall("nothing")
        with pytest.raises(redis.ResponseError):
            client.incr("running:worker-12")
        client.blpop(["mail", "jobs"], 0.01)
    assert summarize_replies(exchanges) == [
        ("BRPOP jobs", "empty"),
        ("LPUSH jobs", "value"),
        ("BLMOVE jobs running:worker-*", "value"),
        ("SET lock:*", "ok"),
        ("HGETALL nothing", "empty"),
        ("INCRBY running:worker-*", "error"),
        ("BLPOP jobs", "empty"),
    ]
    assert exchanges[1].text == "LPUSH jobs k3f9a2b-000017"


def test_stream_reads_that_find_nothing_are_empty(open_recorded_client, direct_client):
    direct_client.xgroup_create("jobs", "all", "0", mkstream=True)
    with open_recorded_client() as (client, exchanges):
        for _ in range(2):
            client.xreadgroup("all", "w1", {"jobs": ">"})
            client.xreadgroup("all", "w1", {"jobs": "0"})
            client.xautoclaim("jobs", "all", "w2", 0)
            direct_client.xadd("jobs", {"key": "k3f9a2b-000017"})
    shapes = ["XREADGROUP jobs >", "XREADGROUP jobs *", "XAUTOCLAIM jobs"]
    assert summarize_replies(exchanges) == [
        (shape, reply) for reply in ("empty", "value") for shape in shapes
    ]


def test_a_transaction_is_one_exchange_and_a_pipeline_is_several(open_recorded_client):
    with open_recorded_client() as (client, exchanges):
        for transaction in (True, False):
            client.pipeline(transaction=transaction).zadd("index", {"a": 1}).hset("held", "7", "b").execute()
    assert summarize_replies(exchanges) == [
        ("MULTI; ZADD index; HSET held *; EXEC", "value"),
        ("ZADD index", "value"),
        ("HSET held *", "value"),
    ]


def test_a_transaction_that_its_watch_aborts_is_empty(open_recorded_client, direct_client):
    with open_recorded_client() as (client, exchanges), client.pipeline() as pipeline:
        pipeline.watch("contested")
        direct_client.set("contested", 1)
        pipeline.multi()
        with pytest.raises(redis.WatchError):
            pipeline.set("contested", 2).execute()
    assert summarize_replies(exchanges) == [
        ("WATCH contested", "ok"),
        ("MULTI; SET contested; EXEC", "empty"),
    ]


def test_a_script_has_one_shape_whether_sent_whole_or_by_digest(open_recorded_client, direct_client):
    script = "if ARGV[1] == 'fetch' then return {0, 0, {}} end return {ARGV[2]}"
    digest = direct_client.script_load(script)
    with open_recorded_client() as (client, exchanges):
        client.eval(script, 1, "jobs:12", "fetch", "a")
        client.evalsha(digest, 1, "jobs:13", "fetch", "b")
        client.evalsha(digest, 1, "jobs:13", "ack", "b")
    fetch, ack = (f"EVALSHA {digest[:8]} jobs:* {verb}" for verb in ("fetch", "ack"))
    assert summarize_replies(exchanges) == [(fetch, "empty"), (fetch, "empty"), (ack, "value")]


def test_messages_belong_to_no_exchange(open_recorded_client, direct_client):
    with open_recorded_client() as (client, exchanges), client.pubsub() as listener:

        def expect_messages(*kinds):
            assert [listener.get_message(timeout=30)["type"] for _ in kinds] == list(kinds)

        listener.subscribe("a", "b", "c")
        listener.psubscribe("a*")
        expect_messages("subscribe", "subscribe", "subscribe", "psubscribe")
        direct_client.publish("a", "news")
        listener.unsubscribe()
        expect_messages("message", "pmessage", "unsubscribe", "unsubscribe", "unsubscribe")
        listener.unsubscribe()
        listener.punsubscribe()
        expect_messages("unsubscribe", "punsubscribe")
        direct_client.rpush("lookalike", "message", "a", "news")
        listener.connection.send_command("LRANGE", "lookalike", 0, -1)
        listener.connection.read_response()
    assert summarize_replies(exchanges) == [
        ("SUBSCRIBE a", "ok"),
        ("PSUBSCRIBE a*", "ok"),
        ("UNSUBSCRIBE", "ok"),
        ("UNSUBSCRIBE", "ok"),
        ("PUNSUBSCRIBE", "ok"),
        ("LRANGE lookalike", "value"),
    ]


def test_parsing_continues_after_a_truncated_value(open_recorded_client):
    with open_recorded_client() as (client, exchanges):
        client.set("big", b"*3\r\n$" * 30_000)
        client.get("big")
        client.get("nothing")
    assert summarize_replies(exchanges) == [("SET big", "ok"), ("GET big", "value"), ("GET nothing", "empty")]
    assert len(exchanges[0].text) < 150_000


def record_requests(port, requests, last_reply):
    with (
        record_connection(port) as (proxy_port, conversation),
        socket.create_connection(("127.0.0.1", proxy_port)) as client,
        client.makefile("rb") as replies,
    ):
        client.sendall(requests)
        while replies.readline() != last_reply:
            pass
    return conversation


def test_inline_commands(redis_port, direct_client):
    conversation = record_requests(redis_port, b"\r\nset a 1\n*0\r\nGET b\r\nPING\r\n", b"+PONG\r\n")
    found = decode_exchanges(RedisCodec, conversation)
    assert summarize_replies(found) == [("SET a", "ok"), ("GET b", "empty"), ("PING", "ok")]


def test_invalidations_belong_to_no_exchange(redis_port, direct_client):
    requests = b"HELLO 3\r\nCLIENT TRACKING ON\r\nGET a\r\nSET a 1\r\nGET b\r\nPING\r\n"
    conversation = record_requests(redis_port, requests, b"+PONG\r\n")
    assert any(b"invalidate" in data for _, data in conversation)
    found = decode_exchanges(RedisCodec, conversation)[2:]
    assert summarize_replies(found) == [
        ("GET a", "empty"),
        ("SET a", "ok"),
        ("GET b", "empty"),
        ("PING", "ok"),
    ]


def test_parsing_stops_once_replies_are_disabled(redis_port, direct_client):
    conversation = record_requests(redis_port, b"CLIENT REPLY SKIP\r\nGET a\r\nPING\r\n", b"+PONG\r\n")
    assert decode_conversation(RedisCodec(), conversation)[1] == []
