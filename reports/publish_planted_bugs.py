"""Write planted-bugs.md: `python reports/publish_planted_bugs.py [BUDGET]`.

It sweeps and hunts each planted bug, and then each safe queue with a hunt of BUDGET, 10m by default.
The exit status is 1 if a bug was not detected within a minute, or a safe queue did not pass.
"""

import importlib
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec
from publishing import REPORTS_DIRECTORY, format_provenance, run_cli
from queuequake.check.formatting import format_count
from queuequake.check.result import CaseResult, Result
from queuequake.execute.run import write_scenario
from queuequake.report import markup
from queuequake_queues import planted

_SAFE_QUEUES = ("postgres", "advisory-lock", "redis-reliable-list", "redis-stream", "outbox")
_BUDGET = 60  # seconds
# What each scenario promises.
# `heartbeat-stops` needs a job of seconds on two workers, so it is omitted.
_PROPERTY_KEYS: dict[str, dict[str, object]] = {
    "advance-first": {"jobs": 0, "periodic": {"every": "1s", "for": "4s"}},
    "rescue-resets-delays": {"jobs": [{"count": 1, "delay": "3s"}], "expect": {"early": 0}},
    "rescue-unblocks": {"jobs": [{"count": 2, "group": "a"}], "expect": {"out_of_order": 0}},
    "unlock-after-ack": {"jobs": [{"count": 1, "unique": "a"}]},
}
_INTRODUCTION = f"""\
# Planted bugs

Each bug replaces one step of a [reference queue](../docs/queues.md), and is run as
`queue: {{name: planted, bug: NAME}}`. Neither [sweep](../docs/sweep.md) nor [hunt](../docs/hunt.md) knows
of them. Each got one `sweep --life all`, timed as a whole, and one `hunt --budget {_BUDGET}s --seed 1`,
timed to its first failure. Redis has `appendonly yes`, and `recover_within` is 5s. A bug that breaks
another [property](../docs/properties.md) gets a scenario that promises it."""


@dataclass(frozen=True)
class ExplorationResult:
    result: Result
    seconds: float

    @property
    def broken_cases(self) -> list[CaseResult]:
        return [case for case in self.result.cases if case.swept and case.status == "fail"]


def run_exploration(command: str, queue: dict[str, str], stores: tuple[str, ...]) -> ExplorationResult:
    settings = {"redis": {"appendonly": "yes"}} if "redis" in stores else {}
    (REPORTS_DIRECTORY / "runs").mkdir(exist_ok=True)
    name = queue.get("bug", queue["name"])
    document = {"queue": queue, **settings, "recover_within": "5s", **_PROPERTY_KEYS.get(name, {})}
    file = write_scenario(REPORTS_DIRECTORY / "runs" / f"{name}.yaml", document)
    started_at = time.monotonic()
    output_directory = run_cli(f"{command} {file.relative_to(REPORTS_DIRECTORY.parent)} --seed 1")
    seconds = time.monotonic() - started_at
    return ExplorationResult(
        msgspec.json.decode((output_directory / "result.json").read_bytes(), type=Result), seconds
    )


def build_bug_row(bug: str, sweep: ExplorationResult, hunt: ExplorationResult) -> list[str]:
    about = importlib.import_module(f"{planted.__name__}.{bug.replace('-', '_')}").__doc__ or ""
    sweep_cell = (
        f"{len(sweep.broken_cases)} of {len(sweep.result.cases)} cases" if sweep.broken_cases else "*missed*"
    )
    hunt_cells = ["*missed*", "", ""]
    if hunt.result.hunt and (finding := hunt.result.hunt.finding):
        (case,) = hunt.result.cases
        hunt_cells = [
            f"{finding.found_after:.1f} s",
            f"{_format_size(finding.first_faults, finding.first_jobs)} to "
            + _format_size(
                sum(fault.asked for fault in case.faults) // case.trials, case.jobs // case.trials
            ),
            f"{finding.reproduced} of {finding.attempts}",
        ]
    return [f"`{bug}`", markup.escape_markdown(about), f"{sweep_cell}, {sweep.seconds:.1f} s", *hunt_cells]


def build_safe_row(name: str, sweep: ExplorationResult, hunt: ExplorationResult) -> list[str]:
    summary = hunt.result.hunt
    assert summary
    return [
        f"`{name}`",
        f"{sweep.result.status}: {len(sweep.result.cases)} cases, {sweep.seconds:.1f} s",
        f"{hunt.result.status}: {summary.schedules:,} schedules, {summary.spent:.0f} s",
        f"{summary.inconclusive:,}",
        f"{sum(summary.covered.values()):,}",
    ]


def _format_size(faults: int, jobs: int) -> str:
    return f"{format_count(faults, 'fault')}, {format_count(jobs, 'job')}"


def _render_table(columns: list[str], rows: Iterator[list[str]]) -> str:
    return "\n".join(map(markup.render_row, [columns, ["---"] * len(columns), *rows]))


def _run_sweep_and_hunt(
    queue: dict[str, str], stores: tuple[str, ...], budget: str
) -> tuple[ExplorationResult, ExplorationResult]:
    return run_exploration("sweep --life all", queue, stores), run_exploration(
        f"hunt --budget {budget}", queue, stores
    )


def main(budget: str = "10m") -> int:
    bugs = {
        bug: _run_sweep_and_hunt(
            {"name": "planted", "bug": bug},
            planted.program(planted.Options(bug=bug)).stores,
            f"{_BUDGET}s",
        )
        for bug in (*planted.BUGS, *_PROPERTY_KEYS)
    }
    safe = {}
    for name in _SAFE_QUEUES:
        queue = importlib.import_module(f"queuequake_queues.{name.replace('-', '_')}").QUEUE
        safe[name] = _run_sweep_and_hunt({"name": name}, queue.program(queue.options()).stores, budget)
    detected_count = sum(
        bool(
            (sweep.broken_cases and sweep.seconds <= _BUDGET)
            or (hunt.result.hunt and hunt.result.hunt.finding)
        )
        for sweep, hunt in bugs.values()
    )
    results = [exploration.result for pair in (*bugs.values(), *safe.values()) for exploration in pair]
    columns = ["Bug", "Is", "Sweep", "Hunt found it after", "Shrunk from", "Reproduced"]
    page = markup.join_blocks(
        _INTRODUCTION,
        format_provenance(__file__, results),
        f"{detected_count} of {len(bugs)} bugs were caught within {_BUDGET} s.",
        _render_table(columns, (build_bug_row(bug, *pair) for bug, pair in bugs.items())),
        "## The queues without a bug",
        "A schedule is inconclusive if, for one, a trigger in it never went off.",
        _render_table(
            ["Queue", "Sweep", "Hunt", "Inconclusive schedules", "Faults that hit"],
            (build_safe_row(name, *pair) for name, pair in safe.items()),
        ),
    )
    (REPORTS_DIRECTORY / "planted-bugs.md").write_text(page + "\n", encoding="utf-8")
    has_no_false_alarm = all(
        exploration.result.status == "pass" for pair in safe.values() for exploration in pair
    )
    return 0 if detected_count == len(bugs) and has_no_false_alarm else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
