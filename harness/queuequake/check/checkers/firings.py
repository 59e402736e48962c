"""Every fault fires as often as the case asks. Whether it hit is a precondition over all trials."""

from queuequake.check.checker import Checker, Findings
from queuequake.check.formatting import format_trigger
lazy from queuequake.check.trial_facts import TrialFacts


def list_unfired_faults(trial: TrialFacts) -> list[str]:
    return [
        f"the fault {fault.do} {fault.target} ({format_trigger(fault)}) "
        + (f"fired {fired_count} of {fault.times} times" if fired_count else "never fired")
        for fault, fired_count in zip(trial.case.faults, trial.fired_counts, strict=True)
        if fired_count < fault.times
    ]


def check_firings(trial: TrialFacts) -> Findings:
    return Findings(inconclusive_reasons=list_unfired_faults(trial))


CHECKER = Checker(check=check_firings, order=10)
