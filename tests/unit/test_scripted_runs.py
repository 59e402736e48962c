"""Runs and hunts whose trials are written out, and not run."""

import errno
import subprocess
import sys
import time

import pytest
from histories import (
    make_applied_events,
    make_clean_history,
    make_completed_job,
    make_enqueue_events,
    make_history,
    make_inspection,
    write_history,
)
from queuequake.cli.options import publish_run
from queuequake.errors import BadInput
from queuequake.execute.run import Run, RunOptions
from queuequake.explore.hunt.candidates import FaultFilter
from queuequake.explore.hunt.run import HuntRun
from queuequake.explore.system_under_test import get_trial_count, load_systems
from queuequake.history import events as ev
from queuequake.plan.cases import plan_scenario
from queuequake.report.run_result import load_result
from queuequake.scenario.load import load_scenario_mapping


class ScriptedPool:
    """`script(spec)` gives a trial's history. Those after the first `trials` run until cancelled."""

    def __init__(self, script, *, trials=1000, failure=None):
        self.script, self.trials, self.failure = script, trials, failure
        self.trial_count, self.messages = 0, []

    def start_trial(self, spec):
        self.trial_count += 1
        if self.trial_count <= self.trials:
            if events := self.script(spec):
                start_event = spec.setup.build_start_event(spec.number, spec.seed)
                write_history(spec.directory / "history.jsonl", [start_event, *events[1:]])
            self.messages.append(("ended", self.trial_count, self.failure))
        return self.trial_count

    def cancel_trial(self, trial_id):
        self.messages.append(("ended", trial_id, None))

    def receive_message(self, timeout=None):
        return self.messages.pop(0) if self.messages else None


@pytest.fixture(autouse=True)
def _no_servers(monkeypatch):
    monkeypatch.setattr("queuequake.execute.runner.install_dependencies", lambda setup: {})


def execute_scenario(out, pool):
    run = Run(pool, RunOptions(output_directory=out, seed=1))
    run.execute_cases(
        run.register_cases(plan_scenario(load_scenario_mapping({"queue": "redis-list", "jobs": 2})))
    )
    return run


@pytest.mark.parametrize(
    "events", [make_clean_history(), make_clean_history()[:-1], None], ids=["whole", "truncated", "missing"]
)
def test_a_failure_of_the_harness_is_stored_beside_the_history(tmp_path, events):
    result = execute_scenario(
        tmp_path, ScriptedPool(lambda spec: events, failure="the harness failed")
    ).build_result()
    assert (result.status, result.cases[0].reason) == ("inconclusive", "the harness failed")
    assert load_result(tmp_path) == result
    assert not any("the harness failed" in path.read_text() for path in tmp_path.rglob("history.jsonl"))


def test_a_loss_is_shown_though_not_even_the_manifest_can_be_saved(tmp_path, monkeypatch, capsys):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left")

    run = execute_scenario(
        tmp_path,
        ScriptedPool(
            lambda spec: make_history(make_completed_job("a"), make_enqueue_events("b"), make_inspection())
        ),
    )
    monkeypatch.setattr("pathlib.Path.write_bytes", raise_disk_full)
    assert publish_run(run) == 1
    assert "1 of 2 jobs was lost" in capsys.readouterr().out


def run_hunt(directory, fail_once, *, held=frozendict(), allowed=()):
    """A hunt with time for its baseline, which ends with `held` in the store, and one job that fails once."""

    def script(spec):
        if not (marks := spec.setup.case.faults):
            return make_history(*fail_once)
        serving = ev.StoreReady(0, "redis", "7.4", {"appendonly": "no", "save": "", "maxmemory": "0"}, "ext4")
        fired = [ev.FaultFired(0, index, ["sink"], True) for index in range(len(marks))]
        return make_history(
            serving,
            fired,
            make_completed_job("a"),
            make_completed_job("b"),
            make_completed_job("c"),
            make_inspection(held),
        )

    (directory / "s.yaml").write_text("queue: redis-list")
    options, pool = (
        RunOptions(output_directory=directory / "out", seed=1, parallel=1),
        ScriptedPool(script, trials=2),
    )
    hunt = HuntRun(pool, options, deadline=time.monotonic() + 600, budget=600, allowed=allowed)
    systems = load_systems(str(directory / "s.yaml"), (), options)
    hunt.search_schedules(systems, FaultFilter(only=frozenset(["kill:worker"])), lambda label: None)
    hunt.manifest.save(hunt.output_directory)
    return hunt.build_result()


@pytest.mark.parametrize(
    ("events", "count"),
    [
        ([make_completed_job("a"), make_inspection(), ev.LivenessCheckFailed(0)], "stalled"),
        ([make_enqueue_events("a"), make_inspection({"a": "ready"}), ev.LivenessCheckFailed(0)], "stalled"),
        ([make_completed_job("a"), make_applied_events("a"), make_inspection()], "applied_twice"),
        ([make_completed_job("a"), make_inspection({"a": "running"})], "leftover"),
    ],
)
def test_a_job_that_fails_once_can_be_a_finding(tmp_path, events, count):
    result = run_hunt(tmp_path, events)
    assert (result.exit_code, result.cases[0].counts[count]) == (1, 1)


@pytest.mark.parametrize(
    ("events", "reason"),
    [
        ([make_enqueue_events("a"), make_inspection()], "the queue did not retry one"),
        ([make_enqueue_events("a"), make_inspection({"a": "dead"})], "the queue did not retry one"),
        (
            [make_enqueue_events("a"), make_inspection({"a": "running"}), ev.LivenessCheckFailed(0)],
            "the queue did not retry one",
        ),
        (
            [make_completed_job("a"), make_inspection(None)],
            "the trial of one was inconclusive: the store could not be inspected",
        ),
    ],
)
def test_a_job_that_is_not_retried_is_no_finding(tmp_path, events, reason):
    hunt = run_hunt(tmp_path, events, allowed=["stalled"]).hunt
    assert (hunt.finding, hunt.left_out["jobs that fail once"]) == (None, reason)


@pytest.mark.parametrize(("allowed", "cases"), [([], ["no fault"]), (["leftover"], [])])
def test_what_a_hunt_allows_may_happen_without_a_fault(tmp_path, allowed, cases):
    result = run_hunt(
        tmp_path, [make_completed_job("a"), make_inspection()], held={"a": "running"}, allowed=allowed
    )
    assert [case.case for case in result.cases] == cases


def test_a_finding_keeps_its_history_and_the_manifest_names_its_origin(tmp_path):
    result = run_hunt(tmp_path, [make_completed_job("a"), make_applied_events("a"), make_inspection()])
    assert (result.status, load_result(tmp_path / "out")) == ("fail", result)
    path = tmp_path / "out/cases/minimal/1/history.jsonl"
    assert '"name":"default","trial":1,' in path.read_text()
    path.write_text(path.read_text().replace('"trial":1,', '"trial":2,'))
    assert "the history belongs to trial 2" in load_result(tmp_path / "out").cases[0].reason


def test_a_failure_that_a_full_disk_kept_from_being_written_is_no_pass(tmp_path):
    execute_scenario(tmp_path, ScriptedPool(lambda spec: make_clean_history()))
    assert load_result(tmp_path).status == "pass"
    [history_path] = tmp_path.rglob("history.jsonl")
    history_path.with_name("failure.json").touch()
    assert load_result(tmp_path).status == "inconclusive"


def test_null_trials_are_the_default_of_a_search():
    assert get_trial_count(RunOptions(seed=1, override_arguments=["trials=2", "trials=null"]), 5) == 5


@pytest.mark.parametrize("parallel", [-1, 0, 257, 0.5, "2"])
def test_parallel_is_checked_for_every_interface(parallel):
    with pytest.raises(BadInput, match="from 1 to 256"):
        RunOptions(seed=1, parallel=parallel)


def test_a_scenario_is_written_as_utf8_in_any_locale(tmp_path):
    code = "from queuequake.execute.run import *; write_scenario(Path('s.yaml'), {'name': 'Zo\\xeb'})"
    subprocess.run(
        [sys.executable, "-X", "utf8=0", "-c", code], cwd=tmp_path, env={"LC_ALL": "C"}, check=True
    )
    assert (tmp_path / "s.yaml").read_text() == "name: Zoë\n"
