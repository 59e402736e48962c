"""Runs that commit 8775a0f stored are still read in full, and get the same verdicts."""

import json
import tarfile
from pathlib import Path

import msgspec
import pytest
import queuequake
from msgspec.structs import astuple
from queuequake.history.manifest import Manifest
from queuequake.history.reader import read_history
from support import run_cli

EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": 3}
RUN_NAMES = ("run-queue", "run-app", "compare", "sweep", "hunt-finding", "hunt-no-finding")
CASE_FIELDS = (
    *("scenario", "case", "status", "guarantee", "trials", "jobs", "counts"),
    *("metrics", "missed", "samples", "varied", "swept", "document"),
)


@pytest.fixture(scope="module")
def runs_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("stored-runs")
    with tarfile.open(Path(__file__).parent / "8775a0f/runs.tar.xz") as archive:
        archive.extractall(directory)
    return directory


def restrict_keys(actual, stored):
    """Return `actual` without the keys that `stored` lacks, at any depth: new fields are compatible."""
    if isinstance(actual, dict) and isinstance(stored, dict):
        return {key: restrict_keys(actual[key], stored[key]) for key in stored if key in actual}
    if isinstance(actual, list) and isinstance(stored, list) and len(actual) == len(stored):
        return list(map(restrict_keys, actual, stored, strict=True))
    return actual


def convert_to_json(value):
    """Return `value` as JSON data, including the fields that the encoder omits as defaults."""
    if isinstance(value, msgspec.Struct):
        config, fields = (
            value.__struct_config__,
            zip(value.__struct_encode_fields__, astuple(value), strict=True),
        )
        return convert_to_json(dict(fields)) | ({config.tag_field: config.tag} if config.tag else {})
    if isinstance(value, dict):
        return {key: convert_to_json(item) for key, item in value.items()}
    return list(map(convert_to_json, value)) if isinstance(value, list | tuple) else value


def assert_fields_preserved(decoded, stored):
    assert restrict_keys(convert_to_json(decoded), stored) == stored


def extract_verdicts(result):
    """Return the fields of `result` that are not prose or paths."""
    cases = [
        {name: case[name] for name in CASE_FIELDS}
        | {"faults": [[fault[name] for name in ("do", "asked", "fired", "hit")] for fault in case["faults"]]}
        for case in result["cases"]
    ]
    for case in cases:
        case["swept"] = case["swept"] and case["swept"] | {"file": None}
    hunt = result["hunt"] and result["hunt"] | {"finding": result["hunt"].get("finding", {}) | {"file": None}}
    return {name: result[name] for name in ("status", "seed", "command")} | {"cases": cases, "hunt": hunt}


@pytest.mark.parametrize("run_name", RUN_NAMES)
def test_report_gives_the_stored_counts_and_statuses(runs_directory, tmp_path, run_name):
    stored = json.loads((runs_directory / run_name / "result.json").read_text())
    report = run_cli("report", runs_directory / run_name, cwd=tmp_path)
    assert report.exit_code == EXIT_CODES[stored["status"]], report.output
    expected = extract_verdicts(stored)
    assert restrict_keys(extract_verdicts(report.result), expected) == expected


@pytest.mark.parametrize("run_name", RUN_NAMES)
def test_every_field_of_the_manifest_and_the_result_is_read(runs_directory, run_name):
    directory = runs_directory / run_name
    assert_fields_preserved(Manifest.load(directory), json.loads((directory / "run.json").read_text()))
    text = (directory / "result.json").read_text()
    assert_fields_preserved(msgspec.json.decode(text, type=queuequake.Result), json.loads(text))


def test_every_event_tag_and_field_is_read(runs_directory):
    tags = set()
    for path in runs_directory.rglob("history.jsonl"):
        stored = [json.loads(line) for line in path.read_text().splitlines()]
        events, error = read_history(path)
        assert error is None, path
        assert_fields_preserved(events, stored)
        tags |= {event["event"] for event in stored}
    assert tags == {
        *("began", "ended", "serving", "ruined", "started", "exited", "loading", "offered", "answered"),
        *("delivered", "applied", "skipped", "refused", "reached", "exchanged", "fired", "healed"),
        *("outlasted", "inspected", "traced", "measured", "stalled", "trouble", "logged"),
    }
