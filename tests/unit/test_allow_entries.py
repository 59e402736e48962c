"""`app.allow`, `app.env` and a preset's store, as they are planned."""

import socket
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from queuequake.errors import BadInput
from queuequake.plan.cases import plan_scenario
from queuequake.platform.sandbox.network.sockaddr import decode_sockaddr, encode_sockaddr, get_family
from queuequake.scenario.addresses import normalize_allow_entry, normalize_destination, parse_endpoint
from queuequake.scenario.load import load_scenario_file, parse_override

APP = "app:\n  worker: a b\n  producer: a b\n  inspect: celery\n"
ENDPOINTS = st.builds(normalize_destination, st.ip_addresses(), st.integers(1, 65535))
TOKENS = [*"[]:.@/*%-_ 0189aFé\u3002\u0661", "::", "127.0.0.1", "::ffff:", "0x", "xn--", ":80", "example.com"]


@pytest.fixture
def plan_setup(tmp_path):
    def plan_text(text, *overrides):
        (path := tmp_path / "app.yaml").write_text(text)
        (case,) = plan_scenario(load_scenario_file(path), list(map(parse_override, overrides)))
        return case.setup

    return plan_text


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        (" * ", "*"),
        ("0.0.0.0:9000", "127.0.0.1:9000"),
        ("[::FFFF:192.0.2.1]:80", "192.0.2.1:80"),
        ("[2001:DB8:0::1]:443", "[2001:db8::1]:443"),
        ("[fe80::1%eth0]:443", "[fe80::1]:443"),
        ("Sandbox.Example.com.:0443", "sandbox.example.com:443"),
        ("bücher.example:443", "xn--bcher-kva.example:443"),
        ("my_service:80", "my_service:80"),
        ("/run/my app:1.sock", "/run/my app:1.sock"),
        ("@name", "@name"),
    ],
)
def test_an_entry_is_normalized(entry, expected):
    assert normalize_allow_entry(entry) == expected


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        *((entry, "is not an address") for entry in ("", "example.com", "9000", ":80", "::1:80", "my.sock")),
        *((entry, "is not an address") for entry in ("a:http", "a:*", "10.0.0.0/8:80", "a:80, b:80")),
        *((f"{host}:80", "is not a host name") for host in ("*.example.com", "127.1", "1.2.3.256", "a..b")),
        *((f"{host}:80", "is not a host name") for host in ("$HOST", "[1.2.3.4]", "0x7f000001", "010.0.0.1")),
        *((f"a:{port}", "1 to 65535") for port in (0, 65536)),
        ("redis://user:hunter2@a:6379", "is a URL"),
    ],
)
def test_a_malformed_entry_is_refused_with_its_line(plan_setup, entry, message):
    with pytest.raises(BadInput, match=rf"app\.yaml:7: allow: .*{message}") as error:
        plan_setup(f"{APP}  allow:\n    - localhost:80\n    - '{entry}'\n")
    assert "hunter2" not in str(error.value)


@settings(derandomize=True, max_examples=400)
@given(st.text() | st.lists(st.sampled_from(TOKENS)).map("".join), st.sampled_from(["", ":80"]))
def test_any_text_is_refused_or_has_a_stable_normal_form(text, suffix):
    try:
        normalized = normalize_allow_entry(text + suffix)
    except ValueError as error:
        assert "write HOST:PORT" in str(error) or "1 to 65535" in str(error)
    else:
        assert normalize_allow_entry(normalized) == normalized


@settings(derandomize=True)
@given(ENDPOINTS)
def test_a_listed_address_is_the_entry_that_allows_it(endpoint):
    for family in {socket.AF_INET6, socket.AF_INET if endpoint.ip.version == 4 else socket.AF_INET6}:
        assert parse_endpoint(str(decode_sockaddr(encode_sockaddr(endpoint, family), family))) == endpoint


@settings(derandomize=True)
@given(st.sampled_from([socket.AF_UNIX, socket.AF_INET, socket.AF_INET6]), st.binary(max_size=126))
def test_any_sockaddr_is_decoded_or_invalid(family, body):
    data = family.to_bytes(2, "little") + body
    with suppress(OSError):
        endpoint = decode_sockaddr(data, get_family(data))
        assert decode_sockaddr(encode_sockaddr(endpoint, family), family) == endpoint


def test_null_unsets_a_variable_from_the_file_a_case_or_the_command_line(plan_setup):
    text = APP + "  env: {A: null, B: b, C: c, D: null, E: '', f: f}\n"
    text += "cases: {only: {app: {env: {B: null, D: d, F: null}}}}"
    env = plan_setup(text, "app.env.C=null", "app.env.G=null").program.env
    assert env == {"A": None, "B": None, "C": None, "D": "d", "E": "", "f": "f", "F": None, "G": None}
    assert plan_setup(text, "app.env=null").program.env == {}


def test_a_preset_starts_its_default_store_only_if_the_scenario_names_none(plan_setup):
    text = APP.replace("celery", "rq")
    assert list(plan_setup(text).stores) == ["redis"]
    assert list(plan_setup(text + "postgres: {}\nredis: {}").stores) == ["redis", "postgres"]
    with pytest.raises(BadInput, match=r"app\.yaml:4: .* needs redis, but the scenario names only postgres"):
        plan_setup(text + "postgres: {}")
