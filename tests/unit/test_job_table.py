"""A trial applies events as they happen, and the checker applies the enqueues first. Both must agree."""

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import asdict, replace
from queuequake.history import events as ev
from queuequake.history.jobs import JobState, JobTable


def fold_events(events):
    table = JobTable(JobState)
    handlers = {
        ev.EnqueueRequested: table.apply_request,
        ev.EnqueueAnswered: table.apply_answer,
        ev.JobDelivered: table.apply_delivery,
        ev.EffectApplied: table.apply_effect,
        ev.EffectSkipped: table.apply_effect,
    }
    for event in events:
        handlers[type(event)](event)
    return {key: asdict(job) for key, job in table.jobs.items()}


names = st.sampled_from(["a", "b", "ref-a", "ref-b", "foreign"])
sink_events = st.one_of(
    st.builds(event_type, st.just(0), names, st.just("worker-1"))
    for event_type in (ev.JobDelivered, ev.EffectApplied, ev.EffectSkipped)
)
ANSWERS = [ev.EnqueueAnswered(0, key, "ok", f"ref-{key}") for key in "ab"]


@settings(derandomize=True, max_examples=300)
@given(st.lists(sink_events, max_size=8).flatmap(lambda events: st.permutations([*events, *ANSWERS])))
def test_a_ref_that_arrives_before_its_answer_gives_the_same_state(later_events):
    requests = [ev.EnqueueRequested(0, key, "producer-1") for key in "ab"]
    events = [replace(event, t=index + 1.0) for index, event in enumerate([*requests, *later_events])]
    enqueues_first = sorted(
        events, key=lambda event: not isinstance(event, ev.EnqueueRequested | ev.EnqueueAnswered)
    )
    assert fold_events(events) == fold_events(enqueues_first)
