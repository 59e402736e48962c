"""The list of checkers, and the preconditions that only a sweep can violate."""

import subprocess
import sys
from pathlib import Path

import pytest
from histories import build_run_result, make_clean_history, make_completed_job, make_history, make_inspection
from queuequake.history import events as ev
from queuequake.history.manifest import SweepCell
from queuequake.scenario.model import FaultSpec, WireTrigger

NEW_CHECKER = """
from queuequake.check.checker import Checker, Findings

CHECKER = Checker(
    check=lambda trial: Findings(counts={"too_slow": trial.job_count}, metrics={"lag": 0.5}),
    count_kinds={"too_slow": "violation"},
    metric_units={"lag": "s"},
)
"""
REPORT_SCRIPT = """
import sys
from queuequake.check import checkers
checkers.__path__.append(sys.argv[1])
from pathlib import Path
from histories import build_run_result, make_clean_history
from queuequake.report import messages, write_reports
result = build_run_result(Path(sys.argv[1], "run"), {"default": [make_clean_history()]})
write_reports(result, Path(sys.argv[1], "run"))
[case] = result.cases
print(case.status, case.guarantee, case.metrics["lag"], *case.unmet, messages.build_headline(result).text)
"""
KILL_AT_ACK = FaultSpec(do="kill", target="worker", wire=WireTrigger(match="ACK"))
SWEPT = {"step": {"swept": SweepCell(life="worker", step=1, request="ACK", failure="killed")}}


def test_a_checker_is_one_new_file(tmp_path):
    (tmp_path / "speed.py").write_text(NEW_CHECKER)
    command = [sys.executable, "-c", REPORT_SCRIPT, tmp_path]
    output = subprocess.check_output(command, cwd=Path(__file__).parents[1], text=True)
    assert output.startswith("fail broken 0.5 too_slow was 2, expected 0 Too slow: 2 ")


def build_sweep_result(directory, *events):
    history = make_history(make_completed_job("a"), *events, make_inspection(), faults=[KILL_AT_ACK])
    return build_run_result(directory, {"other": [make_clean_history()], "step": [history]}, planned=SWEPT)


def test_a_step_whose_request_was_never_sent_is_omitted_with_a_note(tmp_path):
    result = build_sweep_result(tmp_path)
    assert (result.status, [case.case for case in result.cases]) == ("pass", ["other"])
    assert result.notes == ["Not swept in shop: step. That trial's job was done without ACK."]


def test_a_step_whose_request_was_sent_and_missed_is_inconclusive(tmp_path):
    exchange = ev.ExchangeCompleted(
        0, actor="worker-1", store="redis", connection=1, asked=0, text="ACK", shape="ACK", reply="ok"
    )
    result = build_sweep_result(tmp_path, exchange)
    assert [case.status for case in result.cases] == ["pass", "inconclusive"]


@pytest.mark.parametrize(
    ("shape", "status", "reason"),
    [("ack", "pass", None), ("NACK", "inconclusive", "step was meant for ACK, and hit NACK")],
)
def test_a_fault_on_another_request_makes_the_sweep_inconclusive(tmp_path, shape, status, reason):
    result = build_sweep_result(tmp_path, ev.FaultFired(0, 0, ["worker-1"], True, detail=shape))
    assert (result.status, result.reason) == (status, reason)


def test_a_lifecycle_without_steps_makes_the_sweep_inconclusive(tmp_path):
    result = build_run_result(tmp_path, {"a": [make_clean_history()]}, empty_lifecycles=["the relay of shop"])
    assert result.status == "inconclusive"
    assert result.reason.startswith("no steps were found in the relay of shop")
