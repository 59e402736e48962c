"""Rewriting the start of a connection that was redirected to a store."""

import struct
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from queuequake.stores.postgres.login import PostgresLoginRewriter
from queuequake.stores.postgres.roles import PASSWORD
from queuequake.stores.redis.login import RedisLoginRewriter

SPLIT_OFFSETS = st.lists(st.integers(0, 200))
SSL_REQUEST = struct.pack("!ii", 8, 80877103)
PASSWORD_REQUEST, AUTHENTICATION_OK = (b"R" + struct.pack("!ii", 8, code) for code in (3, 0))


def split_chunks(data, offsets):
    bounds = pairwise(sorted({0, len(data), *(offset for offset in offsets if offset < len(data))}))
    return [data[start:end] for start, end in bounds]


def rewrite_requests(rewriter, data, offsets=()):
    return b"".join(map(rewriter.rewrite_requests, split_chunks(data, offsets)))


def encode_commands(text):
    commands = [command.split(" ") for command in text.split("; ")]
    return "".join(
        f"*{len(words)}\r\n" + "".join(f"${len(word)}\r\n{word}\r\n" for word in words) for words in commands
    ).encode()


def encode_startup(parameters):
    return struct.pack("!ii", 9 + len(parameters), 3 << 16) + parameters + b"\0"


def encode_message(kind, body):
    return kind + struct.pack("!i", 4 + len(body)) + body


@pytest.mark.parametrize(
    ("sent", "expected", "database_index"),
    [
        ("AUTH a\r\nb; SELECT 3; GET a", "AUTH default queuequake; SELECT 3; GET a", 3),
        ("PING; auth shop pw", "PING; auth default queuequake", 0),
        ("HELLO 3 AUTH shop pw SETNAME a", "HELLO 3 AUTH default queuequake SETNAME a", 0),
        ("hello 3 setname auth auth shop pw", "hello 3 setname auth auth default queuequake", 0),
        ("HELLO 3; HELLO; AUTH", "HELLO 3; HELLO; AUTH", 0),
        ("SET auth pw; AUTH pw; SELECT 1", "SET auth pw; AUTH pw; SELECT 1", 0),
    ],
)
@given(offsets=SPLIT_OFFSETS)
def test_redis_credentials_are_replaced_in_any_chunks(sent, expected, database_index, offsets):
    rewriter = RedisLoginRewriter()
    assert rewrite_requests(rewriter, encode_commands(sent), offsets) == encode_commands(expected)
    assert rewriter.database_index == database_index


def test_a_large_first_command_is_not_buffered():
    start = encode_commands("SET a " + "x" * 200_000)[:100_000]
    assert rewrite_requests(RedisLoginRewriter(), start, range(0, len(start), 4096)) == start


@given(
    st.lists(st.sampled_from([b"*1", b"*2", b"$4", b"$-1", b"ping", b"\r\n", b"\n"]) | st.binary(max_size=3)),
    SPLIT_OFFSETS,
)
def test_redis_bytes_without_credentials_are_unchanged(parts, offsets):
    data, rewriter = b"".join(parts), RedisLoginRewriter()
    output = rewrite_requests(rewriter, data, offsets)
    assert output == (data if rewriter.is_done else data[: len(output)])


@given(SPLIT_OFFSETS, st.sampled_from([b"", encode_message(b"v", bytes(8))]))
def test_a_postgres_login_is_replaced_in_any_chunks(offsets, negotiation):
    rewriter = PostgresLoginRewriter("role")
    sent = SSL_REQUEST + encode_startup(b"user\0shop\0options\0\0application_name\0web\0")
    expected = encode_startup(b"user\0role\0options\0\0application_name\0web\0database\0postgres\0")
    assert rewrite_requests(rewriter, sent, offsets) == SSL_REQUEST + expected
    replies = b"N" + negotiation + PASSWORD_REQUEST + AUTHENTICATION_OK
    to_client, to_server = zip(*map(rewriter.rewrite_replies, split_chunks(replies, offsets)), strict=True)
    assert b"".join(to_client) == b"N" + negotiation + AUTHENTICATION_OK
    assert b"".join(to_server) == encode_message(b"p", PASSWORD.encode() + b"\0")


def test_a_cancel_request_and_an_error_are_unchanged():
    cancel, error = struct.pack("!iiii", 16, 80877102, 1, 2), encode_message(b"E", b"SFATAL\0\0")
    assert rewrite_requests(PostgresLoginRewriter("role"), cancel, [3, 9]) == cancel
    assert PostgresLoginRewriter("role").rewrite_replies(error) == (error, b"")


@given(
    st.lists(
        st.tuples(
            st.booleans(),
            st.binary() | st.sampled_from([SSL_REQUEST, PASSWORD_REQUEST]) | st.binary().map(encode_startup),
        )
    )
)
def test_a_postgres_client_never_receives_the_password(chunks):
    rewriter = PostgresLoginRewriter("role")
    for is_request, data in chunks:
        output = rewriter.rewrite_requests(data) if is_request else rewriter.rewrite_replies(data)[0]
        assert PASSWORD.encode() not in output
