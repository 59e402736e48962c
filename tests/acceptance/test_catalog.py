"""The built-in scenarios: each is well formed, and each group passes."""

import json
from collections import Counter

import pytest
from queuequake.errors import Unavailable
from queuequake.plan.cases import plan_scenario
from queuequake.platform import environments
from queuequake.scenario import catalog
from queuequake.scenario.load import load_scenario_file, summarize_scenario
from support import run_cli

FILES = catalog.list_catalog_files()
GROUPS = list(dict.fromkeys(path.parent.name for path in FILES))

each_file = pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)


@each_file
def test_a_scenario_has_a_name_a_description_and_claims(path):
    summary = summarize_scenario(load_scenario_file(path))
    assert summary["name"] == path.stem
    assert summary["about"]
    assert summary["claims"]


@each_file
def test_a_scenario_plans(path):
    cases = [plan.setup.case for plan in plan_scenario(load_scenario_file(path))]
    assert any(case.expect or case.expect_some or case.faults for case in cases)
    for case in cases:
        # Or `run all` could not leave it out on a machine that lacks PgBouncer.
        if "pooler" in case.topology:
            assert case.requires and "pgbouncer" in case.requires.programs


def test_an_incident_names_its_id_and_its_source():
    for summary in map(summarize_scenario, catalog.find_scenarios(["incidents"])):
        assert summary["name"] in summary["claims"]
        assert "https://" in summary["about"], summary["name"]


def test_scenario_and_group_names_are_unique():
    selector_counts = Counter([*(path.stem for path in FILES), *GROUPS, "all"])
    assert [selector for selector, count in selector_counts.items() if count > 1] == []


def test_list_shows_every_file(tmp_path):
    summary = json.loads(run_cli("list", "--json", cwd=tmp_path).output)
    assert [(row["group"], row["name"]) for row in summary] == [
        (path.parent.name, path.stem) for path in FILES
    ]


def install_or_skip(requires):
    try:
        if requires:
            environments.install_requirements(requires)
    except Unavailable as reason:
        pytest.skip(str(reason))


@pytest.mark.soak
@pytest.mark.parametrize("group", GROUPS)
def test_a_group_passes(tmp_path, group):
    for scenario in catalog.find_scenarios([group]):
        for plan in plan_scenario(scenario):
            install_or_skip(plan.setup.case.requires)
    completed = run_cli("run", group, cwd=tmp_path, timeout=3600)
    assert completed.exit_code == 0, completed.output
    assert {case["scenario"] for case in completed.result["cases"]} == {
        path.stem for path in FILES if path.parent.name == group
    }


def can_run_on_both_clocks(scenario):
    """An app that is left on its production timeouts would take hours on the real clock."""
    clocks = [plan.setup.clock for plan in plan_scenario(scenario)]
    return not any(
        clock.requires_virtual or clock.obstacle or (clock.prefers_virtual and clock.recover_within is None)
        for clock in clocks
    )


@pytest.mark.soak
def test_the_catalog_gives_the_same_statuses_on_both_clocks(tmp_path):
    paths = [path for path in FILES if can_run_on_both_clocks(load_scenario_file(path))]
    for path in paths:
        for plan in plan_scenario(load_scenario_file(path)):
            install_or_skip(plan.setup.case.requires)
    statuses = {}
    for clock in ("real", "virtual"):
        cases = run_cli("run", *paths, "--set", f"clock={clock}", cwd=tmp_path, timeout=7200).result["cases"]
        assert {case["clock"]["mode"] for case in cases} == {clock}
        statuses[clock] = {(case["scenario"], case["case"]): case["status"] for case in cases}
    assert statuses["virtual"] == statuses["real"]
