import json

import pytest
import sample_runs
import yaml
from jsonschema import Draft202012Validator
from queuequake.errors import BadInput
from queuequake.report.formats.json import render
from queuequake.scenario.load import load_scenario_file, load_scenario_mapping, parse_cases
from queuequake.scenario.write import dump_scenario
from support import ROOT, run_cli

SCENARIOS = [
    *ROOT.glob("scenarios/*/*.yaml"),
    *(path for directory in ("queues", "examples") for path in (ROOT / directory).rglob("*.quake.yaml")),
]


def load_published_schema(kind):
    return json.loads((ROOT / "schemas" / f"{kind}.schema.json").read_text())


def list_validation_errors(kind, document):
    return [
        error.message for error in Draft202012Validator(load_published_schema(kind)).iter_errors(document)
    ]


@pytest.mark.parametrize("kind", ["scenario", "result"])
def test_the_published_schema_is_the_one_that_the_types_give(tmp_path, kind):
    Draft202012Validator.check_schema(load_published_schema(kind))
    is_current = json.loads(run_cli("schema", kind, cwd=tmp_path).output) == load_published_schema(kind)
    assert is_current, f"run: queuequake schema {kind} > schemas/{kind}.schema.json"


class EditorYamlLoader(yaml.SafeLoader):
    """Editors resolve merge keys, and leave words such as `no` as text."""

    yaml_implicit_resolvers = frozendict({"<": yaml.SafeLoader.yaml_implicit_resolvers["<"]})


def test_every_scenario_in_the_repository_fits_the_schema():
    found = {
        path.name: list_validation_errors("scenario", yaml.load(path.read_text(), EditorYamlLoader))
        for path in SCENARIOS
    }
    assert found
    assert {name: errors for name, errors in found.items() if errors} == {}


@pytest.mark.parametrize(
    "text",
    [
        "{Queue: postgres, JOBS: '5', x-anchors: [1]}",
        "{queue: {name: redis-stream, lease: 300ms}, redis: {appendonly: yes, save: ['1 1', 5]}}",
        "{jobs: [5, {count: 2, fail: 3, rollback: yes, delay: 1s}], rate: 2.5, work: 0}",
        "{jobs: {count: 2}, claims: one, redis: null, topology: replica}",
        "{topology: [replica, {sentinel: {quorum: 1}}], server: {redis: 8.8, postgres: 16}}",
        "{faults: {do: term, target: worker, wire: BRPOP, grace: 1s, for: forever, job: any}}",
        "{faults: [{do: kill, target: worker, wire: {side: Reply, nth: 2}, idle: true}]}",
        "{app: {worker: w}, cases: {a: {app: {inspect: i}}}, expect: {lost: 1..5, dead: 0}}",
        "{name: 5, queue: postgres, cases: {a: null, b: {queue: null, remedies: a}}}",
    ],
)
def test_the_schema_accepts_what_the_loader_accepts(text):
    assert parse_cases(load_scenario_mapping(yaml.safe_load(text)))
    assert list_validation_errors("scenario", yaml.safe_load(text)) == []


@pytest.mark.parametrize(
    "text",
    [
        "{wrokers: 2}",
        "{workers: many}",
        "{workers: 0}",
        "{work: [1s]}",
        "{jobs: [{count: 1, dealy: 1s}]}",
        "{cases: {a: {name: b}}}",
        "{faults: [{do: kill, target: worker, wire: {side: both}}]}",
    ],
)
def test_the_schema_refuses_what_the_loader_refuses(text):
    with pytest.raises(BadInput):
        parse_cases(load_scenario_mapping(yaml.safe_load(text)))
    assert list_validation_errors("scenario", yaml.safe_load(text))


@pytest.mark.parametrize(
    "run",
    [
        sample_runs.build_mixed_run,
        sample_runs.build_comparison_run,
        sample_runs.build_sweep_run,
        sample_runs.build_hunt_run,
    ],
)
def test_results_fit_their_schema(tmp_path, run):
    result = json.loads(render(run(tmp_path)))
    assert list_validation_errors("result", result) == []
    del result["cases"][0]["counts"]["lost"]
    assert list_validation_errors("result", result)


def test_the_scenario_that_a_report_shows_loads_as_it_was(tmp_path):
    [case] = sample_runs.build_hunt_run(tmp_path).cases
    case.document |= {"jobs": "20", "redis": {"appendfsync": "no", "save": "", "a": "null", "b": "x: [y"}}
    case.document |= {"about": "nUll", "workers": 2, "rate": 2.5, "queue": {"name": "a", "b": None}}
    (tmp_path / "shown.yaml").write_text(dump_scenario(case.document))
    assert "appendfsync: no\n" in dump_scenario(case.document)
    assert (
        parse_cases(load_scenario_file(tmp_path / "shown.yaml"))[0].case
        == parse_cases(load_scenario_mapping(case.document))[0].case
    )
