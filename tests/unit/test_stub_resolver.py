"""The stub name server, without sockets. An exception in it would end the trial."""

import dns.message
from hypothesis import given, settings
from hypothesis import strategies as st
from queuequake import limits
from queuequake.platform.sandbox.network.hosts import HostTable
from queuequake.platform.sandbox.network.resolver import StubResolver

QUERIES = [
    dns.message.make_query(name, record_type, id=1, use_edns=use_edns, pad=pad).to_wire()
    for name in ("db.example.test", ".", "1.0.0.127.in-addr.arpa", ".".join(["a" * 61] * 4))
    for record_type in ("A", "AAAA", "PTR", "SRV")
    for use_edns, pad in ((False, 0), (True, 128))
]


def create_resolver():
    return StubResolver(supervisor=None, hosts=HostTable([], lookup=None, allow=None))


def get_replies(resolver, data):
    replies = []
    resolver.answer_query(data, replies.append)
    return replies


def resolve_name(resolver, name):
    (reply,) = get_replies(resolver, dns.message.make_query(name, "A").to_wire())
    return [record.address for records in dns.message.from_wire(reply).answer for record in records]


@settings(derandomize=True, max_examples=400)
@given(st.sampled_from(QUERIES), st.dictionaries(st.integers(2, 60), st.integers(0, 255), max_size=4))
def test_a_corrupted_query_gets_at_most_one_reply(query, replaced_bytes):
    data = bytes(replaced_bytes.get(index, byte) for index, byte in enumerate(query))
    replies = get_replies(create_resolver(), data)
    assert [reply[:2] for reply in replies] in ([[query[:2]]] if data == query else [[], [query[:2]]])


def test_each_name_keeps_an_address_of_its_own_up_to_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "HOST_NAMES", 2)
    resolver = create_resolver()
    answers = [resolve_name(resolver, f"{label}.example.test") for label in "abcA"]
    assert answers == [["127.113.0.1"], ["127.113.0.2"], [], ["127.113.0.1"]]
