"""Each unmodified starter on its real library, and the files that `init` writes."""

import pytest
import yaml
from queuequake.scenario.model import Requires
from starters import PRESETS, get_requirements
from support import ROOT, run_cli, run_scenario

# The others wait for a quarter of an hour or more on the virtual clock, in each case.
FAST_RECOVERY_STARTERS = ("plain", "bullmq", "procrastinate")
REDELIVERED_OUTCOMES = {"killed-before-effect": {"absorbed"}, "killed-after-effect": {"absorbed"}}
EXPECTED_OUTCOMES = {
    "huey": {"killed-before-effect": {"dead"}, "killed-after-effect": set()},
    "sidekiq": REDELIVERED_OUTCOMES | {"basic-fetch": {"lost"}},
}


def init_starter(directory, library):
    """Run `init`, and return the scenario that it wrote, with every scalar as a string."""
    if library in PRESETS:
        get_requirements(library)
    assert run_cli("init", *{library} - {"plain"}, cwd=directory).exit_code == 0
    return yaml.load((directory / f"{library}.quake.yaml").read_text(), yaml.BaseLoader)


def get_anomalies(case):
    return {
        name: count for name, count in case["counts"].items() if count and name not in ("once", "duplicates")
    }


@pytest.mark.parametrize("library", ["plain", *PRESETS])
def test_a_starter_runs_its_jobs(tmp_path, library):
    scenario = init_starter(tmp_path, library)
    del scenario["cases"]
    run = run_scenario(tmp_path, scenario | {"jobs": 3, "observe": "0s", "sink": "plain"})
    assert (run.exit_code, run.case["counts"]["once"]) == (0, 3), run.output


@pytest.mark.parametrize(
    "library",
    [
        name if name in FAST_RECOVERY_STARTERS else pytest.param(name, marks=pytest.mark.soak)
        for name in ("plain", *PRESETS)
    ],
)
def test_an_unmodified_starter_passes(tmp_path, library):
    init_starter(tmp_path, library)
    run = run_cli("run", f"{library}.quake.yaml", cwd=tmp_path, timeout=900)
    assert run.exit_code == 0, run.output
    assert {name: set(get_anomalies(case)) for name, case in run.cases.items()} == EXPECTED_OUTCOMES.get(
        library, REDELIVERED_OUTCOMES
    )


def test_celery_with_late_acks_delivers_again_after_the_visibility_timeout(tmp_path):
    run = run_scenario(tmp_path, init_starter(tmp_path, "celery"), "--case", "killed-after-effect")
    assert (run.exit_code, get_anomalies(run.case)) == (0, {"absorbed": 1}), run.output
    # `visibility_timeout` counts from the fetch, and Kombu scans every 100 s.
    assert 3570 <= run.case["metrics"]["recovery"] <= 3730
    assert run.case["clock"]["mode"] == "virtual"


def run_on_defaults(directory, library):
    """Run one job with the default settings of `library`, and kill its worker."""
    scenario = init_starter(directory, library)
    scenario["app"]["env"] = {"SETTINGS": "defaults"}
    fault = {"do": "kill", "target": "worker", "at": "before-effect"}
    del scenario["cases"]
    return run_scenario(directory, scenario | {"jobs": 1, "faults": [fault], "recover_within": "3m"})


def test_procrastinate_without_a_reaper_strands_the_job_and_the_report_names_the_fix(tmp_path):
    run = run_on_defaults(tmp_path, "procrastinate")
    assert (run.exit_code, get_anomalies(run.case)) == (1, {"stranded": 1}), run.output
    assert "get_stalled_jobs" in run.output


def test_celery_on_its_defaults_loses_the_job(tmp_path):
    run = run_on_defaults(tmp_path, "celery")
    assert (run.exit_code, get_anomalies(run.case)) == (1, {"lost": 1}), run.output


def test_an_app_keeps_its_older_python_which_lacks_queuequake(tmp_path):
    scenario = init_starter(tmp_path, "dramatiq")
    scenario["requires"]["python"] = "3.10"
    with (tmp_path / "dramatiq_starter.py").open("a") as app:
        app.write(
            "import importlib.util, sys\n"
            "assert sys.version_info[:2] == (3, 10) and not importlib.util.find_spec('queuequake')\n"
        )
    del scenario["cases"]
    run = run_scenario(tmp_path, scenario | {"observe": "0s"})
    assert (run.exit_code, run.case["counts"]["once"]) == (0, 10), run.output


def test_a_missing_library_gives_the_command_that_installs_it(tmp_path):
    scenario = init_starter(tmp_path, "huey")
    scenario["requires"] = {"pip": ["redis==8.2.1"]}
    run = run_scenario(tmp_path, scenario, "--case", "killed-after-effect")
    assert run.exit_code == 3
    assert "pip install huey" in run.case["reason"]


def test_init_overwrites_nothing_and_writes_no_partial_starter(tmp_path):
    (tmp_path / "effect.py").write_text("existing")
    run = run_cli("init", "celery", cwd=tmp_path)
    assert (run.exit_code, "its own effect.py" in run.output) == (2, True)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("effect.py", "existing")]


def test_init_does_not_follow_a_dangling_symlink(tmp_path):
    (tmp_path / "effect.py").symlink_to(tmp_path / "elsewhere")
    assert run_cli("init", cwd=tmp_path).exit_code == 2
    assert not (tmp_path / "elsewhere").exists()


def test_init_suggests_the_closest_library(tmp_path):
    run = run_cli("init", "celry", cwd=tmp_path)
    assert (run.exit_code, "did you mean 'celery'" in run.output) == (2, True)


@pytest.mark.parametrize("library", PRESETS)
def test_the_catalog_pins_the_versions_of_the_starter(library):
    catalog = yaml.safe_load((ROOT / f"scenarios/libraries/{library}.yaml").read_text())
    assert Requires(**catalog["requires"]) == get_requirements(library)


def test_init_for_compose_writes_no_app_and_keeps_the_projects_dockerfile(tmp_path):
    (tmp_path / "Dockerfile").write_text("existing")
    assert run_cli("init", "--compose", cwd=tmp_path).exit_code == 0
    written = {file.name for file in tmp_path.iterdir()}
    assert written == {"Dockerfile", "queuequake.Dockerfile", "compose.yaml", ".queuequake"}
    assert (tmp_path / "Dockerfile").read_text() == "existing"
