"""Small histories, written out, and run directories made of them."""

import uuid

import msgspec
from queuequake.check.trial import analyze_events
from queuequake.history import events as ev
from queuequake.history.manifest import Manifest, ManifestCase
from queuequake.report.run_result import load_result
from queuequake.report.trial_report import build_trial_report
from queuequake.scenario.model import Batch, Case, FaultSpec

KILL = FaultSpec(do="kill", target="worker", at="before-effect")


def make_enqueue_events(key, answer="ok", ref=None, rollback=False):
    request = ev.EnqueueRequested(0, key, "producer-1", rollback)
    return [request, ev.EnqueueAnswered(0, key, answer, ref)] if answer else [request]


def make_delivery(key, actor="worker-1"):
    return [ev.JobDelivered(0, key, actor)]


def make_applied_events(key, actor="worker-1"):
    return [*make_delivery(key, actor), ev.EffectApplied(0, key, actor)]


def make_skipped_events(key, owner=None, actor="worker-1"):
    return [*make_delivery(key, actor), ev.EffectSkipped(0, key, actor, owner)]


def make_completed_job(key):
    return make_enqueue_events(key) + make_applied_events(key)


def make_kill_events(key=None, hit=True):
    return [ev.FaultFired(0, 0, ["worker-1"], hit, key), ev.FaultHealed(0, 0, False)]


def make_inspection(held=frozendict(), **found):
    return [ev.StoreInspected(0, held=None if held is None else dict(held), **found)]


def make_history(*parts, document=None, live=True, **case):
    """A complete history of these events. One without a time comes 10ms after the one before."""
    events = [event for part in parts for event in (part if isinstance(part, list) else [part])]
    jobs = [Batch(count=max(1, sum(isinstance(event, ev.EnqueueRequested) for event in events)))]
    start_event = ev.TrialStarted(
        0,
        format=ev.HISTORY_FORMAT_VERSION,
        scenario="shop",
        name="default",
        trial=1,
        seed=7,
        case=Case(**{"jobs": jobs} | case),
        document=document or {},
        runtime="process",
    )
    timed = [start_event]
    if live and not any(
        isinstance(event, ev.LivenessCheckFailed | ev.LivenessCheckSkipped) for event in events
    ):
        events.append(ev.LivenessCheckPassed(0))
    for event in [*events, ev.TrialEnded(0)]:
        timed.append(msgspec.structs.replace(event, t=event.t or round(timed[-1].t + 0.01, 6)))
    return timed


def check_history(*parts, **case):
    return analyze_events(make_history(*parts, **case))[0]


def report_history(*parts, **case):
    return build_trial_report(*analyze_events(make_history(*parts, **case)))


def filter_nonzero(counts):
    return {name: count for name, count in counts.items() if count}


def make_clean_history(**case):
    return make_history(make_completed_job("a"), make_completed_job("b"), make_inspection(), **case)


def make_lossy_history(**case):
    return make_history(
        make_completed_job("a"),
        make_enqueue_events("b"),
        make_delivery("b"),
        make_kill_events("b"),
        make_inspection(),
        faults=[KILL],
        **case,
    )


def write_history(path, events):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(msgspec.json.Encoder().encode_lines(events))
    return path


def write_run(directory, cases, *, scenario="shop", planned=None, **manifest):
    """`cases` maps a name to its histories, with None for a trial that was never run."""
    directory.mkdir(parents=True, exist_ok=True)
    plans = []
    for index, (name, histories) in enumerate(cases.items()):
        plan = {"scenario": scenario, "name": name, "repeat": f"queuequake run {scenario} --seed 7"}
        plan |= (planned or {}).get(name, {})
        plans.append(ManifestCase(trials=len(histories), folder=f"trials/{index}", **plan))
        for number, events in enumerate(histories, 1):
            if events:
                identity = {"scenario": plan["scenario"], "name": plan["name"], "trial": number}
                start_event = msgspec.structs.replace(events[0], **identity)
                write_history(plans[-1].get_history_path(directory, number), [start_event, *events[1:]])
    defaults = {"id": uuid.uuid4().hex, "command": "run", "started": "2027-01-05T12:00:00+00:00", "seed": 7}
    Manifest(**{"format": ev.HISTORY_FORMAT_VERSION, "plan": "p", "cases": plans} | defaults | manifest).save(
        directory
    )
    return directory


def build_run_result(directory, cases, **options):
    return load_result(write_run(directory, cases, **options))
