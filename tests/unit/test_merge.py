import json
import os
import shutil

import pytest
from histories import make_clean_history, make_lossy_history, write_run
from queuequake.errors import BadInput
from queuequake.history.manifest import ComparisonCell
from queuequake.report.merge import merge_runs
from queuequake.report.run_result import load_result
from queuequake.report.views.compare import group_comparisons

CASES = {
    "a": [make_clean_history()],
    "b": [make_lossy_history(expect={"lost": "1"})],
    "c": [make_clean_history(), make_clean_history()],
}


@pytest.fixture
def shards(tmp_path):
    return [
        write_run(tmp_path / name, {name: trials}, shard=(index, 3))
        for index, (name, trials) in enumerate(CASES.items(), 1)
    ]


def get_verdicts(result):
    return [(case.case, case.status, case.guarantee, case.counts) for case in result.cases]


def test_merged_shards_equal_one_run(tmp_path, shards):
    merged = merge_runs(shards, tmp_path / "merged")
    assert get_verdicts(merged) == get_verdicts(load_result(write_run(tmp_path / "whole", CASES)))
    assert (merged.status, merged.notes) == ("pass", [])
    assert merged.cases[1].folder == "../b/trials/0"


def test_a_missing_shard_makes_the_merge_inconclusive(tmp_path, shards):
    merged = merge_runs([shards[0], shards[2]], tmp_path)
    assert (merged.exit_code, merged.reason) == (3, "shard 2/3 is missing")


def test_a_shard_of_another_plan_fills_no_gap(tmp_path, shards):
    foreign_shard = write_run(
        tmp_path / "stranger", {"b": [make_clean_history()]}, shard=(2, 3), plan="another"
    )
    assert "different plans" in merge_runs([shards[0], foreign_shard, shards[2]], tmp_path).reason


def test_a_run_given_twice_counts_once(tmp_path, shards):
    copy = shutil.copytree(shards[1], tmp_path / "copy")
    merged = merge_runs([*shards, copy], tmp_path)
    assert get_verdicts(merged) == get_verdicts(merge_runs(shards, tmp_path))
    assert "given twice" in merged.notes[0]


def test_a_case_of_two_runs_is_listed_for_each(tmp_path):
    runs = [write_run(tmp_path / str(seed), {"a": [make_clean_history()]}, seed=seed) for seed in (1, 2)]
    merged = merge_runs(runs, tmp_path)
    assert [case.jobs for case in merged.cases] == [2, 2]
    assert "Run more than once" in merged.notes[0]
    assert "2 different seeds" in merged.notes[1]


def edit_manifest(manifest, change):
    data = json.loads(manifest.read_text())
    change(data)
    manifest.write_text(json.dumps(data))


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda manifest: manifest.unlink(), "is not a run"),
        (lambda manifest: manifest.write_text('{"format": 1, "id'), "is damaged"),
        (lambda manifest: manifest.write_text('{"format": 9}'), "has format 9"),
        (
            lambda manifest: edit_manifest(manifest, lambda data: data["cases"][0].update(folder="../b")),
            "outside the run",
        ),
    ],
)
def test_a_directory_that_is_no_valid_run_is_bad_input(tmp_path, shards, corrupt, message):
    corrupt(shards[0] / "run.json")
    with pytest.raises(BadInput, match=message):
        merge_runs(shards, tmp_path)


def test_a_directory_of_runs_stands_for_them_all(tmp_path, shards):
    (tmp_path / "link").symlink_to(tmp_path)
    for directory in (tmp_path, tmp_path / "link"):
        assert merge_runs([directory], tmp_path) == merge_runs(shards, tmp_path)


@pytest.fixture
def runs(tmp_path):
    write_run(tmp_path / "runs/good", {"a": [make_clean_history()]})
    write_run(tmp_path / "runs/bad", {"b": [make_lossy_history()]})
    return tmp_path / "runs"


def test_a_linked_run_counts_and_a_broken_link_is_refused(tmp_path, runs):
    (runs / "bad").symlink_to((runs / "bad").rename(tmp_path / "elsewhere"))
    assert merge_runs([runs], tmp_path).status == "fail"
    shutil.rmtree(tmp_path / "elsewhere")
    with pytest.raises(BadInput, match="bad is not a run"):
        merge_runs([runs], tmp_path)


def test_a_run_without_its_manifest_is_not_skipped(tmp_path, runs):
    (runs / "bad/run.json").unlink()
    with pytest.raises(BadInput, match=r"run\.json is missing"):
        merge_runs([runs], tmp_path)


def test_a_directory_that_cannot_be_read_is_not_skipped(tmp_path, runs, monkeypatch):
    (runs / "locked").mkdir()

    # In place of chmod, which does not stop root.
    def scandir(path, real=os.scandir):
        if os.fspath(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    with monkeypatch.context() as patch, pytest.raises(BadInput, match="locked is not a run"):
        patch.setattr(os, "scandir", scandir)
        merge_runs([runs], tmp_path)


def test_an_earlier_merge_among_the_runs_is_no_run(tmp_path, runs):
    (runs / "merged/cases").mkdir(parents=True)
    (runs / "merged/result.json").touch()
    assert len(merge_runs([runs], tmp_path).cases) == 2


def test_a_setting_that_was_compared_twice_has_a_row_for_each_run(tmp_path):
    planned = {
        name: {"varied": ComparisonCell(settings={"a": "b"}, measures=name)} for name in ("loss", "cost")
    }
    for name, trial in (("first", make_lossy_history()), ("second", make_clean_history())):
        write_run(tmp_path / name, {"loss": [trial], "cost": [make_clean_history()]}, planned=planned)
    [settings] = group_comparisons(merge_runs([tmp_path], tmp_path))
    assert [(each.lost_fraction, each.cost.folder) for each in settings] == [
        (0, "second/trials/1"),
        (0.5, "first/trials/1"),
    ]
