"""The pytest plugin's hooks. Every pytest run loads them, so all else is imported lazily."""

import os
import time
from pathlib import Path
from typing import Any

import pytest

from queuequake import pytest_plugin

# The output directory and the seed, which xdist's workers share.
RUN_KEY = pytest.StashKey[tuple[str, int]]()
_REPORT_PATH_KEY = pytest.StashKey[Path | None]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("queuequake").addoption
    add(
        "--quake-out",
        metavar="DIR",
        help="a new or empty directory for reports (default: under reports/runs/)",
    )
    add("--quake-seed", type=int, metavar="N", help="seeds random times and targets")
    add(
        "--quake-set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="override a key of each scenario",
    )
    add("--quake-parallel", type=int, metavar="N", help="trials at once in each pytest process")
    add("--quake-runtime", default="process", metavar="process|docker", help="where the servers run")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "queuequake: a case of a *.quake.yaml file")
    if worker_input := getattr(config, "workerinput", None):
        config.stash[RUN_KEY] = tuple(worker_input["queuequake"])
        return
    run_name = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
    requested_directory, seed = config.option.quake_out, config.option.quake_seed
    output_directory = (
        config.invocation_params.dir / requested_directory
        if requested_directory
        else config.rootpath / "reports" / "runs" / run_name
    )
    if (
        requested_directory
        and output_directory.exists()
        and (not output_directory.is_dir() or any(output_directory.iterdir()))
    ):
        raise pytest.UsageError(
            f"{requested_directory} is in use; --quake-out takes a new or empty directory"
        )
    config.stash[RUN_KEY] = (str(output_directory), int.from_bytes(os.urandom(2)) if seed is None else seed)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput["queuequake"] = node.config.stash[RUN_KEY]


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.name.endswith((".quake.yaml", ".quake.yml")):
        return pytest_plugin.ScenarioFile.from_parent(parent, path=file_path)
    return None


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    if report_path := config.stash.get(_REPORT_PATH_KEY, None):
        terminalreporter.write_sep("-", f"queuequake report: {report_path}")


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish(session: pytest.Session) -> None:
    output_directory = Path(session.config.stash[RUN_KEY][0])
    if output_directory.is_dir() and not hasattr(session.config, "workerinput"):
        session.config.stash[_REPORT_PATH_KEY] = pytest_plugin.publish_session_report(output_directory)
