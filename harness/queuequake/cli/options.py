"""The options and the reporting that are shared by the commands that run trials."""

import functools
import signal
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NoReturn
lazy import logging

import click

from queuequake import limits
from queuequake.cli import EXIT_INTERRUPTED, EXIT_NO_VERDICT, print_error
lazy from queuequake import report
lazy from queuequake.check.result import Result
lazy from queuequake.execute.pool import TrialPool
lazy from queuequake.execute.run import Run, RunOptions
lazy from queuequake.plan.cases import CasePlan
lazy from queuequake.plan.shards import parse_shard
lazy from queuequake.report.progress import show_progress
lazy from queuequake.report.terminal import print_result

_RUN_OPTIONS = (
    click.option(
        "--out", type=Path, metavar="DIR", help="A new or empty directory. [default: under reports/runs/]"
    ),
    click.option(
        "--seed", type=click.IntRange(0, 2**53), metavar="N", help="Seeds random times and targets."
    ),
    click.option("--trials", type=click.IntRange(min=1), metavar="N", help="Trials of each case."),
    click.option(
        "--parallel",
        type=click.IntRange(1, limits.PARALLEL),
        metavar="N",
        help="The most trials at once. [default: 4 a core; 2 for an app]",
    ),
    click.option(
        "--set",
        "override_arguments",
        multiple=True,
        metavar="KEY=VALUE",
        help="Override a key, also in cases.",
    ),
    click.option("--runtime", default="process", metavar="process|docker", help="Where the servers run."),
    click.option("--shard", metavar="I/N", help="Run the Ith of N parts of the cases."),
    click.option("-v", "--verbose", is_flag=True, help="Log to stderr why each trial waits and ends."),
)


def add_run_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add the shared options. `function` is called with a TrialPool, the RunOptions and its own options."""

    @functools.wraps(function)
    def command(
        out: Path | None,
        seed: int | None,
        trials: int | None,
        parallel: int | None,
        override_arguments: tuple[str, ...],
        runtime: str,
        shard: str | None,
        verbose: bool,
        **command_options: Any,
    ) -> Any:
        if verbose:
            _enable_verbose_logging()
        with TrialPool() as pool:
            options = RunOptions(
                output_directory=out,
                seed=RunOptions.resolve_seed(seed),
                parallel=parallel,
                override_arguments=[*override_arguments, *([f"trials={trials}"] if trials else [])],
                runtime=runtime.lower(),
                shard=parse_shard(shard) if shard else None,
            )
            return function(pool, options, **command_options)

    for option in reversed(_RUN_OPTIONS):
        command = option(command)
    return command


def _enable_verbose_logging() -> None:
    """Log at INFO to stderr. The scheduler passes the level on to each trial's process."""
    logger = logging.getLogger("queuequake")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)


def show_progress_unless_verbose(total: int | None) -> AbstractContextManager[Callable[[str], None]]:
    """Trials log to stderr from their own processes, so their lines would corrupt a progress bar."""
    if logging.getLogger("queuequake").isEnabledFor(logging.INFO):
        return nullcontext(lambda _label: None)
    return show_progress(total)


def execute_cases(run: Run, cases: Sequence[CasePlan], *, hold: CasePlan | None = None) -> None:
    """Run the cases, showing progress. After Ctrl-C, report on the trials that finished, and exit."""
    registered_cases = run.register_cases(cases)
    try:
        # First, because a download has a progress bar of its own.
        for case, _ in registered_cases:
            run.scheduler.ensure_dependencies(case.setup)
        with show_progress_unless_verbose(
            sum(manifest_case.trials for _, manifest_case in registered_cases)
        ) as on_trial_end:
            run.execute_cases(registered_cases, on_trial_end, hold=hold, while_waiting=report.preload_formats)
    except KeyboardInterrupt:
        run.manifest.notes.append("The run was interrupted; these are the trials that had finished.")
        publish_run(run)
        raise click.exceptions.Exit(EXIT_INTERRUPTED) from None


def publish_run(run: Run) -> int:
    def write() -> None:
        run.manifest.save(run.output_directory)
        report.write_reports(result, run.output_directory)

    # The trials are over, so an interruption now could only cost their reports.
    signal_mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM))
    try:
        result = run.build_result()
        return publish_result(result, run.output_directory, write)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, signal_mask)


def publish_result(result: Result, output_directory: Path, write: Callable[[], None]) -> int:
    """Write and print `result`, and return the exit status. An I/O error never masks a failed case."""
    error_message = None
    try:
        write()
    except OSError as error:
        error_message = f"the reports could not be written to {output_directory}: {error.strerror}"
    try:
        print_result(result, None if error_message else output_directory)
    except OSError as error:
        error_message = error_message or f"the result could not be shown: {error.strerror}"
    if not error_message:
        return result.exit_code
    print_error(error_message)
    return result.exit_code or EXIT_NO_VERDICT


def publish_and_exit(run: Run) -> NoReturn:
    raise click.exceptions.Exit(publish_run(run))
