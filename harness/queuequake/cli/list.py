lazy import json

import click

lazy from queuequake.scenario import catalog
lazy from queuequake.scenario.load import summarize_scenario


@click.command()
@click.argument("groups", nargs=-1, metavar="[GROUP]...")
@click.option("--json", "as_json", is_flag=True, help="A list of {name, group, about, claims}.")
def command(groups: tuple[str, ...], as_json: bool) -> None:
    """List the built-in scenarios."""
    rows = [summarize_scenario(scenario) for scenario in catalog.find_scenarios(groups or ["all"])]
    if as_json:
        click.echo(json.dumps(rows, indent=2))
        return
    page = click.HelpFormatter(max_width=120)
    for group in dict.fromkeys(row["group"] for row in rows):
        with page.section(group):
            page.write_dl([(row["name"], row["about"]) for row in rows if row["group"] == group], col_max=36)
    click.echo(page.getvalue(), nl=False)
