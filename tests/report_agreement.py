"""The assertion that `queuequake report` on a stored run gives the run's own result."""

from support import run_cli


def remove_paths(value):
    """Paths in a result are relative to its output directory, so they differ between the two."""
    if isinstance(value, dict):
        return {key: remove_paths(item) for key, item in value.items() if key not in ("folder", "file")}
    return list(map(remove_paths, value)) if isinstance(value, list) else value


def assert_report_agrees(run):
    report = run_cli("report", run.output_directory, cwd=run.output_directory.parent)
    assert report.exit_code == run.exit_code, report.output
    assert remove_paths(report.result) == remove_paths(run.result)
