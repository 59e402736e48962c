"""Each due time of `periodic` gets exactly one tick."""

from queuequake.check.checker import Checker, Findings
lazy from queuequake.check.trial_facts import TrialFacts


def check_schedule(trial: TrialFacts) -> Findings:
    if not trial.case.periodic:
        return Findings()
    if not (ticks := trial.ticks):
        return Findings(inconclusive_reasons=["the history does not show when the schedule started"])
    delays = (max(0.0, tick.t - due_at) for due_at, tick in ticks.served)
    reason = "no tick fell due within periodic.for; lengthen it, or set clock.start"
    return Findings(
        counts={"ticks_missed": len(ticks.missed), "ticks_repeated": len(ticks.repeated)},
        metrics={"ticks_due": len(ticks.served) + len(ticks.missed), "tick_delay": max(delays, default=None)},
        inconclusive_reasons=[] if ticks.served or ticks.missed else [reason],
    )


CHECKER = Checker(
    check=check_schedule,
    count_kinds={"ticks_missed": "violation", "ticks_repeated": "violation"},
    metric_units={"ticks_due": "", "tick_delay": "s"},
    order=51,
)
