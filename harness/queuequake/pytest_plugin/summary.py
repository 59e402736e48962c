"""One report for a whole pytest session."""

from pathlib import Path

from queuequake.report import write_reports
from queuequake.report.merge import merge_runs

GROUPS_DIRECTORY = "units"
# Created beside a group's manifest once a test has read its result. `-x` leaves other groups unfinished.
REPORTED_MARKER = "judged"


def publish_session_report(output_directory: Path) -> Path | None:
    runs = sorted(
        marker.parent for marker in output_directory.glob(f"{GROUPS_DIRECTORY}/*/{REPORTED_MARKER}")
    )
    if not runs:
        return None
    write_reports(merge_runs(runs, output_directory), output_directory)
    return output_directory / "report.html"
