"""Exit status 1 means that a case failed, whatever else goes wrong."""

import errno
import os
import subprocess

import pytest
from click.testing import CliRunner
from histories import make_clean_history, make_lossy_history, write_run
from queuequake.cli import command_group
from support import COMMAND


def make_raising_function(error):
    def function(*_, **__):
        raise error

    return function


def report(directory, events):
    return ["report", str(write_run(directory / "run", {"a": [events]})), "--out", str(directory / "out")]


@pytest.mark.parametrize(
    ("events", "code"), [(make_clean_history(), 0), (make_lossy_history(), 1)], ids=["held", "lost"]
)
def test_a_reader_that_has_left_changes_no_verdict(tmp_path, events, code):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe:
        run_output = subprocess.run(
            [*COMMAND, *report(tmp_path, events)], stdout=pipe, stderr=subprocess.PIPE
        )
    assert (run_output.returncode, run_output.stderr) == (code, b"")


@pytest.mark.parametrize(
    ("events", "code"), [(make_clean_history(), 3), (make_lossy_history(), 1)], ids=["held", "lost"]
)
def test_a_full_disk_hides_no_result(tmp_path, monkeypatch, events, code):
    monkeypatch.setattr(
        "pathlib.Path.write_text", make_raising_function(OSError(errno.ENOSPC, "No space left"))
    )
    run_output = CliRunner().invoke(command_group, report(tmp_path, events))
    assert (run_output.exit_code, "Status: " in run_output.stdout, "Report: " in run_output.stdout) == (
        code,
        True,
        False,
    )
    assert "No space left" in run_output.stderr


@pytest.mark.parametrize("error", [KeyError("oops"), EOFError("oops")], ids=repr)
def test_a_bug_of_our_own_is_no_failed_case(tmp_path, monkeypatch, error):
    monkeypatch.setattr("queuequake.check.run._check_case", make_raising_function(error))
    run_output = CliRunner().invoke(command_group, report(tmp_path, make_clean_history()))
    assert (run_output.exit_code, "oops" in run_output.stderr) == (3, True)


def test_an_interruption_as_the_run_ends_costs_no_report(tmp_path):
    (tmp_path / "s.yaml").write_text("queue: redis-list")
    code = """if True:
        import os, signal
        from queuequake import cli, report
        write = report.write_reports
        report.write_reports = lambda *args: (os.kill(os.getpid(), signal.SIGTERM), write(*args))
        cli.main()
    """
    run_output = subprocess.run([COMMAND[0], "-c", code, "run", "s.yaml", "--out", "out"], cwd=tmp_path)
    assert (run_output.returncode, (tmp_path / "out/result.json").exists()) == (130, True)
