import bz2
import gzip
import json
import lzma
import os
import pickle
import uuid
import zlib
from compression import zstd
from dataclasses import dataclass

import msgspec
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from queuequake_queues.presets.reading import payloads, pickles

seeded = settings(derandomize=True, deadline=None, max_examples=150)
words = st.text("abc-019é", min_size=1)
trees = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | words,
    lambda inner: st.lists(inner) | st.dictionaries(words, inner),
    max_leaves=20,
)
serializers = st.sampled_from(
    [
        lambda tree: json.dumps(tree).encode(),
        msgspec.msgpack.encode,
        *(lambda tree, protocol=protocol: pickle.dumps(tree, protocol) for protocol in range(6)),
    ]
)
compressors = st.sampled_from(
    [bytes, zlib.compress, gzip.compress, bz2.compress, lzma.compress, zstd.compress]
)


@dataclass(frozen=True)
class Order:
    sku: str


def values(data):
    return set(payloads.build_entry("ready", payloads.decode_container(data)).values)


@seeded
@given(trees, serializers, compressors)
def test_every_serializer_and_compression_is_read(tree, serialize, compress):
    assert payloads.decode_container(compress(serialize([tree]))) == [tree]


@seeded
@given(st.binary(), serializers, st.integers(2, 40))
def test_damaged_payloads_are_unreadable_and_never_raise(noise, serialize, cut):
    whole = serialize([{"key": "a" * 40}, (1, 2.5)])
    assert payloads.decode_container(whole[:cut]) is None
    assert isinstance(payloads.decode_container(whole[:cut] + noise), list | dict | None)


@pytest.mark.parametrize("protocol", range(6))
def test_objects_in_a_pickle_give_up_their_fields(protocol):
    row = uuid.UUID(int=2**100)
    arguments = [Order("a"), {Order("b"): {"c"}}, frozenset({"d"}), row]
    assert values(pickle.dumps(arguments, protocol)) >= {"a", "b", "c", "d", str(row)}


def test_a_pickle_is_never_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    assert pickles.parse_pickle(pickle.dumps(Trap())) == [str(tmp_path / "sprung")]
    assert not (tmp_path / "sprung").exists()


def test_a_cycle_is_read_once():
    cycle = ["key"]
    cycle.append(cycle)
    assert payloads.build_entry("ready", payloads.decode_container(pickle.dumps(cycle))).values == ["key"]


@pytest.mark.parametrize(
    ("argument", "spelling"),
    [
        (17, "17"),
        (17.0, "17"),
        ('{"order": [17]}', "17"),
        ("gid://shop/Order/17", "17"),
        ("0123456789abcdef0123456789abcdef", "01234567-89ab-cdef-0123-456789abcdef"),
        ({"int": 3, "id": "17"}, "17"),
    ],
)
def test_an_id_is_found_as_the_app_would_write_it(argument, spelling):
    assert spelling in values(json.dumps([argument]).encode())


def test_a_flag_is_not_taken_for_a_row_id():
    assert values(b"[true, false, null]") == {""}


@seeded
@given(st.lists(st.none() | st.booleans() | st.integers(0, 99), max_size=5), st.permutations("abc"))
def test_the_index_of_a_value_depends_only_on_its_position_in_the_arguments(args, names):
    entry = payloads.build_entry("ready", [[*args, "last"], {name: name.upper() for name in names}])
    assert entry.values[len(args) :][:4] == ["last", "A", "B", "C"]


@seeded
@given(trees, serializers, compressors)
def test_a_result_can_be_a_scalar(tree, serialize, compress):
    # MessagePack encodes 48 to 57 as the digits that JSON uses for 0 to 9.
    assume(serialize is not msgspec.msgpack.encode or tree not in range(48, 58))
    assert payloads.decode_value(compress(serialize(tree))) == tree


def test_text_that_starts_with_a_number_is_not_json():
    assert payloads.decode_value(b"1a2b3c4d-1\n...\n") is payloads.UNREADABLE
