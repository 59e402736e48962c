"""Each accepted job is applied exactly once, and no other job is applied."""

from collections import Counter
from collections.abc import Iterator

from queuequake.check.checker import Checker, Findings
from queuequake.check.formatting import format_count
from queuequake.check.outcomes import WORST_FIRST
lazy from queuequake.check.trial_facts import TrialFacts

_HARMS = ("lost", "missing", "stranded", "dead", "applied_twice", "phantom")


def check_job_outcomes(trial: TrialFacts) -> Findings:
    counts: dict[str, int] = {
        outcome: len(jobs)
        for outcome, jobs in trial.jobs_by_outcome.items()
        if outcome in CHECKER.count_kinds
    }
    counts["unaccepted"] += trial.unoffered_count
    hidden_counts = Counter[str]()
    for outcomes, job_count in trial.outcome_combinations.items():
        for outcome in sorted(set(outcomes), key=WORST_FIRST.index)[1:]:
            hidden_counts[outcome] += job_count * (outcome in _HARMS)
    return Findings(
        counts=counts, hidden_counts=hidden_counts, inconclusive_reasons=list(_list_ambiguities(trial))
    )


def _list_ambiguities(trial: TrialFacts) -> Iterator[str]:
    for job in trial.index.jobs.values():
        if job.ambiguous_task:
            yield (
                f"the store holds an entry of {job.ambiguous_task} with an argument that equals "
                f"ref={job.ref} of {job.key}, and nothing shows whether it is that job's; "
                "pass the key to the task, or use refs of 8 characters or more"
            )
    unverified_count = sum(
        count for each, count in trial.outcome_combinations.items() if "unverified" in each
    )
    if unverified_count := unverified_count or len(trial.jobs_by_outcome["unverified"]):
        yield f"{format_count(unverified_count, 'job')} may be among the entries that inspect could not read"
    for job in trial.index.ambiguous_jobs:
        yield (
            f"the app used the name {job.ref}, which no producer reported as a ref. It may belong to "
            f"{job.key}, whose enqueue is unknown, but that enqueue's traffic does not show it; "
            "pass the key to the sink, or use the id that the store returns as the ref"
        )


CHECKER = Checker(
    check=check_job_outcomes,
    count_kinds={
        **dict.fromkeys(_HARMS, "violation"),
        **dict.fromkeys(("once", "absorbed", "unverified", "unaccepted"), "neutral"),
    },
    order=20,
)
