"""The outcomes of jobs with several named effects, over generated histories."""

from histories import check_history, make_enqueue_events, make_inspection
from hypothesis import given
from hypothesis import strategies as st
from queuequake.check.outcomes import OUTCOMES
from queuequake.history import events as ev
from queuequake.scenario.model import App, CheckSpec, EffectSpec

EFFECTS = {
    "charge": EffectSpec(http="POST http://127.0.0.1:1/"),
    "ledger": EffectSpec(sql="SELECT 1"),
    "receipt": EffectSpec(smtp="127.0.0.1:2", repeatable=True),
}
APPLIED_COUNTS = st.fixed_dictionaries(dict.fromkeys(EFFECTS, st.integers(0, 2)))


def check_jobs(jobs, *, inspect="celery", answer="ok", checks=frozendict(), extra_events=()):
    """`jobs` has, for each job, how often each effect is applied."""
    events = []
    for index, counts in enumerate(jobs):
        events += make_enqueue_events(f"job-{index}", answer)
        for name in ("charge", "receipt"):
            delivery = ev.JobDelivered(0, f"job-{index}", "worker-1", name)
            events += [delivery, ev.EffectApplied(0, f"job-{index}", "worker-1", name)] * counts[name]
    rows = {f"job-{index}": counts["ledger"] for index, counts in enumerate(jobs)}
    app = App(effects=EFFECTS, inspect=inspect, checks=dict(checks))
    return check_history(events, list(extra_events), make_inspection(named_effects={"ledger": rows}), app=app)


@given(st.lists(APPLIED_COUNTS, min_size=1, max_size=6), st.sampled_from(["celery", None]))
def test_each_harm_is_counted_whatever_the_other_effects_did(jobs, inspect):
    result = check_jobs(jobs, inspect=inspect)
    assert sum(result.counts[outcome] for outcome in OUTCOMES) == len(jobs)
    assert result.counts["lost" if inspect else "missing"] == sum(0 in job.values() for job in jobs)
    assert result.measurements["applied_twice"] == sum(2 in (job["charge"], job["ledger"]) for job in jobs)


@given(APPLIED_COUNTS)
def test_one_effect_of_an_unknown_enqueue_makes_the_others_due(job):
    counts = check_jobs([job], answer="unknown").counts
    is_partial = any(job.values()) and not all(job.values())
    assert (counts["lost"], counts["unaccepted"]) == (is_partial, not any(job.values()))


@given(APPLIED_COUNTS)
def test_any_effect_of_a_rejected_enqueue_is_a_phantom(job):
    assert check_jobs([job], answer="fail").counts["phantom"] == any(job.values())


def test_rows_that_were_not_read_give_no_verdict():
    result = check_history(make_enqueue_events("a"), make_inspection(), app=App(effects=EFFECTS))
    assert (result.counts["unverified"], result.inconclusive_reason) == (
        1,
        "the store could not be inspected",
    )


def test_a_check_counts_as_it_was_last_run_and_must_have_run():
    job, checks = dict.fromkeys(EFFECTS, 1), dict.fromkeys("abc", CheckSpec(sql="SELECT 1"))
    runs = [ev.CheckCompleted(0, "a", "row"), ev.CheckCompleted(0, "a"), ev.CheckCompleted(0, "b", "row")]
    result = check_jobs([job], checks=checks, extra_events=runs)
    assert (result.counts["violations"], result.inconclusive_reason) == (1, "the check c was not run")
