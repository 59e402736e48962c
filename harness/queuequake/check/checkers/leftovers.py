"""The store holds no job that was already applied, or whose enqueue was rejected."""

from queuequake.check.checker import Checker, Findings
from queuequake.check.outcomes import is_leftover
lazy from queuequake.check.trial_facts import TrialFacts


def count_leftovers(trial: TrialFacts) -> Findings:
    index = trial.index
    stored_jobs = (job for job in index.jobs.values() if job.store_state)
    count = sum(is_leftover(job) for job in stored_jobs if job.applied_count or index.has_evidence)
    is_cut_short = index.inspection and index.inspection.cut_short
    return Findings(counts={"leftover": 0 if is_cut_short else count})


CHECKER = Checker(check=count_leftovers, count_kinds={"leftover": "suspect"}, order=40)
