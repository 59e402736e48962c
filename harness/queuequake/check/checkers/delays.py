"""No job is delivered before its `delay` has passed."""

from queuequake.check.checker import Checker, Findings
lazy from queuequake.check.history_index import JobRecord
lazy from queuequake.check.trial_facts import TrialFacts

# Some libraries truncate a due time to whole seconds.
DELAY_ROUNDING = 1.0


def find_early_jobs(trial: TrialFacts) -> dict[JobRecord, float]:
    """Return each job that ran early, with the seconds by which it did."""
    jobs = trial.index.jobs.values() if trial.case.has_expectation("early") else ()
    return {
        job: seconds
        for job in jobs
        if job.delivery_count
        and (seconds := job.offered_at + job.delay - job.first_delivered_at) > DELAY_ROUNDING
    }


def count_early_jobs(trial: TrialFacts) -> Findings:
    early_count, reasons = len(find_early_jobs(trial)), []
    margins = (
        job.offered_at + job.delay - job.accepted_at for job in trial.index.jobs.values() if job.accepted_at
    )
    if trial.case.has_expectation("early") and not early_count and max(margins, default=0) <= DELAY_ROUNDING:
        reasons.append(f"no job was accepted over {DELAY_ROUNDING:g}s before it was due; raise `delay`")
    return Findings(counts={"early": early_count}, inconclusive_reasons=reasons)


CHECKER = Checker(check=count_early_jobs, count_kinds={"early": "violation"}, order=54)
