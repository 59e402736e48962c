"""The projects under examples/, as docs/tutorial.md and docs/incidents.md build and run them."""

import os
import re
import shlex
import shutil
import signal
import subprocess

import pytest
import yaml
from queuequake.platform.environments import install_requirements
from queuequake.scenario import catalog
from queuequake.scenario.model import Requires
from support import COMMAND, ROOT, get_nonzero_counts, run_cli
from walkthrough import parse_code_blocks, revert_steps, run_steps

ONE_ABSORBED = {"once": 2, "absorbed": 1, "duplicates": 1}
ONE_APPLIED_TWICE = {"once": 2, "applied_twice": 1, "duplicates": 1}


def copy_example(example, directory):
    ignore = shutil.ignore_patterns(".venv", "node_modules", "reports", "parcels")
    return shutil.copytree(ROOT / "examples" / example, directory / example, ignore=ignore)


def install_node_example(example, directory):
    if not shutil.which("npm"):
        pytest.skip("needs Node")
    project = copy_example(example, directory)
    subprocess.run(["npm", "install", "--no-audit", "--no-fund"], cwd=project, check=True)
    return project


def build_go_example(example, directory):
    if not shutil.which("go"):
        pytest.skip("needs Go")
    project = copy_example(example, directory)
    subprocess.run(["go", "build"], cwd=project, check=True)
    return project


@pytest.fixture(scope="module")
def billing(tmp_path_factory):
    return install_node_example("node-bullmq", tmp_path_factory.mktemp("billing"))


def replay_celery_tutorial(directory, is_selected):
    """Make every edit, and run the commands whose arguments satisfy `is_selected`."""
    shop, steps = copy_example("django-celery", directory), parse_code_blocks("tutorial.md", "A Celery app")
    environment = install_requirements(Requires(pip=(shop / "requirements.txt").read_text().split()))
    revert_steps(steps, shop)
    steps = [step for step in steps if step.language != "console" or is_selected(step.arguments)]
    return shop, environment, run_steps(steps, shop, environment)


def test_the_tutorial_finds_and_fixes_the_double_charge_of_a_lost_reply(tmp_path):
    shop, environment, (draft, retried) = replay_celery_tutorial(
        tmp_path, lambda arguments: "init" in arguments or "reply-lost" in arguments
    )
    fixed = run_cli("run", "app.quake.yaml", "--case", "reply-lost", cwd=shop, env=environment)

    assert draft.exit_code == 0
    assert get_nonzero_counts(retried.case) == ONE_APPLIED_TWICE
    assert (fixed.exit_code, get_nonzero_counts(fixed.case)) == (0, ONE_ABSORBED)


@pytest.mark.soak
def test_the_tutorial_finds_and_fixes_both_results_of_a_killed_worker(tmp_path):
    _, _, (defaults, late_acks, fixed) = replay_celery_tutorial(
        tmp_path, lambda arguments: "run" in arguments and "reply-lost" not in arguments
    )

    assert get_nonzero_counts(defaults.case) == {"once": 2, "lost": 1}
    assert late_acks.case["metrics"]["recovery"] >= 3590
    assert [get_nonzero_counts(case) for case in fixed.cases.values()] == [ONE_ABSORBED, ONE_ABSORBED]


def test_the_readme_shows_the_tutorials_killed_case():
    (text,) = re.findall(r"^```yaml\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)
    expected = yaml.safe_load((ROOT / "examples/django-celery/app.quake.yaml").read_text())
    killed = expected.pop("cases")["killed"]
    assert yaml.safe_load(text) == expected | killed


@pytest.mark.parametrize(
    ("example", "section"),
    [("go-gue", "Another library or language"), ("node-bullmq", "An effect that queuequake cannot see")],
)
def test_the_tutorial_quotes_an_example_exactly(tmp_path, example, section):
    project, steps = copy_example(example, tmp_path), parse_code_blocks("tutorial.md", section)
    revert_steps(steps, project)
    run_steps(steps, project)

    assert steps
    for step in steps:
        assert (project / step.path).read_text() == (ROOT / "examples" / example / step.path).read_text()


# bee-queue requeues a job at the second check that finds it, 5 s after the first. gue holds only a row lock.
@pytest.mark.soak
@pytest.mark.parametrize(
    ("example", "prepare_project", "min_recovery"),
    [("node-bee-queue", install_node_example, 5), ("go-gue", build_go_example, 0)],
)
def test_an_app_without_a_preset_calls_its_provider_twice(tmp_path, example, prepare_project, min_recovery):
    completed = run_cli("run", ".", cwd=prepare_project(example, tmp_path))
    before_effect, after_effect = completed.cases.values()

    assert (before_effect["guarantee"], get_nonzero_counts(before_effect)) == ("held", ONE_ABSORBED)
    assert get_nonzero_counts(after_effect) == ONE_APPLIED_TWICE
    assert after_effect["metrics"]["recovery"] > min_recovery


def test_the_bullmq_app_absorbs_a_repeated_job(billing):
    completed = run_cli("run", "billing.quake.yaml", cwd=billing)

    assert completed.exit_code == 0, completed.output
    assert [case["counts"]["absorbed"] >= 1 for case in completed.cases.values()] == [True, True]


def test_an_incident_is_reproduced_fixed_and_held_for_inspection(billing, tmp_path):
    (completed,) = run_steps(parse_code_blocks("incidents.md", "Reproduce your own"), billing)
    assert [case["guarantee"] for case in completed.cases.values()] == ["broken", "held"]

    hold, query = parse_code_blocks("incidents.md", "Inspect the stores after a trial")
    command = [*COMMAND, *hold.arguments, "--out", tmp_path]
    with subprocess.Popen(command, cwd=billing, stdout=subprocess.PIPE, text=True) as process:
        try:
            output = ""
            for line in process.stdout:
                output += line
                if "psql" in line:
                    break
            hold.check_output(output)
            psql = [*shlex.split(line), "--no-psqlrc", "--no-align", "--tuples-only", "--command", query.text]
            unpaid = subprocess.check_output(psql, env={"PATH": os.defpath}, text=True).split()
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate()
    assert unpaid == ["2", "3", "4", "5", "6"]
    assert process.returncode == 0


def test_each_incident_has_a_row_with_its_source_and_command():
    page = (ROOT / "docs" / "incidents.md").read_text()
    rows = re.findall(r"^\| \[.*?\]\((\S+)\) .*`queuequake run (\S+)` \|$", page, re.M)
    sources = [
        (re.search(r"https://\S+", scenario.document["about"])[0], scenario.name)
        for scenario in catalog.find_scenarios(["incidents"])
    ]
    assert sorted(rows) == sorted(sources)
