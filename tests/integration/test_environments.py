import os
import shutil
import subprocess
import sys

import pytest
from queuequake.errors import BadInput, Unavailable
from queuequake.platform.environments import install_requirements, list_missing_requirements
from queuequake.scenario.model import Requires


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("QUEUEQUAKE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def app(tmp_path):
    (tmp_path / "app").mkdir()
    return tmp_path / "app"


def run_command(command, requires, cwd):
    env = os.environ | install_requirements(requires)
    return subprocess.check_output(command, shell=True, cwd=cwd, env=env, text=True).strip()


def requires_program(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def test_pip_packages_are_installed_once_in_an_isolated_environment(cache, app, capfd):
    requires = Requires(pip=["six==1.16.0"])
    assert list_missing_requirements(requires) == ["six==1.16.0 (pip)"]
    assert run_command("python -c 'import six; print(six.__version__)'", requires, app) == "1.16.0"
    assert run_command("python -c 'import queuequake' 2>&1 || true", requires, app).endswith("'queuequake'")
    assert list_missing_requirements(requires) == []
    assert capfd.readouterr().err.count("Installing six==1.16.0") == 1


@requires_program("npm")
@pytest.mark.parametrize(
    ("file", "source"),
    [
        ("main.mjs", 'import isNumber from "is-number";'),
        ("main.cjs", 'const isNumber = require("is-number");'),
    ],
)
def test_a_pinned_npm_package_overrides_the_apps_package(cache, app, file, source):
    app_package = app / "node_modules/is-number"
    app_package.mkdir(parents=True)
    (app_package / "index.js").write_text('module.exports = () => "own";')
    (app / file).write_text(f"{source} console.log(isNumber(7));")
    before = sorted(app.rglob("*"))
    assert run_command(f"node {file}", Requires(), app) == "own"
    assert run_command(f"node {file}", Requires(npm=["is-number@7.0.0"]), app) == "true"
    assert sorted(app.rglob("*")) == before


@requires_program("go")
def test_go_packages_do_not_modify_the_apps_module(tmp_path, app, monkeypatch):
    monkeypatch.setenv("QUEUEQUAKE_CACHE", str(tmp_path / "a cache"))
    (app / "go.mod").write_text("module shop\n")
    (app / "main.go").write_text(
        'package main; import "github.com/google/uuid"; import "fmt"\n'
        "func main() { fmt.Print(uuid.Max.Variant()) }"
    )
    assert run_command("go run .", Requires(go=["github.com/google/uuid@v1.6.0"]), app) == "Future"
    assert sorted(file.name for file in app.iterdir()) == ["go.mod", "main.go"]
    assert (app / "go.mod").read_text() == "module shop\n"


@requires_program("npm")
def test_a_failed_install_quotes_the_installer_and_leaves_nothing(cache):
    requires = Requires(npm=["is-number@7.99.0"])
    with pytest.raises(Unavailable, match=r"(?s)requires\.npm.*npm printed:.*7\.99\.0"):
        install_requirements(requires)
    assert list_missing_requirements(requires) == ["is-number@7.99.0 (npm)"]
    assert not [entry for entry in cache.iterdir() if entry.is_dir()]


def test_an_installer_dies_with_the_run(cache, app):
    """Or it would go on writing to an entry whose lock has passed to another run."""
    os.mkfifo(app / "pipe")
    for tool in ("node", "npm"):
        (app / tool).write_text(f"#!/bin/sh\nexec 3>{app}/pipe\nsleep 5 3>&-\necho survived >&3\n")
        (app / tool).chmod(0o755)
    script = "from queuequake.platform.environments.node import NpmPackages; NpmPackages(['a']).install()"
    env = os.environ | {"PATH": f"{app}:{os.defpath}"}
    with subprocess.Popen([sys.executable, "-c", script], env=env) as run, (app / "pipe").open() as pipe:
        run.kill()
        assert not pipe.read()


def test_a_missing_program_is_reported():
    requires = Requires(programs=["sh", "no-such-program"])
    assert list_missing_requirements(requires) == ["no-such-program"]
    with pytest.raises(Unavailable, match="requires no-such-program, which is not on PATH"):
        install_requirements(requires)


@pytest.mark.parametrize(
    "requires",
    [Requires(pip=["--no-deps"]), Requires(npm=["../shop"]), Requires(go=[""]), Requires(python="three")],
)
def test_an_invalid_package_spec_is_rejected(cache, requires):
    with pytest.raises(BadInput, match="write one as"):
        install_requirements(requires)
