import click

from queuequake.cli.options import add_run_options, execute_cases, publish_and_exit
from queuequake.errors import BadInput
lazy from queuequake.execute.pool import TrialPool
lazy from queuequake.execute.run import Run, RunOptions
lazy from queuequake.explore.compare.cases import COST_NOTE, Axis, plan_comparison
lazy from queuequake.scenario import catalog


@click.command()
@click.argument("scenario", metavar="SCENARIO")
@click.option(
    "--vary",
    multiple=True,
    required=True,
    metavar="KEY=A,B,C",
    help="A dotted key and its values. Several give their product.",
)
@click.option("--case", "names", multiple=True, metavar="NAME", help="Only this case of the scenario.")
@add_run_options
def command(
    pool: TrialPool, options: RunOptions, scenario: str, vary: tuple[str, ...], names: tuple[str, ...]
) -> None:
    """Show loss against cost, with a row for each setting.

    Expectations are not applied: the exit status is 0 once every row was measured.
    """
    axes = [Axis.parse(text) for text in vary]
    scenarios = catalog.find_scenarios([scenario])
    if len(scenarios) != 1:
        raise BadInput(
            f"compare takes one scenario; choose from {', '.join(each.name for each in scenarios)}"
        )
    cases = plan_comparison(scenarios[0], axes, options, names)
    run = Run(pool, options, "compare")
    run.manifest.notes.append(COST_NOTE)
    execute_cases(run, cases)
    publish_and_exit(run)
