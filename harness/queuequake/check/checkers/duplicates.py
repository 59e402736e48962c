"""The deliveries of each job after its first."""

from queuequake.check.checker import Checker, Findings
lazy from queuequake.check.trial_facts import TrialFacts


def count_duplicates(trial: TrialFacts) -> Findings:
    return Findings(counts={"duplicates": sum(map(len, trial.index.redeliveries.values()))})


CHECKER = Checker(check=count_duplicates, count_kinds={"duplicates": "neutral"}, order=30)
