import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from queuequake.stores.key_search import KeySearch


def find_names(names, data):
    search = KeySearch(names)
    search.scan_data("location", data)
    return set(search.locations)


@pytest.mark.parametrize(
    ("name", "data", "expected"),
    [
        ("7", b'{"id":7}', True),
        ("7", b"order:7", True),
        ("7", b"7", True),
        ("7", b"17 70 a7 1.7 a1b2c3d4-7", False),
        ("a:(7", b"x a:(7 y", True),
        ("é", "x é".encode(), True),
        ("1a2b3c4d-1", b"key=x1a2b3c4d-1y", True),
        ("1a2b3c4d-1", b"1a2b3c4d-10 21a2b3c4d-1", False),
        ("1a2b3c4d-1", rb"\\214\\0121a2b3c4d-1\\224", True),
    ],
)
def test_a_short_name_must_be_a_token_and_a_long_one_must_not_extend_a_number(name, data, expected):
    assert find_names([name], data) == ({name} if expected else set())


@settings(derandomize=True, deadline=None)
@given(st.sets(st.text("ab1:", min_size=1, max_size=10), max_size=40), st.data())
def test_many_names_give_the_result_of_a_naive_search(names, data):
    text = "".join(data.draw(st.lists(st.sampled_from([*sorted(names), " ", "1", "a"]))))

    def occurs_in_text(name):
        if len(name) < 8:
            return re.search(rf"(?<!\w){name}(?!\w)", text)
        return re.search(rf"(?!(?<=\d)\d){name}(?!(?<=\d)\d)", text)

    assert find_names(names, text.encode()) == set(filter(occurs_in_text, names))


def test_a_name_has_at_most_five_distinct_locations():
    search = KeySearch(["7"])
    for location in "aabcdefg":
        search.scan_data(location, b"7")
    assert search.locations == {"7": list("abcde")}
    assert not search.has_match(b"7")
