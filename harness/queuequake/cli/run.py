import signal
from contextlib import suppress

import click

from queuequake.cli.options import add_run_options, execute_cases, publish_run
from queuequake.errors import BadInput
lazy from queuequake.execute.pool import TrialPool
lazy from queuequake.execute.run import Run, RunOptions
lazy from queuequake.plan.cases import select_cases
lazy from queuequake.plan.selection import plan_run


@click.command()
@click.argument("scenarios", nargs=-1, metavar="[NAME, GROUP or PATH]...")
@click.option("--case", "names", multiple=True, metavar="NAME", help="Only this case, and those it needs.")
@click.option("--hold", is_flag=True, help="Keep one case's servers up afterwards, until Ctrl-C.")
@add_run_options
def command(
    pool: TrialPool, options: RunOptions, scenarios: tuple[str, ...], names: tuple[str, ...], hold: bool
) -> None:
    """Run scenarios: the `core` group if none is named, the whole catalog for `all`."""
    cases, skipped = plan_run(scenarios or ["core"], options.overrides, runtime=options.runtime)
    cases = select_cases(cases, names) if names else cases
    hold_cases = [case for case in cases if case.name in names or not names] if hold else []
    if len(hold_cases) > 1:
        choices = ", ".join(dict.fromkeys(case.name for case in hold_cases))
        raise BadInput(
            f"--hold keeps one case's servers; name one scenario, and with --case one of: {choices}"
        )
    run = Run(pool, options)
    run.manifest.skipped = skipped
    execute_cases(run, cases, hold=hold_cases[0] if hold_cases else None)
    exit_code = publish_run(run)
    if run.hold_instructions:
        with suppress(KeyboardInterrupt):
            click.echo("\n".join(["", "The servers stay up until Ctrl-C:", *run.hold_instructions]))
            signal.pause()
    raise click.exceptions.Exit(exit_code)
