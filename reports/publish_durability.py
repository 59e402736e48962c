"""Write durability.md and its plots: `python reports/publish_durability.py [TRIALS]`."""

import sys
from pathlib import Path

from publishing import REPORTS_DIRECTORY, format_provenance, run_cli
from queuequake.check.result import Result
from queuequake.report import markup, messages
from queuequake.report.formats import svg
from queuequake.report.run_result import load_result
from queuequake.report.views import compare

DEFAULT_TRIAL_COUNT = 20
COMPARISONS = {
    "Redis": "compare redis-random-cut --vary redis.appendfsync=always,everysec,no",
    "PostgreSQL": "compare postgres-random-cut --vary postgres.synchronous_commit=on,off",
}
_INTRODUCTION = """\
# Durability against cost

What each setting loses when the power fails at a random moment, and what it costs each enqueue. The cut
is the worst case, in which only what was fsynced survives; see [power loss](../docs/power-loss.md). The
cost depends on the disk, so run the commands on yours."""


def publish_comparisons(comparisons: dict[str, tuple[str, Result]], output_directory: Path) -> None:
    """`comparisons` maps each store to the command's arguments and its result."""
    parts = [_INTRODUCTION, format_provenance(__file__, [result for _, result in comparisons.values()])]
    for store, (arguments, result) in comparisons.items():
        parts += [f"## {store}", markup.render_code_block(f"queuequake {arguments}", "sh")]
        if plot := svg.render(result):
            name = f"durability-{store.lower()}.svg"
            (output_directory / name).write_text(plot, encoding="utf-8")
            parts.append(f"![Jobs lost against enqueue time, for each setting of {store}]({name})")
        parts += map(markup.render_table, compare.build_tables(result))
        inconclusive_notes = [
            f"{case.case} is inconclusive: {case.reason}" for case in result.cases if case.reason
        ]
        parts.append(markup.render_list([*messages.collect_run_notes(result), *inconclusive_notes]))
    (output_directory / "durability.md").write_text(markup.join_blocks(*parts) + "\n", encoding="utf-8")


if __name__ == "__main__":
    trial_count = int(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_TRIAL_COUNT
    commands = {store: f"{arguments} --trials {trial_count}" for store, arguments in COMPARISONS.items()}
    comparisons = {
        store: (arguments, load_result(run_cli(arguments))) for store, arguments in commands.items()
    }
    publish_comparisons(comparisons, REPORTS_DIRECTORY)
    sys.exit(max(result.exit_code for _, result in comparisons.values()))
