"""An installed copy works from any directory."""

import subprocess
import sys

import pytest
from support import ROOT


def run_command(*command, cwd):
    completed = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert completed.returncode == 0, completed.stdout + completed.stderr
    return completed.stdout


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.soak)])
def test_install_into_an_empty_virtual_environment(tmp_path, source):
    run_command(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    pip = tmp_path / "env" / "bin" / "pip"
    if source == "wheel":
        run_command(pip, "wheel", "--no-deps", ROOT, cwd=tmp_path)
    run_command(
        pip, "install", "--no-compile", next(tmp_path.glob("*.whl"), f"git+file://{ROOT}"), cwd=tmp_path
    )
    assert "Status: pass" in run_command(
        pip.with_name("queuequake"), "run", "kill-before-effect", cwd=tmp_path
    )
    assert len(list(tmp_path.glob("reports/runs/*/report.html"))) == 1
