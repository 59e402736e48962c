import json
import re
from xml.etree import ElementTree

import pytest
import sample_runs
from histories import (
    KILL,
    build_run_result,
    make_applied_events,
    make_clean_history,
    make_completed_job,
    make_enqueue_events,
    make_history,
    make_inspection,
    make_lossy_history,
)
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec.structs import replace
from queuequake.history import events as ev
from queuequake.report import markup, messages, terminal, write_reports
from queuequake.report.advice import RemedyFinder
from queuequake.report.explain import explain_case
from queuequake.report.text import escape_to_single_line
from queuequake.report.views.compare import compute_loss_probability_bound
from queuequake.scenario.model import App

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\u202e]")


@pytest.fixture
def reports(tmp_path, capsys):
    """Every rendering of a result, by the name of its file."""

    def render(result):
        write_reports(result, tmp_path)
        terminal.print_result(result, tmp_path)
        files = {path.name: path.read_bytes().decode() for path in tmp_path.iterdir() if path.is_file()}
        return files | {"terminal": capsys.readouterr().out}

    return render


def get_human_readable_reports(rendered):
    markdown = MARKDOWN.render(rendered["report.md"])
    return [rendered["terminal"], rendered["report.html"], markdown]


def test_result_json_holds_the_documented_fields(tmp_path, reports):
    written = json.loads(
        reports(build_run_result(tmp_path, {"default": [make_lossy_history(expect={"lost": "1"})]}))[
            "result.json"
        ]
    )
    [case] = written["cases"]
    assert {"format": 1, "status": "pass", "seed": 7}.items() <= written.items()
    assert {
        "scenario": "shop",
        "case": "default",
        "claims": [],
        "trials": 1,
        "jobs": 2,
    }.items() <= case.items()
    assert {"status": "pass", "guarantee": "broken", "reason": None}.items() <= case.items()
    assert {"do": "kill", "target": "worker", "fired": 1, "hit": 1}.items() <= case["faults"][0].items()
    assert (len(case["counts"]), case["counts"]["lost"], case["metrics"]["max_deliveries"]) == (20, 1, 1)


@pytest.mark.parametrize(
    ("events", "sentence"),
    [
        (make_lossy_history(), "1 of 2 jobs was lost under kill worker."),
        (make_lossy_history(expect={"lost": "1"}), "1 of 2 jobs was lost under kill worker."),
        (
            sample_runs.make_duplicate_history(),
            "No job was lost under kill worker: of 2 jobs, 1 ran more than once.",
        ),
        (
            make_history(make_completed_job("a"), make_inspection(None)),
            "Whether jobs are lost is unknown: the store could not be inspected.",
        ),
    ],
)
def test_every_report_gives_the_headline_in_one_sentence(tmp_path, reports, events, sentence):
    for text in get_human_readable_reports(reports(build_run_result(tmp_path, {"default": [events]}))):
        assert sentence in text


def test_a_mixed_run_keeps_guarantee_and_status_apart_and_says_what_to_change(tmp_path, reports):
    rendered = reports(sample_runs.build_mixed_run(tmp_path))
    for text in get_human_readable_reports(rendered):
        assert "pass: loss reproduced, as expected" in text
        assert "never seen again, and not in the store" in text
        assert "queuequake run shop --seed 7" in text
        assert "never fired" in text
        assert "What helped: queue=redis-stream instead of redis-list" in text
    assert re.search(r"shop / misfire +2 +\? +0 +unknown +inconclusive", rendered["terminal"])
    assert re.search(r"shop / stream +2 +0 +1 +held +pass", rendered["terminal"])
    assert "\x1b" not in rendered["terminal"]


def test_advice_comes_only_from_a_case_that_met_the_same_faults(tmp_path):
    def advice(document):
        hit = make_lossy_history(
            document={"redis": {"appendfsync": "no"}, "faults": ["cut"], "expect": {"lost": "1"}}
        )
        result = build_run_result(
            tmp_path, {"no": [hit], "other": [sample_runs.make_duplicate_history(document=document)]}
        )
        return RemedyFinder(result).get_headline_advice()

    assert advice({"redis": {"appendfsync": "always"}, "faults": ["cut"]}) == (
        "What helped: redis.appendfsync=always instead of no (the guarantee held in the case other)."
    )
    assert "leaving out redis.appendfsync=no" in advice({"faults": ["cut"]})
    assert advice({"redis": {"appendfsync": "always"}, "faults": ["nudge"]}) is None


def test_advice_does_not_read_every_case_again_for_each_broken_one(tmp_path, reports, monkeypatch):
    result = sample_runs.build_mixed_run(tmp_path)
    result.cases = [replace(case, case=f"{case.case} {n}") for case in result.cases[:2] for n in range(50)]
    read, faults = [], messages.format_faults
    monkeypatch.setattr(messages, "format_faults", lambda case: read.append(case) or faults(case))
    assert reports(result)["report.html"].count("What helped") > 50
    assert len(read) < 10 * len(result.cases)


def test_every_report_says_what_was_not_tested_and_what_restarted(tmp_path, reports):
    events = sample_runs.make_duplicate_history(app=App(worker="w", inspect="celery"))
    events.insert(-2, ev.ActorExited(0.09, "worker-1", 1, by_itself=True))
    rendered = reports(build_run_result(tmp_path, {"default": [events]}))
    for text in [*get_human_readable_reports(rendered), rendered["junit.xml"], rendered["result.json"]]:
        assert "1 job ran twice" in text
        assert "idempotency was not tested" in text
        assert "exited by itself" in text


def test_a_stranded_job_comes_with_the_wait_and_the_setting_that_governs_it(tmp_path):
    start_event, *rest = make_history(make_enqueue_events("a"), make_inspection({"a": "running"}, waited=30))
    events = [replace(start_event, recovery="See visibility_timeout."), *rest]
    text = explain_case(build_run_result(tmp_path, {"default": [events]}).cases[0])
    assert "as running, after 30s without progress" in text
    assert "See visibility_timeout." in text


@pytest.mark.parametrize("key", ["expect", "expect_some"])
def test_a_missed_count_brings_its_trace(tmp_path, key):
    [case] = build_run_result(
        tmp_path, {"default": [sample_runs.make_duplicate_history(**{key: {"duplicates": "0"}})]}
    ).cases
    assert "job a: absorbed" in explain_case(replace(case, unmet=["in any words"]))


def test_junit_makes_an_inconclusive_case_an_error(tmp_path, reports):
    root = ElementTree.fromstring(reports(sample_runs.build_mixed_run(tmp_path))["junit.xml"])
    assert [root.get(name) for name in ("tests", "failures", "errors")] == ["5", "1", "1"]
    assert root.find(".//testcase[@name='misfire']/error") is not None
    assert "lost was 1" in root.find(".//testcase[@name='list']/failure").get("message")


def test_junit_makes_an_inconclusive_run_an_error(tmp_path, reports):
    result = build_run_result(tmp_path, {"default": [make_clean_history()]}, reason="no steps were found")
    assert ElementTree.fromstring(reports(result)["junit.xml"]).get("errors") == "1"


def test_hostile_text_stays_text(tmp_path, reports):
    rendered = reports(sample_runs.build_injection_run(tmp_path))
    for name, text in rendered.items():
        assert name.endswith(".json") or not CONTROLS.search(text), name
    assert "[red]x[/blue]" in rendered["terminal"]
    assert "<script" not in rendered["report.html"]
    assert "<img" not in rendered["report.html"]
    markdown = MARKDOWN.render(rendered["report.md"])
    assert not re.search("<script|<a |<h1|<img src=x|<strong>b<|<em>i<", markdown)
    for name in ("junit.xml", "loss-against-cost.svg"):
        root = ElementTree.fromstring(rendered[name])
        assert "<script>alert(1)" in "".join(root.itertext())
        assert not root.findall(".//{*}script")


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text("\\`*_[]()|~#!<>&-+=:;.1 \na", min_size=1) | st.text(min_size=1))
@example("1. a")
@example("1.")
@example("---")
@example("a_b_ _c")
def test_markdown_shows_any_text_as_it_is(text):
    shown = escape_to_single_line(text).strip()
    for source in (markup.escape_markdown(text), f"| h |\n|---|\n| {markup.escape_markdown(text)} |"):
        tokens = MARKDOWN.parse(source)
        inline = [token for token in tokens if token.type == "inline"][-1].children if shown else []
        assert {token.type for token in inline} <= {"text"}
        assert "".join(token.content for token in inline).replace("\u2060", "") == shown.replace("\u2060", "")


def test_a_comparison_ranks_by_loss_and_never_calls_a_setting_safe(tmp_path, reports):
    result = sample_runs.build_comparison_run(tmp_path)
    rendered = reports(result)
    assert result.exit_code == 0
    rows = re.findall(r"^(always|everysec|no) +(\d+ of 30) +(\d of 3)", rendered["terminal"], re.MULTILINE)
    assert rows == [
        ("always", "0 of 30", "0 of 3"),
        ("everysec", "6 of 30", "2 of 3"),
        ("no", "30 of 30", "3 of 3"),
    ]
    for text in get_human_readable_reports(rendered):
        assert "Jobs were lost with 2 of 3 settings" in text
        assert "chance up to 64%" in text
        assert "1ms to 3ms" in text
        assert "on ext4" in text
        assert "Warning" not in text
        assert not re.search(r"\bsafe\b", text)
    assert "(loss-against-cost.svg)" in rendered["report.md"]
    assert "redis.appendfsync=everysec: 20% lost" in rendered["loss-against-cost.svg"]


def test_the_confidence_bound_approaches_the_rule_of_three():
    assert compute_loss_probability_bound(1) == pytest.approx(0.95)
    assert compute_loss_probability_bound(1000) == pytest.approx(3 / 1000, rel=0.01)


def test_a_comparison_warns_where_fsync_is_free(tmp_path, reports):
    for text in get_human_readable_reports(reports(sample_runs.build_comparison_run(tmp_path, "tmpfs"))):
        assert "fsync costs nothing on tmpfs" in text


def test_a_comparison_with_a_row_unmeasured_is_inconclusive(tmp_path, reports):
    planned = {"x": {"varied": sample_runs.ComparisonCell(settings={"a": "b"}, measures="loss")}}
    result = build_run_result(tmp_path / "other", {"x": [make_clean_history(faults=[KILL])]}, planned=planned)
    assert result.exit_code == 3
    assert "not measured" in reports(result)["terminal"]


def test_a_sweep_reads_as_the_lifecycle_of_a_job(tmp_path, reports):
    for text in get_human_readable_reports(reports(sample_runs.build_sweep_run(tmp_path))):
        assert text.index("BRPOP celery") < text.index("UNSAFE: 1 lost") < text.index("HDEL unacked")
        assert text.count("UNSAFE") == 1
        assert "pop.yaml" in text


def test_a_hunt_shows_its_minimal_schedule(tmp_path, reports):
    for text in get_human_readable_reports(reports(sample_runs.build_hunt_run(tmp_path))):
        assert "shrunk to 1 fault and 2 jobs" in text
        assert "minimal.yaml, which reproduced the failure in 4 of 5 trials" in text


def test_a_hunt_without_a_finding_says_what_it_covered(tmp_path, reports):
    result = sample_runs.build_hunt_run(tmp_path, found=False)
    assert result.exit_code == 0
    for text in get_human_readable_reports(reports(result)):
        assert "No failure was found in 30 fault schedules." in text
        assert "kill worker" in text


@pytest.mark.parametrize(
    ("run", "line"),
    [
        (sample_runs.build_comparison_run, r"Jobs lost +0 of 30 +6 of 30 +30 of 30"),
        (sample_runs.build_mixed_run, r"  list +2 +1 +0"),
    ],
)
def test_tables_are_rearranged_to_fit_a_terminal(tmp_path, reports, monkeypatch, run, line):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "80")
    plain = re.sub(r"\x1b\[[0-9;]*m", "", reports(run(tmp_path))["terminal"])
    assert re.search(f"^{line}", plain, re.MULTILINE)


def test_the_note_on_idempotency_is_given_once_for_a_run(tmp_path, reports):
    app = App(worker="w", inspect="i")
    cases = {
        "a": [sample_runs.make_duplicate_history(app=app)],
        "b": [sample_runs.make_duplicate_history(app=app)] * 2,
        "c": [make_clean_history(app=app)],
    }
    text = reports(build_run_result(tmp_path, cases))["terminal"]
    assert re.findall(r"(\d+) jobs? ran twice", text) == ["3"]


@pytest.mark.parametrize(("rerun", "noted"), [([], True), (make_applied_events("a"), False)])
def test_own_effects_prove_no_idempotency_without_a_duplicate(tmp_path, rerun, noted):
    events = make_history(
        make_completed_job("a"),
        rerun,
        make_inspection(effects={"a": 1}),
        app=App(worker="w", inspect="i", effects="e"),
    )
    text = explain_case(build_run_result(tmp_path, {"default": [events]}).cases[0])
    assert ("not put to the test" in text) == noted


@pytest.mark.parametrize(("state", "blamed"), [("ready", False), ("running", True)])
def test_a_timeout_is_not_blamed_for_jobs_that_a_stalled_worker_left_ready(tmp_path, state, blamed):
    start_event, *rest = make_history(
        make_enqueue_events("a"), make_inspection({"a": state}), ev.LivenessCheckFailed(0)
    )
    result = build_run_result(
        tmp_path, {"default": [[replace(start_event, recovery="See the timeout."), *rest]]}
    )
    assert ("See the timeout." in explain_case(result.cases[0])) == blamed
