import click

from queuequake.errors import Unavailable
lazy from queuequake.execute.pool import require_linux
lazy from queuequake.execute.runner import install_dependencies
lazy from queuequake.plan.cases import plan_scenario
lazy from queuequake.platform.disk import check_disk_support
lazy from queuequake.scenario import catalog


@click.command()
@click.argument("scenarios", nargs=-1, metavar="[GROUP, NAME or PATH]...")
@click.option("--runtime", default="process", metavar="process|docker", help="Where the servers will run.")
def command(scenarios: tuple[str, ...], runtime: str) -> None:
    """Fetch servers and packages ahead of time, and say what works on this machine."""
    require_linux()
    missing_count = 0
    for scenario in catalog.find_scenarios(scenarios or ["core"]):
        try:
            for case in plan_scenario(scenario, runtime=runtime.lower()):
                install_dependencies(case.setup)
            click.echo(f"ready    {scenario.name}")
        except Unavailable as error:
            missing_count += 1
            click.echo(f"missing  {scenario.name}: {error}")
    try:
        check_disk_support()
        click.echo("ready    power-loss and slow-disk work on this machine")
    except Unavailable as error:
        click.echo(f"missing  power-loss and slow-disk: {error}")
    raise click.exceptions.Exit(3 if missing_count else 0)
