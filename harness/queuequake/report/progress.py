"""A live count of finished trials."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

lazy from rich import progress as bars
lazy from rich.console import Console

from queuequake.report.text import escape_to_single_line


@contextmanager
def show_progress(total: int | None) -> Iterator[Callable[[str], None]]:
    """Yield `advance(label)`, to call as each trial ends. Off a terminal it shows nothing."""
    if not sys.stderr.isatty():
        yield lambda _label: None
        return
    bar = bars.Progress(
        bars.BarColumn(bar_width=24),
        bars.MofNCompleteColumn(),
        bars.TextColumn("trials"),
        bars.TextColumn("{task.description}", markup=False),
        console=Console(stderr=True),
        transient=True,
        # Trials are forked meanwhile, and must inherit neither a thread's locks nor redirected streams.
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task = bar.add_task("", total=total)
    with bar:
        yield lambda label: bar.update(
            task, advance=1, description=escape_to_single_line(label), refresh=True
        )
