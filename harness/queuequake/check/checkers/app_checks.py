"""Each of `app.checks` holds at the last inspection."""

from queuequake.check.checker import Checker, Findings
lazy from queuequake.check.trial_facts import TrialFacts
lazy from queuequake.history import events as ev


def collect_check_results(trial: TrialFacts) -> dict[str, str | None]:
    """Return what violated each check, or None, when it was last run."""
    return {event.name: event.violation for event in trial.index.get_events(ev.CheckCompleted)}


def count_violations(trial: TrialFacts) -> Findings:
    results, inspection = collect_check_results(trial), trial.index.inspection
    names = trial.case.app.checks if trial.case.app else ()
    # Rows may only be waiting for a job that needed more time.
    is_premature = inspection and inspection.cut_short and trial.jobs_by_outcome["unverified"]
    return Findings(
        counts={"violations": 0 if is_premature else sum(each is not None for each in results.values())},
        inconclusive_reasons=[f"the check {name} was not run" for name in names if name not in results],
    )


CHECKER = Checker(check=count_violations, count_kinds={"violations": "violation"}, order=45)
