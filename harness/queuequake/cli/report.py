from pathlib import Path

import click

from queuequake.cli.options import publish_result
lazy from queuequake.execute.run import create_output_directory
lazy from queuequake.report import write_reports
lazy from queuequake.report.merge import merge_runs, rebase_paths


@click.command()
@click.argument("runs", nargs=-1, required=True, type=Path, metavar="RUN...")
@click.option(
    "--out", type=Path, metavar="DIR", help="A new or empty directory. [default: under reports/runs/]"
)
def command(runs: tuple[Path, ...], out: Path | None) -> None:
    """Check stored runs again, with no server, and merge them into one report."""
    # Merged first, so that bad input creates no output directory.
    result = merge_runs(runs, Path())
    output_directory = create_output_directory(out)
    rebase_paths(result, Path(), output_directory)
    raise click.exceptions.Exit(
        publish_result(result, output_directory, lambda: write_reports(result, output_directory))
    )
