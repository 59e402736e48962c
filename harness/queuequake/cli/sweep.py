import click

from queuequake.cli.options import add_run_options, execute_cases, publish_and_exit
from queuequake.scenario.units import format_duration, parse_duration
lazy from queuequake.execute.pool import TrialPool
lazy from queuequake.execute.run import RunOptions
lazy from queuequake.explore.sweep.run import SweepRun, select_lifecycles
lazy from queuequake.explore.system_under_test import load_systems


@click.command()
@click.argument("scenario")
@click.option(
    "--life",
    "lifecycle_names",
    multiple=True,
    type=click.Choice(["worker", "producer", "relay", "retry", "all"], case_sensitive=False),
    help="Whose steps to sweep; `retry` is the worker's, with a job that fails once. "
    "[default: worker, and producer if the app has a `request`]",
)
@click.option("--case", "names", multiple=True, metavar="NAME", help="Only this case's queue and settings.")
@click.option(
    "--pause",
    type=parse_duration,
    default="300ms",
    metavar="DURATION",
    help="How long to watch after a job's last effect; raise it if the ack comes later. [default: 300ms]",
)
@add_run_options
def command(
    pool: TrialPool,
    options: RunOptions,
    scenario: str,
    lifecycle_names: tuple[str, ...],
    names: tuple[str, ...],
    pause: float,
) -> None:
    """Crash a process at every step of one job's lifecycle. The scenario's own faults are not used."""
    lifecycles = {
        system: select_lifecycles(system, lifecycle_names)
        for system in load_systems(scenario, names, options)
    }
    arguments = [*(f"--life={name}" for name in lifecycle_names), *(f"--case={name}" for name in names)]
    repeat_command = options.format_command_line(
        "sweep", scenario, *arguments, f"--pause={format_duration(pause)}"
    )
    sweep = SweepRun(pool, options, repeat_command)
    cases = sweep.plan_cases(lifecycles, pause)
    for number, system in enumerate(lifecycles, 1):
        cases += sweep.plan_tick_cases(system, number)
    execute_cases(sweep, cases)
    publish_and_exit(sweep)
