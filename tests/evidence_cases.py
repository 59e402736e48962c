"""Cases in which a missing piece of evidence would give a wrong verdict, each with the right one."""

from support import build_minimal_app

KILL_WORKER = {"do": "kill", "target": "worker"}
AFTER_LAST_ACK = KILL_WORKER | {"wire": {"match": "LREM", "side": "reply", "nth": 5}}
SOON_AFTER_ENQUEUE = {"when": "enqueued", "time": "1s"}
KILL_SECOND_WORKER = {"do": "kill", "target": "worker-2"} | SOON_AFTER_ENQUEUE
KILL_STORE = {"do": "kill", "target": "redis"} | SOON_AFTER_ENQUEUE
HALF_OPEN = {"do": "half-open", "target": "worker", "at": "after-effect"}
LAST_JOB_DONE = {"id": "done", "do": "mark", "target": "worker", "at": "after-effect", "job": 5}


def make_app_case(defects="", *faults, env=None, **keys):
    app = build_minimal_app("leased_list_app.py", {"DEFECTS": defects} | (env or {}))
    return {"app": app, "redis": {}, "jobs": 5, "recover_within": "3s", "faults": list(faults)} | keys


def make_pop_case(variant, *faults, env=None, **keys):
    roles = ["worker", "producer", "inspect", *["relay"] * ("outbox" in variant)]
    app = build_minimal_app("pop_list_app.py", {"VARIANT": variant} | (env or {}), roles)
    return {"app": app, "redis": {}, "jobs": 1, "recover_within": "2s", "faults": list(faults)} | keys


def make_queue_case(queue, *faults, **keys):
    return {"queue": queue, "jobs": 5, "faults": list(faults)} | keys


# The fault affects nothing, so the case is inconclusive.
MISSES = {
    "idle worker": make_queue_case(
        "redis-list", LAST_JOB_DONE, KILL_WORKER | {"when": "done.fired", "time": "300ms"}
    ),
    "finished producer": make_queue_case(
        "redis-stream",
        {"id": "enqueued", "do": "mark", "target": "sink", "when": "enqueued"},
        {"do": "stall", "target": "sink", "time": "0s", "until": "enqueued.fired", "idle": True},
        {"do": "kill", "target": "producer", "at": "after-effect", "job": 5},
    ),
    "slow disk without fsync": make_queue_case(
        "redis-stream", {"do": "slow-disk", "target": "redis", "at": "before-effect", "for": "100ms"}
    ),
    "unused store": make_queue_case(
        "postgres", {"do": "kill", "target": "redis", "at": "before-effect"}, redis={}
    ),
    "idle worker, delayed job": make_queue_case(
        "postgres", KILL_WORKER | {"when": "enqueued"}, jobs=[{"count": 1, "delay": "1s"}]
    ),
    "worker that lost the claim": make_pop_case("shared-head", KILL_SECOND_WORKER, workers=2, work="5s"),
    "worker that saw a delayed job": make_pop_case(
        "scheduler", KILL_WORKER | SOON_AFTER_ENQUEUE, jobs=[{"count": 1, "delay": "5s"}]
    ),
    "worker of unrelated tasks": make_pop_case(
        "housekeeping row-ids", KILL_SECOND_WORKER, workers=2, jobs=2, work="5s"
    ),
    "relay that passed its job on": make_pop_case(
        "outbox", {"do": "kill", "target": "relay"} | SOON_AFTER_ENQUEUE, work="5s"
    ),
    "store without the running job": make_pop_case("", KILL_STORE, work="5s"),
    "store without the running job, slow inspector": make_pop_case(
        "", KILL_STORE, env={"INSPECT_DELAY": "1"}, work="5s"
    ),
}
# Each with its guarantee, and its counts other than `once` and `duplicates`.
DEFECTS = {
    "dead letters after a restart": (
        make_app_case("dead-letters-after-restart", AFTER_LAST_ACK),
        "broken",
        {"stalled": 1},
    ),
    "no enqueue after a restart": (
        make_app_case(
            "rejects-after-restart",
            AFTER_LAST_ACK,
            {"id": "up", "do": "mark", "target": "worker"}
            | {"wire": {"match": "start_count", "side": "reply"}},
        ),
        "broken",
        {"stalled": 1},
    ),
    "inspector omits running jobs": (
        make_app_case("omits-running", KILL_WORKER | {"at": "after-effect", "job": 5}, sink="plain"),
        "broken",
        {"applied_twice": 1},
    ),
    "inspector omits retries": (
        make_app_case(
            "unlisted-retry",
            KILL_WORKER | {"at": "after-effect", "job": 5},
            env={"POLL_INTERVAL": "30"},
            sink="plain",
            recover_within="15m",
        ),
        "broken",
        {"applied_twice": 1},
    ),
    "half-open connection forever": (
        make_pop_case("blocks-forever", HALF_OPEN | {"for": "forever"}),
        "broken",
        {"stalled": 1},
    ),
    "ref issued again after a flush": (
        make_pop_case(
            "row-ids",
            {"id": "flush", "do": "exec", "target": "redis", "command": "FLUSHALL", "when": "enqueued"},
            {"do": "start", "target": "worker", "when": "flush.healed"},
            env={"ANSWER_DELAY": "0.05"},
            jobs=[1, {"count": 1, "when": "flush.healed"}],
        ),
        "broken",
        {"lost": 1},
    ),
    "rolled-back job in the store": (
        make_app_case(jobs=[3, {"count": 1, "rollback": True}], recover_within="500ms"),
        "unknown",
        {"unaccepted": 1, "leftover": 1},
    ),
}
# The system is safe and the fault hits, so the guarantee holds.
SURVIVALS = {
    "job fetched, sink not reached": make_app_case("slow-start", KILL_WORKER | SOON_AFTER_ENQUEUE),
    "job fetched, key not visible": make_app_case(
        "slow-start opaque-payload", KILL_WORKER | SOON_AFTER_ENQUEUE
    ),
    "retry fetched, key not visible": make_app_case(
        "slow-retry opaque-payload", KILL_WORKER | SOON_AFTER_ENQUEUE, jobs=[{"count": 1, "fail": 1}]
    ),
    "boot longer than recover_within": make_app_case(
        "", KILL_WORKER | {"at": "before-effect", "job": 3}, env={"BOOT_TIME": "4"}
    ),
}
