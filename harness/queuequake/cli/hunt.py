import time

import click

from queuequake.check.registry import EXPECTED_ZERO_COUNTS
from queuequake.cli import EXIT_INTERRUPTED
from queuequake.cli.options import (
    add_run_options,
    publish_and_exit,
    publish_run,
    show_progress_unless_verbose,
)
from queuequake.scenario.units import parse_duration
lazy from queuequake.execute.pool import TrialPool
lazy from queuequake.execute.run import RunOptions
lazy from queuequake.explore.hunt.candidates import FaultFilter, list_fault_candidates
lazy from queuequake.explore.hunt.run import HuntRun
lazy from queuequake.explore.system_under_test import load_systems


def _parse_selectors(
    _context: click.Context, _option: click.Parameter, values: tuple[str, ...]
) -> frozenset[str]:
    return frozenset(selector.strip().lower() for text in values for selector in text.split(","))


@click.command()
@click.argument("scenario")
@click.option(
    "--budget",
    type=parse_duration,
    default="5m",
    metavar="DURATION",
    help="In real time, shrinking included. [default: 5m]",
)
@click.option(
    "--hits",
    "hit_target",
    type=click.IntRange(min=1),
    metavar="N",
    help="Stop searching once a fault has hit in N schedules, however fast the machine is.",
)
@click.option(
    "--with", "included", multiple=True, callback=_parse_selectors, metavar="FAULTS", help="Draw these too."
)
@click.option(
    "--without",
    "excluded",
    multiple=True,
    callback=_parse_selectors,
    metavar="FAULTS",
    help="Never draw these.",
)
@click.option("--only", multiple=True, callback=_parse_selectors, metavar="FAULTS", help="Draw nothing else.")
@click.option(
    "--allow",
    multiple=True,
    type=click.Choice(EXPECTED_ZERO_COUNTS),
    help="An outcome that does not count as a failure.",
)
@click.option("--case", "names", multiple=True, metavar="NAME", help="Only this case's queue and settings.")
@add_run_options
def command(
    pool: TrialPool,
    options: RunOptions,
    scenario: str,
    budget: float,
    hit_target: int | None,
    allow: tuple[str, ...],
    names: tuple[str, ...],
    **selectors: frozenset[str],
) -> None:
    """Search random fault schedules, and shrink a failure to minimal.yaml.

    By default it draws the faults that the store's settings claim to survive. FAULTS is a list of faults,
    targets or pairs, such as `power-loss,producer,kill:redis`, or `all`.
    """
    deadline = time.monotonic() + budget
    systems, fault_filter = load_systems(scenario, names, options), FaultFilter(**selectors)
    fault_filter.validate_selectors(
        [candidate for system in systems for candidate in list_fault_candidates(system)]
    )
    hunt = HuntRun(pool, options, deadline=deadline, budget=budget, allowed=allow, hit_target=hit_target)
    try:
        with show_progress_unless_verbose(None) as on_trial_end:
            hunt.search_schedules(systems, fault_filter, on_trial_end)
    except KeyboardInterrupt:
        hunt.manifest.reason = "the hunt was interrupted before its --budget was spent"
        publish_run(hunt)
        raise click.exceptions.Exit(EXIT_INTERRUPTED) from None
    publish_and_exit(hunt)
