"""An app reaches only its trial, and the caller's production variables do not reach the app."""

import errno
import shlex
import signal
import subprocess
import sys
from functools import partial

import pytest
import yaml
from network_support import Listener, build_client_commands
from queuequake.platform.seccomp import RET_ALLOW, Rule, install_filter
from support import COMMAND, ROOT, CommandResult, build_list_app, run_scenario

LIST_APP = build_list_app()


@pytest.fixture(scope="module")
def clients(tmp_path_factory):
    return build_client_commands(tmp_path_factory.mktemp("clients"))


@pytest.fixture
def listeners(tmp_path):
    with Listener("tcp") as tcp, Listener("udp") as udp, Listener("unix", f"{tmp_path}/s") as unix:
        yield {"tcp": tcp, "udp": udp, "unix": unix}


def build_send_command(client_commands, listeners):
    arguments = [f"{listener.transport}={listener.address}" for listener in listeners]
    return "; ".join(f"{shlex.join([*command, *arguments])} >&2" for command in client_commands)


def get_blocked_counts(run):
    return {(event["actor"], event["address"]): event["count"] for event in run.read_events("blocked")}


@pytest.mark.parametrize("allowed_transport", [None, "tcp", "udp", "unix"])
def test_only_an_allowed_listener_receives_anything(tmp_path, clients, listeners, allowed_transport):
    send = build_send_command(clients.values(), listeners.values())
    app = build_list_app(
        setup=send,
        worker=f"{send}; exec {LIST_APP['worker']}",
        inspect=f"mkdir $TMPDIR/inspected 2>/dev/null && {{ {send}; }}; {LIST_APP['inspect']}",
        allow=[listeners[allowed_transport].address] if allowed_transport else [],
    )
    run = run_scenario(tmp_path, {"redis": {}, "jobs": 1, "app": app})
    assert run.exit_code == 0, run.output
    actors, expected_counts = ("setup", "worker-1", "inspect"), {}
    for transport, listener in listeners.items():
        languages = [language for language in clients if (language, transport) != ("shell", "unix")]
        if transport == allowed_transport:
            assert sorted(listener.read_received()) == sorted(languages * len(actors))
        else:
            assert listener.read_received() == []
            expected_counts |= {(actor, listener.address): len(languages) for actor in actors}
    assert get_blocked_counts(run) == expected_counts


def test_every_other_command_is_isolated(tmp_path, clients, listeners):
    send = build_send_command([clients["go"]], [listeners["tcp"]])
    script = f"{sys.executable} list_app.py"
    commands = {role: f"{send}; exec {script} {role}" for role in ("producer", "committed", "effects")}
    app = build_list_app("own-effects row-ids", **commands, actions={"call": send})
    faults = [{"do": "call", "target": "queue", "at": "before-effect", "job": 1}]
    run = run_scenario(
        tmp_path, {"redis": {}, "jobs": 2, "recover_within": "5s", "app": app, "faults": faults}
    )
    assert listeners["tcp"].read_received() == []
    actors = {actor for actor, _ in get_blocked_counts(run)}
    assert actors == {"producer-1", "committed", "effects", "action"}, run.output


def test_a_store_that_is_down_is_not_listed(tmp_path):
    connect = 'bash -c ": >/dev/tcp/127.0.0.1/$REDIS_PORT" || echo refused'
    faults = [
        {"id": "down", "do": "kill", "target": "redis", "when": "enqueued", "until": "connect.healed"},
        {"id": "connect", "do": "connect", "target": "queue", "when": "down.fired"},
    ]
    scenario = {"redis": {}, "jobs": 1, "recover_within": "1s", "faults": faults}
    run = run_scenario(tmp_path, scenario | {"app": build_list_app(actions={"connect": connect})})
    assert "refused" in next(run.output_directory.rglob("action.log")).read_text()
    assert get_blocked_counts(run) == {}


def test_a_parallel_trial_is_not_reachable(tmp_path, clients):
    for name in ("port", "done"):
        subprocess.run(["mkfifo", tmp_path / name], check=True)
    setups = {
        "target": f"echo $REDIS_PORT > {tmp_path}/port; cat {tmp_path}/done",
        "client": f"{clients['go'][0]} tcp=127.0.0.1:$(cat {tmp_path}/port); : > {tmp_path}/done",
    }
    cases = {name: {"app": build_list_app(setup=setup)} for name, setup in setups.items()}
    run = run_scenario(tmp_path, {"redis": {}, "jobs": 1, "cases": cases}, "--parallel", 2)
    assert [(event["actor"], event["count"]) for event in run.read_case_events("client", "blocked")] == [
        ("setup", 1)
    ]


@pytest.mark.parametrize("ending", ["false", "echo > {started}; sleep 100"])
def test_refusals_are_recorded_if_setup_fails_or_is_interrupted(tmp_path, clients, listeners, ending):
    subprocess.run(["mkfifo", started := tmp_path / "started"], check=True)
    setup = f"{build_send_command([clients['go']], [listeners['tcp']])}; {ending.format(started=started)}"
    reset_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with start_run(tmp_path, build_list_app(setup=setup), reset_sigint) as process:
        if ending != "false":
            started.read_text()
            process.send_signal(signal.SIGINT)
        run = CommandResult(None, process.communicate()[0], tmp_path / "out")
    assert get_blocked_counts(run) == {("setup", listeners["tcp"].address): 1}, run.output


def start_run(directory, app, before_exec):
    (directory / "app.yaml").write_text(yaml.safe_dump({"redis": {}, "jobs": 1, "app": app}))
    command = [*COMMAND, "run", "app.yaml", "--out", "out"]
    return subprocess.Popen(command, cwd=directory, preexec_fn=before_exec, stdout=subprocess.PIPE, text=True)


@pytest.mark.parametrize(("allow", "exit_code", "expected_received"), [([], 3, []), (["*"], 0, ["go"])])
def test_without_ptrace_the_app_runs_only_if_everything_is_allowed(
    tmp_path, clients, listeners, allow, exit_code, expected_received
):
    app = build_list_app(setup=build_send_command([clients["go"]], [listeners["tcp"]]), allow=allow)
    deny_ptrace = partial(install_filter, [Rule("ptrace", errno=errno.EPERM)], RET_ALLOW)
    with start_run(tmp_path, app, deny_ptrace) as process:
        run = CommandResult(None, process.communicate()[0], tmp_path / "out")
    assert (process.returncode, listeners["tcp"].read_received()) == (exit_code, expected_received), (
        run.output
    )
    if exit_code:
        assert "cannot isolate the app: ptrace" in run.case["reason"]


def test_variables_are_unset_and_listed_by_name(tmp_path):
    unset_names = ["CELERY_BROKER_READ_URL", "CELERY_BROKER_WRITE_URL", "PGHOSTADDR", "PGSERVICE", "OWN_URL"]
    caller_env = dict.fromkeys([*unset_names, "REDIS_URL", "KEPT"], "/caller")
    app_env = {"OWN_URL": None, "REDIS_DSN": None, "COPY": "$REDIS_DSN", "PGGSSENCMODE": "disable"}
    app = build_list_app(setup=f"env > {tmp_path}/env", env=app_env)
    # This sink is a client of PostgreSQL in the harness, which such a PGSERVICE would break.
    run = run_scenario(tmp_path, {"redis": {}, "jobs": 1, "sink": "postgres", "app": app}, env=caller_env)
    assert run.exit_code == 0, run.output
    env = dict(line.partition("=")[::2] for line in (tmp_path / "env").read_text().splitlines())
    assert env.keys().isdisjoint([*unset_names, "REDIS_DSN"])
    assert (env["COPY"], env["KEPT"], env["PGGSSENCMODE"]) == (env["REDIS_URL"], "/caller", "disable")
    (replaced,) = run.read_events("replaced")
    assert set(replaced["variables"]) & {*caller_env, "PATH", "COPY"} == {*unset_names, "REDIS_URL"}


@pytest.mark.parametrize("version", ["v1.10.9", "v1.12.3"])
def test_lib_pq_accepts_the_environment(tmp_path, version):
    directory = ROOT / "tests" / "apps" / "libpq"
    commands = {role: f"cd .. && exec {LIST_APP[role]}" for role in ("worker", "producer", "inspect")}
    app = build_list_app(**commands, setup="go run .", cwd=str(directory))
    scenario = {"redis": {}, "postgres": {}, "jobs": 1, "requires": {"go": [f"github.com/lib/pq@{version}"]}}
    run = run_scenario(
        tmp_path, scenario | {"app": app}, env={"PGREQUIRESSL": "1", "PGGSSENCMODE": "require"}
    )
    assert (run.exit_code, run.case["guarantee"]) == (0, "held"), run.output
