"""Ports 6379 and 5432 lead to the trial's stores. Each trial runs in a network namespace of its own."""

import io
import os
import shlex
import socket
import sys

import psycopg
import pytest
from namespace_support import SERVER_IP, in_namespaces_as_same_user
from network_support import Listener
from queuequake.platform.sandbox.network.peers import is_trusted_peer
from queuequake.trial.context import TrialContext
from queuequake.trial.proxy.link import Proxy
from queuequake.trial.triggers import TriggerBus
from store_fixtures import create_store, open_store, run_in_trial_process
from support import build_list_app, get_nonzero_counts, run_scenario

PASSWORD = "correct-horse-battery"


@pytest.fixture(scope="module", autouse=True)
def install_servers():
    for name in ("redis", "postgres"):
        create_store(name).install_dependencies()


def build_command(code):
    return shlex.join([sys.executable, "-c", code])


def list_addresses(run, kind):
    return {(event["actor"], event["address"]) for event in run.read_events(kind)}


@pytest.mark.parametrize(
    ("url", "address"),
    [
        (f"redis://:{PASSWORD}@cache.internal/3?protocol=2", "cache.internal:6379"),
        (f"redis://shop:{PASSWORD}@10.1.2.3:6379/3?protocol=3", "10.1.2.3:6379"),
        ("redis://[::1]/3", "[::1]:6379"),
    ],
)
@in_namespaces_as_same_user
def test_redis_traffic_passes_through_the_actors_link(tmp_path, url, address):
    (tmp_path / "url").write_text(url)
    app = build_list_app()
    # `inspect` keeps REDIS_URL, so the first canary passes only if that names database 3.
    app |= {role: f"OWN_URL=$(cat {tmp_path}/url) exec {app[role]}" for role in ("worker", "producer")}
    faults = [
        {"do": "kill", "target": "worker", "wire": {"match": "blmove", "side": "reply", "reply": "value"}}
    ]
    scenario = {"redis": {}, "jobs": 3, "recover_within": "1s", "app": app, "faults": faults}
    run = run_scenario(tmp_path, scenario)
    assert (run.case["counts"]["stranded"], run.case["faults"][0]["hit"]) == (1, 1), run.output
    assert list_addresses(run, "redirected") == {("worker-1", address), ("producer-1", address)}
    assert f"Redirected to the trial's stores: {address} to redis" in run.output
    stored = b"".join(path.read_bytes() for path in run.output_directory.rglob("*") if path.is_file())
    assert PASSWORD.encode() not in stored


@in_namespaces_as_same_user
def test_a_second_redis_database_does_not_move_redis_url(tmp_path):
    use_cache = build_command("import redis; redis.Redis('cache.internal', db=2).flushdb()")
    app = build_list_app()
    app |= {role: f"{use_cache} && exec {app[role]}" for role in ("worker", "producer")}
    run = run_scenario(tmp_path, {"redis": {}, "clock": "real", "jobs": 2, "app": app})
    assert (run.exit_code, get_nonzero_counts(run.case)) == (0, {"once": 2}), run.output


@pytest.mark.parametrize("topology", [{}, {"pooler": {}}])
@in_namespaces_as_same_user
def test_any_postgres_login_reaches_the_trials_database(tmp_path, topology):
    def build_sql_command(url, statement):
        connect = f"psycopg.connect({url!r}, autocommit=True)"
        return build_command(f"import psycopg; {connect}.execute({statement!r})")

    insert = build_sql_command(
        "postgres://shop@localhost:5432/shop?sslmode=prefer", "INSERT INTO starts VALUES (7)"
    )
    app = build_list_app(
        setup=build_sql_command("postgres://admin:pw@db.internal/shop", "CREATE TABLE starts (id int)"),
        worker=f"env -u PGPASSWORD {insert} && exec {build_list_app()['worker']}",
        checks={"started": {"sql": "SELECT id FROM starts"}},
    )
    run = run_scenario(
        tmp_path, {"redis": {}, "postgres": {}, "topology": topology, "clock": "real", "jobs": 1, "app": app}
    )
    assert get_nonzero_counts(run.case) == {"once": 1, "violations": 1}, run.output
    # The URL of `setup` has no port, so libpq takes PGPORT.
    assert ("setup", "db.internal:5432") in list_addresses(run, "redirected")


@in_namespaces_as_same_user
def test_a_missing_store_an_allowed_address_and_an_own_listener_are_not_redirected(tmp_path):
    setup = f"""if True:
        import socket
        assert socket.socket().connect_ex(("db.internal", 5432))
        socket.create_connection(("{SERVER_IP}", 6379)).sendall(b"allowed")
        with socket.create_server(("127.0.0.1", 6379)) as server:
            socket.create_connection(("localhost", 6379)).sendall(b"own")
            server.settimeout(10)
            assert server.accept()[0].recv(3) == b"own"
        assert socket.socket().connect_ex(("127.0.0.1", 6379))
    """
    with Listener("tcp", (SERVER_IP, 6379)) as allowed:
        app = build_list_app(setup=build_command(setup), allow=[allowed.address])
        run = run_scenario(tmp_path, {"redis": {}, "clock": "real", "jobs": 1, "app": app})
        assert (run.exit_code, allowed.read_received()) == (0, ["allowed"]), run.output
    assert list_addresses(run, "blocked") == {("setup", "db.internal:5432")}
    assert "if the scenario has `postgres: {}`" in run.output
    assert list_addresses(run, "redirected") == set()


@in_namespaces_as_same_user
def test_a_server_of_the_machine_on_the_default_port_receives_nothing(tmp_path):
    with Listener("tcp", ("127.0.0.1", 6379)) as own_server:
        app = build_list_app(env={"OWN_URL": "redis://127.0.0.1"})
        run = run_scenario(tmp_path, {"redis": {}, "clock": "real", "jobs": 1, "app": app})
        assert (run.exit_code, own_server.read_received()) == (0, []), run.output


def test_a_peer_is_trusted_only_if_it_is_this_users_or_a_descendants(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:
        with socket.create_connection(server.getsockname()) as client:
            addresses = client.getsockname(), server.getsockname()
            assert is_trusted_peer(*addresses)
            other_user_id = os.geteuid() + 1
            with monkeypatch.context() as patch:
                patch.setattr(os, "geteuid", lambda: other_user_id)
                assert is_trusted_peer(*addresses)
                patch.setattr("queuequake.platform.process_trees.list_tree", lambda _: [])
                assert not is_trusted_peer(*addresses)
        assert not is_trusted_peer(*addresses)


@run_in_trial_process
async def test_an_untrusted_peer_is_disconnected_before_it_is_logged_in(tmp_path, monkeypatch):
    context, errors = TrialContext(io.BytesIO(), tmp_path), []

    async def connect_twice():
        port = await Proxy(context, TriggerBus(), ()).open_command_port(store)
        for is_trusted in (True, False):
            monkeypatch.setattr(
                "queuequake.trial.proxy.connection.is_trusted_peer", lambda *_, result=is_trusted: result
            )
            try:
                await (
                    await psycopg.AsyncConnection.connect(f"postgres://shop@127.0.0.1:{port}/shop")
                ).close()
                errors.append(None)
            except psycopg.OperationalError as error:
                errors.append(str(error))

    async with open_store("postgres") as store:
        await context.run_tasks(connect_twice(), lambda: None)
    assert errors[0] is None
    assert "closed the connection" in errors[1]
