"""The examples of the reference pages run, and the pages' links resolve."""

import re
import shlex
import subprocess
import sys

import pytest
import yaml
from support import ROOT, run_cli, run_scenario

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("reports/*.md"))]


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "scenario",
    [text for page in ("docs/scenarios.md", "docs/faults.md") for text in find_code_blocks(page, "yaml")],
    ids=lambda text: text.partition("\n")[0],
)
def test_a_scenario_passes(tmp_path, scenario):
    completed = run_scenario(tmp_path, scenario)
    assert completed.exit_code == 0, completed.output


def test_the_python_example(tmp_path):
    (code,) = find_code_blocks("docs/commands.md", "python")
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == 0


def test_the_workflow_shards_and_merges(tmp_path):
    (tmp_path / "chaos").mkdir()
    (tmp_path / "chaos" / "a.quake.yaml").write_text("queue: redis-list\ncases: {a: , b: , c: , d: }")
    jobs = yaml.safe_load(find_code_blocks("docs/ci.md", "yaml")[0])["jobs"]
    steps = [step.get("run", "") for job in jobs.values() for step in job["steps"]]
    run, merge = (step.partition("/queuequake ")[2] for step in steps if "bin/queuequake " in step)
    (tmp_path / "shards").mkdir()
    for shard in jobs["quake"]["strategy"]["matrix"]["shard"]:
        arguments = shlex.split(re.sub(r"\$\{\{.*?\}\}", str(shard), run))
        run_cli(*arguments, cwd=tmp_path).output_directory.rename(tmp_path / "shards" / str(shard))
    arguments = [path for argument in shlex.split(merge) for path in [*tmp_path.glob(argument)] or [argument]]
    merged = run_cli(*arguments, cwd=tmp_path)
    assert (merged.exit_code, sorted(merged.cases)) == (0, ["a", "b", "c", "d"])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", title).lower().replace(" ", "-") for title in titles]
