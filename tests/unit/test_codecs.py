"""Properties of both codecs for arbitrary bytes. tests/integration uses real clients and servers."""

import platform
import struct
import tracemalloc
from itertools import cycle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from queuequake.stores.postgres.codec import PostgresCodec
from queuequake.stores.redis.codec import RedisCodec
from queuequake.stores.shapes import join_shapes, mask_variable_parts
from queuequake.stores.wire import matches_exchange
from wire_capture import decode_conversation, summarize_exchanges

quick_settings = settings(derandomize=True, deadline=None, max_examples=150, database=None)
chunk_sizes = st.lists(st.integers(1, 40), min_size=1, max_size=8)


def encode_blob(data):
    return b"$%d\r\n%s\r\n" % (len(data), data)


def encode_aggregate(kind, parts):
    return b"%s%d\r\n%s" % (kind, len(parts), b"".join(parts))


def encode_command(*words):
    return encode_aggregate(b"*", [encode_blob(word) for word in words])


def encode_message(kind, body=b""):
    return kind + struct.pack("!i", len(body) + 4) + body


STARTUP = struct.pack("!ii", 9, 3 << 16) + b"\0"
READY = encode_message(b"Z", b"I")
HANDSHAKE = [("requests", STARTUP), ("replies", encode_message(b"R", bytes(4)) + READY)]

resp_values = st.recursive(
    st.binary(max_size=20).map(encode_blob)
    | st.sampled_from([b"+OK\r\n", b"-ERR\r\n", b":7\r\n", b"$-1\r\n", b"*-1\r\n", b"_\r\n", b"#t\r\n"]),
    lambda values: (
        st.builds(encode_aggregate, st.sampled_from([b"*", b"~"]), st.lists(values, max_size=3))
        | st.tuples(values, values).map(lambda pair: b"%1\r\n" + b"".join(pair))
        | values.map(lambda value: b"|1\r\n+ttl\r\n:1\r\n" + value)
    ),
    max_leaves=6,
)
words = st.sampled_from(
    b"MULTI EXEC EVAL EVALSHA XREAD STREAMS subscribe unsubscribe message RESET BLMPOP 0 1".split()
) | st.binary(max_size=6)
resp_noise = (
    st.lists(words, max_size=4).map(lambda chosen: encode_command(*chosen))
    | st.lists(words.map(encode_blob), max_size=3).map(lambda parts: encode_aggregate(b">", parts))
    | resp_values
    | st.binary(max_size=8)
)
postgres_noise = st.builds(
    encode_message,
    st.sampled_from([bytes([kind]) for kind in b"PBESQCcfFZDdA"]),
    st.lists(st.sampled_from([b"", b"a", b"COMMIT", b"'", b"\1", b"\xff" * 4, b"UPDATE 0"]), max_size=9).map(
        b"\0".join
    ),
) | st.binary(max_size=8)


def conversations(noise):
    return st.lists(st.tuples(st.sampled_from(["requests", "replies"]), noise), max_size=20)


@quick_settings
@given(st.lists(st.tuples(st.binary(max_size=30), resp_values), max_size=6), chunk_sizes)
def test_every_redis_command_gets_its_reply_for_any_chunk_sizes(pairs, sizes):
    conversation = [
        ("requests", b"".join(encode_command(b"GET", key) for key, _ in pairs)),
        ("replies", b"".join(b">2\r\n+invalidate\r\n_\r\n" + reply for _, reply in pairs)),
    ]
    requests, replies = decode_conversation(RedisCodec(), conversation, cycle(sizes))
    assert requests == replies
    assert [exchange.text for exchange in requests] == [
        f"GET {key.decode(errors='replace')}" for key, _ in pairs
    ]
    assert summarize_exchanges(requests) == summarize_exchanges(
        decode_conversation(RedisCodec(), conversation)[1]
    )


@pytest.mark.parametrize(
    ("codec", "handshake", "noise"),
    [
        (RedisCodec, [], resp_noise),
        (PostgresCodec, [], postgres_noise),
        (PostgresCodec, HANDSHAKE, postgres_noise),
    ],
    ids=["redis", "postgres start-up", "postgres"],
)
@quick_settings
@given(data=st.data(), sizes=chunk_sizes)
def test_garbage_never_raises_and_parses_the_same_for_any_chunk_sizes(codec, handshake, noise, data, sizes):
    conversation = handshake + data.draw(conversations(noise))
    whole, chunked = (
        decode_conversation(codec(), conversation),
        decode_conversation(codec(), conversation, cycle(sizes)),
    )
    assert list(map(summarize_exchanges, whole)) == list(map(summarize_exchanges, chunked))


def test_offsets_withhold_one_redis_exchange_and_none_before_it():
    codec = RedisCodec()
    first, second = encode_command(b"GET", b"a"), encode_command(b"GET", b"b")
    assert codec.feed_requests(first[:6]) == []
    assert [offset for offset, _ in codec.feed_requests(first[6:] + second)] == [0, len(first) - 6]
    before = b"$1\r\na\r\n>1\r\n+push\r\n"
    assert [offset for offset, _ in codec.feed_replies(before + b"_\r\n")] == [0, len(before)]


def test_offsets_withhold_one_postgres_exchange_and_none_before_it():
    codec = PostgresCodec()
    decode_conversation(codec, HANDSHAKE)
    first = encode_message(b"Q", b"BEGIN\0")
    second = (
        encode_message(b"P", b"\0SELECT\0\0\0")
        + encode_message(b"B", bytes(8))
        + encode_message(b"E", bytes(5))
        + encode_message(b"S")
    )
    assert [offset for offset, _ in codec.feed_requests(first + second)] == [0, len(first)]
    before = encode_message(b"C", b"BEGIN\0") + READY + encode_message(b"A", bytes(6))
    after = encode_message(b"1") + encode_message(b"2") + encode_message(b"C", b"SELECT 0\0") + READY
    assert [offset for offset, _ in codec.feed_replies(before + after)] == [0, len(before)]


@pytest.mark.parametrize(("answer", "exchange_count"), [(b"N", 1), (b"S", 0)])
def test_postgres_is_parsed_only_if_encryption_is_refused(answer, exchange_count):
    gss, ssl = (struct.pack("!ii", 8, code) for code in (80877104, 80877103))
    conversation = [("requests", gss), ("replies", b"N"), ("requests", ssl), ("replies", answer), *HANDSHAKE]
    conversation += [("requests", encode_message(b"Q", b"BEGIN\0")), ("replies", READY)]
    assert len(decode_conversation(PostgresCodec(), conversation)[1]) == exchange_count


@pytest.mark.parametrize(
    ("codec", "handshake", "flood"),
    [
        (RedisCodec, b"*2\r\n$3\r\nGET\r\n$999999999\r\n", bytes(1 << 16)),
        (RedisCodec, b"*999999999\r\n", encode_blob(bytes(1 << 12)) * 16),
        (RedisCodec, encode_command(b"MULTI"), encode_command(b"GET", bytes(1 << 16))),
        (RedisCodec, b"", b"x" * (1 << 16)),
        (PostgresCodec, STARTUP + b"Q\x7f\0\0\0", bytes(1 << 16)),
        (PostgresCodec, STARTUP, encode_message(b"B", bytes(1 << 16)) + encode_message(b"E", bytes(5))),
    ],
    ids=["blob", "array", "transaction", "line", "query", "pipeline"],
)
def test_memory_is_bounded(codec, handshake, flood):
    instance = codec()
    tracemalloc.start()
    try:
        for data in [handshake] + [flood] * 200:
            instance.feed_requests(data)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


@quick_settings
@given(st.from_regex(r"[a-z][a-z0-9]{6}-(c[0-9]|[0-9]{6})", fullmatch=True) | st.uuids() | st.integers(0))
def test_job_identifiers_are_masked(name):
    assert mask_variable_parts(f"rq:job:{name}:dependents") == "rq:job:*:dependents"


@pytest.mark.parametrize("name", ["unacked_index", "bull:jobs:wait", "ZRANGEBYSCORE", "moveToFinished"])
def test_words_are_not_masked(name):
    assert mask_variable_parts(name) == name


def test_the_name_of_this_host_is_masked():
    assert mask_variable_parts(f"working:{platform.node()}:4711") == "working:*"


def test_long_shapes_are_short_yet_differ():
    first, second = (join_shapes(["SELECT " + "a, " * 99 + last]) for last in "bc")
    assert first != second
    assert len(first) <= 72


def test_a_match_is_part_of_the_text_or_all_of_the_shape():
    assert matches_exchange("del job:1", "HDEL job:17", "HDEL job:*")
    assert matches_exchange("hdel job:*", "HDEL job:17", "HDEL job:*")
    assert not matches_exchange("job:*", "HDEL job:17", "HDEL job:*")
