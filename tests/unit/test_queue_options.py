"""The reference queues' options, variants and pure steps, with no server."""

import pickle
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import msgspec.inspect
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from queuequake_queues import postgres, redis_stream
from queuequake_queues.shared.steps import Job

QUEUE_NAMES = [
    "postgres",
    "redis_list",
    "redis_reliable_list",
    "redis_stream",
    "outbox",
    "dual_write",
    "advisory_lock",
    "migration",
]
MANUAL = (Path(__file__).parents[2] / "docs" / "queues.md").read_text()


def load_queue(name):
    return import_module(f"queuequake_queues.{name}").QUEUE


def list_variant_options(name):
    """Yield (option, value) for each non-default value of a boolean or literal option."""
    for field in msgspec.inspect.type_info(load_queue(name).options).fields:
        values = (True, False) if isinstance(field.default, bool) else getattr(field.type, "values", ())
        yield from ((field.name, value) for value in values if value != field.default)


def describe_behaviour(name, **options):
    definition = load_queue(name).program(load_queue(name).options(**options)).worker.args[0]
    steps = pickle.loads(pickle.dumps(definition)).create_steps()
    return type(steps).__bases__, steps.queries.sql, steps.queries.lua, steps.options.heartbeat_interval


@pytest.mark.parametrize("name", QUEUE_NAMES)
def test_every_variant_option_changes_the_queue(name):
    for option, value in list_variant_options(name):
        required_options = {"wait": 1} if option == "check_wait" else {}
        assert describe_behaviour(name, **required_options, **{option: value}) != describe_behaviour(
            name, **required_options
        ), (option, value)


@pytest.mark.parametrize("name", QUEUE_NAMES)
def test_the_manual_names_every_option_point_and_action(name):
    program = load_queue(name).program(load_queue(name).options())
    identifiers = [*load_queue(name).options.__struct_fields__, *program.points, *program.actions]
    identifiers += (value for _, value in list_variant_options(name) if isinstance(value, str))
    assert [identifier for identifier in identifiers if f"`{identifier}`" not in MANUAL] == []


def test_importing_a_queue_loads_no_client_library():
    imports = "; ".join(f"import queuequake_queues.{name}" for name in QUEUE_NAMES)
    script = f"{imports}; import sys; print({{'redis', 'psycopg'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("module", "options", "expected_message"),
    [
        (postgres, {"poll": 0}, "poll must be at least 1ms"),
        (postgres, {"lease": 0}, "lease must be at least 1ms"),
        (postgres, {"claim": "held-open", "batch": 2}, "requires batch=1 and handler=call, got batch=2"),
        (postgres, {"archive": "atomic", "handler": "with-ack"}, "choose one"),
        (redis_stream, {"wait": 1, "wait_timeout": 5}, "must be shorter"),
        (redis_stream, {"wait": 1, "enqueue_timeout": 0.05}, "must be shorter"),
    ],
)
def test_invalid_options_are_rejected(module, options, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        module.Options(**options)


def test_a_variant_replaces_only_the_queries_that_it_names():
    reference = postgres.build_definition(postgres.Options()).create_steps().queries.sql
    unfenced = postgres.build_definition(postgres.Options(fencing=False)).create_steps().queries.sql
    assert {name for name in reference if reference[name] != unfenced[name]} == {"ack", "retry", "bury"}


def test_a_query_carries_its_label_and_no_comment():
    for name, text in postgres.build_definition(postgres.Options()).create_steps().queries.sql.items():
        assert re.findall(r"--|step:\w+", text) == [f"step:{name}"]


@settings(derandomize=True, deadline=None, max_examples=50)
@given(failures=st.integers(0, 1_000_000), factor=st.floats(1, 100))
def test_backoff_grows_to_its_cap_and_never_overflows(failures, factor):
    steps = postgres.build_definition(postgres.Options(backoff_factor=factor)).create_steps()
    delay, next_delay = (steps.compute_backoff(Job("key", 1, count)) for count in (failures, failures + 1))
    assert steps.options.backoff <= delay <= next_delay <= steps.options.max_backoff
    assert 0 <= steps.apply_jitter(delay) <= delay
