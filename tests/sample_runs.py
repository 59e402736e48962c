"""Made-up runs of each command, for the tests of the reports."""

from histories import (
    KILL,
    build_run_result,
    make_applied_events,
    make_clean_history,
    make_completed_job,
    make_delivery,
    make_enqueue_events,
    make_history,
    make_inspection,
    make_kill_events,
    make_lossy_history,
    make_skipped_events,
)
from queuequake.history import events as ev
from queuequake.history.manifest import ComparisonCell, HuntFinding, HuntSummary, SweepCell
from queuequake.scenario.model import App, FaultSpec, QueueSpec, WireTrigger

INJECTION_TEXT = (
    '<script>alert(1)</script><img src=x onerror="alert(1)"> ]]> &amp; \x1b[2J\x07\x00\u202e\r'
    " [red]x[/blue] [link](http://example.com) | `x` ``` **b** _i_ {{ 7 * 7 }} @all\n# heading\n```"
)
POWER_LOSS = FaultSpec(do="power-loss", target="redis", time=(0.05, 0.05))


def make_duplicate_history(**case):
    events = [
        make_completed_job("a"),
        make_kill_events("a"),
        make_skipped_events("a", actor="worker-2"),
        make_completed_job("b"),
        make_inspection(),
    ]
    return make_history(*events, faults=[KILL], **case)


def build_mixed_run(directory):
    def on(queue):
        return {"queue": QueueSpec(name=queue), "document": {"queue": queue, "jobs": "2"}}

    cases = {
        "list": [make_lossy_history(**on("redis-list"))],
        "stream": [make_duplicate_history(**on("redis-stream"))],
        "misfire": [make_clean_history(faults=[KILL], **on("postgres"))],
        "calm": [make_clean_history(**on("postgres"))],
        "meant": [make_lossy_history(expect={"lost": "1"}, **on("redis-list"))],
    }
    return build_run_result(directory, cases)


def build_injection_run(directory):
    text = INJECTION_TEXT
    events = make_history(
        ev.StoreReady(0, "redis", text, {text: text}, text),
        make_completed_job("a"),
        make_enqueue_events("b", ref=text + "b"),
        make_delivery("b"),
        ev.PointReached(0, "b", "worker-1", text),
        ev.FaultFired(0, 0, ["worker-1"], True, "b", text),
        make_applied_events(text),
        make_inspection(),
        ev.KeyLocated(0, "b", [text]),
        ev.ErrorRecorded(0, text, text),
        ev.LogCaptured(0, text, text),
        about=text,
        app=App(worker=text, inspect=text),
        faults=[FaultSpec(do="kill", target="worker", wire=WireTrigger(match=text))],
        document={"about": text},
    )
    cases = {
        text: [events],
        "swept": [events],
        "loss": [make_lossy_history()],
        "cost": [make_clean_history()],
    }
    planned = {
        text: {"repeat": text, "group": text},
        "swept": {"swept": SweepCell(life=text, step=1, request=text, phase=text, failure=text, file=text)},
        "loss": {"varied": ComparisonCell(settings={text: text}, measures="loss")},
        "cost": {"varied": ComparisonCell(settings={text: text}, measures="cost")},
    }
    extras = {"skipped": {text: text}, "notes": [text], "reason": text}
    return build_run_result(directory, cases, scenario=text, planned=planned, **extras)


def build_comparison_run(directory, filesystem="ext4"):
    def cut(lost):
        jobs = [make_enqueue_events(f"k{n}") if n < lost else make_completed_job(f"k{n}") for n in range(10)]
        return make_history(
            *jobs, ev.FaultFired(0, 0, ["redis"], True), make_inspection(), faults=[POWER_LOSS]
        )

    def cost(seconds):
        enqueue = [ev.EnqueueRequested(1, "a", "producer-1"), ev.EnqueueAnswered(1 + seconds, "a", "ok")]
        return make_history(
            ev.StoreReady(0, "redis", "7.4", {}, filesystem),
            enqueue,
            make_applied_events("a"),
            make_inspection(),
        )

    rows = {"no": ([10, 10, 10], 0.0001), "always": ([0, 0, 0], 0.002), "everysec": ([0, 2, 4], 0.00011)}
    cases, planned = {}, {}
    for setting, (losses, seconds) in rows.items():
        cases[f"{setting} loss"] = [cut(lost) for lost in losses]
        cases[f"{setting} cost"] = [cost(seconds * factor) for factor in (0.5, 1, 1.5)]
        for measures in ("loss", "cost"):
            varied = ComparisonCell(settings={"redis.appendfsync": setting}, measures=measures)
            planned[f"{setting} {measures}"] = {"varied": varied}
    return build_run_result(directory, cases, planned=planned, command="compare")


def build_sweep_run(directory):
    steps = {
        "ack": (2, "HDEL unacked", "killed before the request", make_duplicate_history()),
        "pop": (1, "BRPOP celery", "killed before the request", make_duplicate_history()),
        "pop reply": (1, "BRPOP celery", "killed before the reply", make_lossy_history()),
    }
    planned = {
        name: {
            "swept": SweepCell(life="worker", step=step, request=request, failure=failure, file="pop.yaml")
        }
        for name, (step, request, failure, _) in steps.items()
    }
    cases = {name: [step[-1]] for name, step in steps.items()}
    return build_run_result(directory, cases, planned=planned, command="sweep")


def build_hunt_run(directory, found=True):
    finding = HuntFinding(
        file="minimal.yaml", found_after=4, first_faults=3, first_jobs=40, reproduced=4, attempts=5
    )
    summary = HuntSummary(
        budget=60, spent=12, schedules=30, covered={"kill worker": 9}, finding=finding if found else None
    )
    document = {"queue": "redis-list", "faults": [{"do": "kill", "target": "worker", "at": "before-effect"}]}
    cases = {"minimal": [make_lossy_history(document=document)]} if found else {}
    return build_run_result(directory, cases, hunt=summary, command="hunt")
