"""The toxics' options, and where the server comes from."""

import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from queuequake.errors import Unavailable
from queuequake.faults.toxiproxy import binary
from queuequake.faults.toxiproxy.toxics import ATTRIBUTES, parse_toxic
from queuequake.platform import cache


@pytest.mark.parametrize(
    ("kind", "attributes", "expected"),
    [
        ("latency", {"latency": "1.5s", "jitter": "20"}, {"latency": 1500, "jitter": 20}),
        ("slicer", {"average_size": "3", "delay": "2ms"}, {"average_size": 3, "delay": 2000}),
        ("timeout", {}, {}),
        ("packet_loss", {"loss_rate": "0.25"}, {"loss_rate": 0.25}),
    ],
)
def test_attributes_reach_the_server_in_its_own_units(kind, attributes, expected):
    assert parse_toxic(kind, "upstream", attributes).attributes == expected


@pytest.mark.parametrize(
    ("kind", "attributes", "message"),
    [
        ("latancy", {}, "did you mean 'latency'"),
        ("latency", {"jiter": "5"}, "did you mean 'jitter'"),
        ("latency", {}, "would do nothing"),
        ("latency", {"latency": "10us"}, "finer"),
        ("bandwidth", {"rate": "0"}, "would do nothing"),
        ("bandwidth", {"rate": "-1"}, "rate: '-1' is not a whole number"),
        ("slicer", {"average_size": "2", "size_variation": "2"}, "less than"),
        ("packet_loss", {"loss_rate": "nan"}, "probability"),
    ],
)
def test_invalid_attributes_are_reported(kind, attributes, message):
    with pytest.raises(ValueError, match=message):
        parse_toxic(kind, "downstream", attributes)


@settings(derandomize=True, deadline=None)
@given(st.sampled_from(sorted(ATTRIBUTES)), st.text("0123456789.-ems ²", max_size=22))
def test_any_text_is_refused_or_fits_the_server(kind, text):
    try:
        toxic = parse_toxic(kind, "upstream", {next(iter(ATTRIBUTES[kind])): text})
    except ValueError:
        return
    assert all(0 <= value < 2**40 for value in toxic.attributes.values())


@pytest.fixture
def bin_directory(tmp_path, monkeypatch):
    """The only directory on PATH. It and the cache are empty."""
    monkeypatch.setenv("QUEUEQUAKE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    (tmp_path / "bin").mkdir()
    return tmp_path / "bin"


def write_script(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def test_a_server_on_path_is_used(bin_directory):
    write_script(bin_directory / "toxiproxy-server", "")
    assert binary.install_binary() == bin_directory / "toxiproxy-server"


def test_a_built_server_is_cached(bin_directory):
    write_script(bin_directory / "go", 'echo "$2" > "$GOBIN/server"')
    program = binary.install_binary()
    (bin_directory / "go").unlink()
    assert binary.install_binary() == program
    assert program.read_text().endswith("@v2.13.0\n")


def test_a_cached_server_of_unknown_version_is_not_used(bin_directory):
    cache.ensure_cached(f"toxiproxy-{os.uname().machine}", lambda entry: (entry / binary.PROGRAM).touch())
    assert not binary.is_installed()


def test_missing_go_is_reported(bin_directory):
    with pytest.raises(Unavailable, match=r"`go` is not on PATH.*2\.13\.0 or later"):
        binary.install_binary()


def test_a_failed_build_is_reported(bin_directory):
    write_script(bin_directory / "go", "echo 'go: too old' >&2; exit 1")
    with pytest.raises(Unavailable, match=r"go: too old.*on PATH"):
        binary.install_binary()
    assert not binary.is_installed()
