"""Sweeps and hunts of an app with several processes and effects, a long lease, and no inspector."""

import re
import shutil
import sys

import pytest
import yaml
from queuequake.scenario.units import parse_duration
from report_agreement import assert_report_agrees
from support import ROOT, get_nonzero_counts, run_cli

LEASE = 120  # as in chain_app.py
APP_COMMAND = f"{sys.executable} chain_app.py"
CHAIN_PROCESSES = {"web": "web", "payments": "charge", "worker": "receipt", "beat": "beat"}


def write_scenario(directory, defects="", processes=CHAIN_PROCESSES, first_stage="charge", **app_keys):
    shutil.copy(ROOT / "tests" / "apps" / "chain_app.py", directory)
    lines = [f"{name}: {APP_COMMAND} {arguments}\n" for name, arguments in processes.items()]
    (directory / "Procfile").write_text("".join(lines))
    app = {
        "processes": "Procfile",
        "request": {"to": "web", "path": f"/{first_stage}/{{key}}"},
        "effects": {"charge": {}, "receipt": {"repeatable": True}},
        "env": {"DEFECTS": defects},
    }
    scenario = {"app": app | app_keys, "redis": {}, "recover_within": "3m"}
    scenario |= {"postgres": {}} if "checks" in app_keys else {}
    (directory / "test.yaml").write_text(yaml.safe_dump(scenario, sort_keys=False))


def get_rows(run_output):
    """Map the process, the first word of the request and the failure of each row to its case."""
    return {
        (cell["process"], cell["request"].removeprefix("the effect ").split()[0], cell["failure"]): case
        for case in run_output.result["cases"]
        for cell in (case["swept"], *case["swept"].get("equivalents", []))
    }


def get_unsafe_rows(run_output):
    rows = get_rows(run_output).items()
    return {row: [*case["effect_failures"]] for row, case in rows if case["guarantee"] != "held"}


def test_a_sweep_marks_each_defect_of_a_chain_with_its_process_and_effect(tmp_path):
    write_scenario(tmp_path, "pop-window no-retry no-idempotency-key")
    run_output = run_cli("sweep", "test.yaml", cwd=tmp_path)
    assert run_output.exit_code == 1, run_output.output
    no_order, no_receipt = ["no charge or receipt"], ["charge applied, but no receipt"]
    double_charge = ["charge applied twice"]
    assert get_unsafe_rows(run_output) == {
        ("web", "LPUSH", "reply dropped"): double_charge,
        ("payments", "BRPOP", "killed before the reply"): no_order,
        ("payments", "BRPOP", "reply dropped"): no_order,
        ("payments", "LPUSH", "killed before the request"): no_order,
        ("payments", "charge", "killed after the effect"): double_charge,
        ("payments", "charge", "reply dropped"): no_receipt,
        ("payments", "MULTI;", "killed before the request"): double_charge,
        ("worker", "BRPOP", "killed before the reply"): no_receipt,
        ("worker", "BRPOP", "reply dropped"): no_receipt,
        ("worker", "LPUSH", "killed before the request"): no_receipt,
    }
    rows = get_rows(run_output)
    assert {process for process, _, _ in rows} == {"web", "payments", "worker"}
    assert len(run_output.result["cases"]) < len(rows)
    assert rows["payments", "charge", "killed before the effect"]["metrics"]["recovery"] >= LEASE
    assert re.search(r"payments +the effect charge +killed before the effect +no loss", run_output.output)
    assert re.search(
        r"UNSAFE: 1 applied twice: charge applied twice.*recovered after 2 ?min", run_output.output
    )
    assert_report_agrees(run_output)
    file = run_output.output_directory / rows["worker", "BRPOP", "reply dropped"]["swept"]["file"]
    rerun = run_cli("run", file, cwd=run_output.output_directory)
    assert [*rerun.case["effect_failures"]] == no_receipt


def test_a_job_that_only_comes_back_late_is_no_finding(tmp_path):
    write_scenario(tmp_path, processes={"web": "web charge receipt"})
    run_output = run_cli("sweep", "test.yaml", cwd=tmp_path)
    assert run_output.exit_code == 0, run_output.output
    rows = get_rows(run_output)
    assert {request for _, request, _ in rows} == {"LPUSH", "BLMOVE", "charge", "MULTI;", "receipt"}
    assert rows["web", "receipt", "killed before the effect"]["metrics"]["recovery"] >= LEASE


def write_ledger_scenario(directory):
    create_table = "import os, psycopg; c = psycopg.connect(os.environ['DATABASE_URL']); "
    create_table += "c.execute('CREATE TABLE ledger (key text)'); c.commit()"
    write_scenario(
        directory,
        processes={"web": "web", "bookkeeper": "ledger"},
        first_stage="ledger",
        setup=f'{sys.executable} -c "{create_table}"',
        effects={"ledger": {"sql": "SELECT key FROM ledger", "repeatable": True}},
        checks={"unique": {"sql": "SELECT key FROM ledger GROUP BY 1 HAVING count(*) > 1"}},
    )


def test_a_sweep_judges_the_checks_of_an_app_whose_effects_are_only_sql(tmp_path):
    write_ledger_scenario(tmp_path)
    run_output = run_cli("sweep", "test.yaml", "--life", "worker", cwd=tmp_path)
    assert run_output.exit_code == 1, run_output.output
    rows = get_rows(run_output)
    assert get_nonzero_counts(rows["bookkeeper", "INSERT", "killed before the request"]) == {"once": 1}
    assert [*rows["bookkeeper", "INSERT", "killed before the reply"]["violations"]] == ["unique"]
    assert "the check unique failed" in run_output.output


def test_a_retry_cannot_be_swept_without_an_effect_that_can_fail(tmp_path):
    write_ledger_scenario(tmp_path)
    run_output = run_cli("sweep", "test.yaml", "--life", "retry", cwd=tmp_path)
    assert (run_output.exit_code, "has no effect that the harness serves" in run_output.output) == (2, True)


@pytest.mark.parametrize(
    "has_served_effects", [True, pytest.param(False, marks=pytest.mark.soak)], ids=["served", "sql"]
)
def test_a_hunt_freezes_a_worker_for_longer_than_the_lease_that_it_measures(tmp_path, has_served_effects):
    if has_served_effects:
        write_scenario(tmp_path, "no-idempotency-key")
    else:
        write_ledger_scenario(tmp_path)
    arguments = ("--only", "freeze:worker", "--seed", 1, "--parallel", 2)
    run_output = run_cli("hunt", "test.yaml", *arguments, cwd=tmp_path, timeout=400)
    assert run_output.exit_code == 1, run_output.output
    assert "took over a killed worker's job after 2 min" in " ".join(run_output.result["notes"])
    minimal = yaml.safe_load((run_output.output_directory / "minimal.yaml").read_text())
    assert max(parse_duration(fault["for"]) for fault in minimal["faults"]) > LEASE
    assert minimal["workers"] == 2
    if has_served_effects:
        assert minimal["app"]["processes"]["beat"]["count"] == 1
    rerun = run_cli("run", run_output.output_directory / "minimal.yaml", cwd=run_output.output_directory)
    assert rerun.exit_code == 1, rerun.output


def test_a_hunt_drops_no_reply_of_the_sink_for_an_app_that_never_retries(tmp_path):
    write_scenario(tmp_path, "no-retry")
    run_output = run_cli("hunt", "test.yaml", "--only", "sink", "--without", "stall", cwd=tmp_path)
    assert (run_output.exit_code, "add one with --with" in run_output.output) == (2, True), run_output.output
