"""The jobs that were discarded for their `unique` value. `history.jobs` has the rule."""

from queuequake.check.checker import Checker, Findings
lazy from queuequake.check.trial_facts import TrialFacts


def count_deduplicated_jobs(trial: TrialFacts) -> Findings:
    return Findings(counts={"deduplicated": len(trial.jobs_by_outcome["deduplicated"])})


CHECKER = Checker(check=count_deduplicated_jobs, count_kinds={"deduplicated": "neutral"}, order=25)
