"""Each fault and trigger on a real queue, verified by its effect on the counts and the history."""

import pytest
from support import get_nonzero_counts, run_scenario

SCENARIO = """
queue: redis-stream
redis: {appendonly: yes}
jobs: 10
recover_within: 10s
x-down: &down {id: k, do: kill, target: worker, at: before-effect, job: 3, for: 500ms}
x-gone: &gone {queue: redis-list, recover_within: 2s}
cases:
  freeze: {workers: 2, faults: [
    {id: f, do: freeze, target: worker, at: before-effect, job: 3, until: again.fired},
    {id: again, do: mark, target: worker, when: f.fired, at: after-effect, job: 3}]}
  freeze-forever: {workers: 2, faults: [{do: freeze, target: worker, at: before-effect, for: forever}]}
  partition: {workers: 2, faults: [
    {id: p, do: partition, target: worker, at: after-effect, job: 3, until: again.fired},
    {id: again, do: mark, target: worker, when: p.fired, at: after-effect, job: 3}]}
  partition-holds: {<<: *gone, faults: [
    {do: partition, target: worker, wire: {match: brpop, side: reply, nth: 3}, for: 100ms}]}
  half-open: {<<: *gone, recover_within: 10s, faults: [
    {do: half-open, target: worker, wire: {match: brpop, side: reply, nth: 3}, for: 10ms}]}
  reset: {<<: *gone, faults: [{do: reset, target: worker, wire: {match: brpop, side: reply, nth: 3}}]}
  reset-elsewhere: {<<: *gone, faults: [{do: reset, target: worker, link: subscribe, at: before-effect}]}
  drop-reply: {faults: [{do: drop-reply, target: producer, wire: {match: xadd, nth: 3}}]}
  drop-next-reply: {<<: *gone, faults: [{do: drop-reply, target: worker, at: after-effect, job: 3}]}
  kill-before-request: {faults: [{do: kill, target: producer, wire: {match: xadd, nth: 3}}]}
  kill-before-reply: {faults: [{do: kill, target: producer, wire: {match: xadd, side: reply, nth: 3}}]}
  times: {faults: [{do: kill, target: worker, at: after-effect, job: 3, times: 3}]}
  producer-gone: {faults: [{do: kill, target: producer, wire: {match: xadd, nth: 3}, for: forever}]}
  workers-gone: {faults: [{do: kill, target: workers, at: before-effect, job: 3, for: forever}]}
  restart-empty: {redis: {appendonly: no, save: ""}, faults: [
    {id: r, do: restart, target: redis, when: enqueued}, {do: start, target: worker, when: r.healed}]}
  restart-durable: {faults: [
    {id: r, do: restart, target: redis, when: enqueued}, {do: start, target: worker, when: r.healed}]}
  store-gone: {recover_within: 1s, faults: [
    {do: kill, target: redis, when: enqueued, for: forever},
    {do: start, target: worker, when: enqueued, time: 200ms}]}
  freeze-store: {faults: [{do: freeze, target: redis, wire: {match: xadd, nth: 3}, for: 300ms}]}
  exec: {faults: [
    {id: e, do: exec, target: redis, command: FLUSHALL, when: enqueued},
    {do: start, target: worker, when: e.healed}]}
  sink-fails: {faults: [{do: fail, target: sink, at: before-effect, job: 3, for: 10ms}]}
  sink-stalls: {faults: [{do: stall, target: sink, at: before-effect, job: 3, for: 300ms}]}
  batch-fails: {jobs: [8, {count: 1, fail: 2}, {count: 1, fail: permanent}]}
  replay: {jobs: [{count: 1, fail: permanent}], faults: [
    {do: replay-dead, target: queue, when: seen.fired, time: 1s, idle: true},
    {id: seen, do: mark, target: worker, at: before-effect}]}
  delay: {queue: postgres, redis: null, recover_within: 1s, jobs: [{count: 1, delay: 2s}]}
  later-batch: {jobs: [5, {count: 5, when: k.healed}], faults: [
    {id: k, do: kill, target: worker, at: before-effect, job: 5, for: 100ms}]}
  never-fires: {jobs: [5, {count: 5, when: k.fired}], faults: [
    {id: k, do: kill, target: worker, wire: nonexistent}]}
  hits-nothing: {jobs: 1, faults: [
    {id: m, do: mark, target: worker, at: after-effect},
    {do: reset, target: producer, when: m.fired, time: 2s}]}
  already-down: {faults: [*down, {do: freeze, target: worker, when: k.fired, for: 10ms}]}
  no-connection: {faults: [*down, {do: reset, target: worker, when: k.fired, time: 200ms}]}
  already-over: {jobs: 1, work: 200ms, faults: [
    {do: partition, target: worker, at: after-effect, until: enqueued}]}
  zero-duration: {faults: [{do: freeze, target: worker, at: before-effect, for: 0s}]}
  store-already-down: {redis: {appendfsync: always}, faults: [
    {id: k, do: kill, target: redis, at: before-effect, job: 3, until: again.fired},
    {id: again, do: restart, target: redis, when: k.fired}]}
  just-killed: {faults: [*down, {do: term, target: worker, at: before-effect, job: 3}]}
  nothing-refused: {jobs: 1, work: 1s, faults: [{do: fail, target: sink, at: before-effect, for: 10ms}]}
  nothing-stalled: {jobs: 1, faults: [{do: stall, target: sink, at: after-effect, for: 10ms}]}
  full-after-failover: {topology: replica, redis: {maxmemory: 8mb}, faults: [
    {id: full, do: fill-memory, target: redis, at: after-enqueue, job: 3, until: over.healed},
    {id: over, do: failover, target: redis, when: full.fired, time: 500ms, idle: true}]}
  ack-hangs: {queue: {lease: 1s, timeout: 4s}, workers: 2, faults: [
    {do: half-open, target: worker, at: before-effect, job: 10, for: 10ms}]}
  never-started: {faults: [{do: start, target: worker, wire: nonexistent}]}
  timeout-resets: {queue: {lease: 3s}, recover_within: 5s, faults: [
    {do: kill, target: worker, at: before-effect, job: 10, times: 2}]}
  circular-wait: {producers: 2, recover_within: 2s, faults: [
    {do: freeze, target: producer, wire: {match: xadd, nth: 3}, until: late.fired},
    {id: late, do: mark, target: queue, when: enqueued}]}
  postgres-sink: {sink: postgres, faults: [{do: kill, target: worker, at: after-effect, job: 3}]}
"""
# `duplicates` is a lower bound for these cases. With two workers, any lease can expire under CPU load.
# In `sink-fails`, the number of retries during the fault depends on the random backoff.
TIMING_DEPENDENT_CASES = {"freeze", "freeze-forever", "partition", "ack-hangs", "sink-fails"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return run_scenario(tmp_path_factory.mktemp("faults"), SCENARIO)


def get_outcome_counts(run, name):
    """Return the nonzero counts without `duplicates`, with `once` and `absorbed` summed as `applied`."""
    counts = get_nonzero_counts(run.cases[name])
    counts["applied"] = counts.pop("once", 0) + counts.pop("absorbed", 0)
    return {outcome: count for outcome, count in counts.items() if outcome != "duplicates"}


@pytest.mark.parametrize(
    ("name", "guarantee", "expected", "duplicates"),
    [
        ("freeze", "held", {"applied": 10}, 1),
        ("freeze-forever", "held", {"applied": 10}, 1),
        ("partition", "held", {"applied": 10}, 1),
        ("partition-holds", "held", {"applied": 10}, 0),
        ("half-open", "broken", {"applied": 9, "lost": 1}, 0),
        ("reset", "broken", {"applied": 9, "lost": 1}, 0),
        ("reset-elsewhere", "unknown", {"applied": 10}, 0),
        ("drop-reply", "held", {"applied": 10}, 0),
        ("drop-next-reply", "broken", {"applied": 9, "lost": 1}, 0),
        ("kill-before-request", "held", {"applied": 9, "unaccepted": 1}, 0),
        ("kill-before-reply", "held", {"applied": 10}, 0),
        ("times", "held", {"applied": 10}, 3),
        ("producer-gone", "held", {"applied": 2, "unaccepted": 8}, 0),
        ("workers-gone", "broken", {"applied": 2, "stranded": 8}, 0),
        ("restart-empty", "broken", {"applied": 0, "lost": 10}, 0),
        ("restart-durable", "held", {"applied": 10}, 0),
        ("store-gone", "unknown", {"applied": 0, "unverified": 10}, 0),
        ("freeze-store", "held", {"applied": 10}, 0),
        ("exec", "broken", {"applied": 0, "lost": 10}, 0),
        ("sink-fails", "held", {"applied": 10}, 1),
        ("sink-stalls", "held", {"applied": 10}, 0),
        ("batch-fails", "broken", {"applied": 9, "dead": 1}, 2),
        ("replay", "broken", {"applied": 0, "dead": 1}, 1),
        ("delay", "held", {"applied": 1}, 0),
        ("later-batch", "held", {"applied": 10}, 1),
        ("never-fires", "unknown", {"applied": 10}, 0),
        ("hits-nothing", "unknown", {"applied": 1}, 0),
        ("ack-hangs", "held", {"applied": 10}, 1),
        ("never-started", "unknown", {"applied": 10}, 0),
        ("timeout-resets", "held", {"applied": 10}, 2),
        ("circular-wait", "held", {"applied": 10}, 0),
        ("postgres-sink", "held", {"applied": 10}, 1),
    ],
)
def test_outcomes(run, name, guarantee, expected, duplicates):
    assert (run.cases[name]["guarantee"], get_outcome_counts(run, name)) == (guarantee, expected), run.output
    duplicate_count = run.cases[name]["counts"]["duplicates"]
    if name in TIMING_DEPENDENT_CASES:
        assert duplicate_count >= duplicates > 0
    else:
        assert duplicate_count == duplicates


def test_a_fault_that_did_not_fire_or_hit_reports_the_reason(run):
    assert "never fired" in run.cases["never-fires"]["reason"]
    assert "hit nothing" in run.cases["hits-nothing"]["reason"]


def test_memory_is_freed_on_the_promoted_replica(run):
    assert run.cases["full-after-failover"]["metrics"]["used_memory"] < 4 << 20


@pytest.mark.parametrize(
    "name",
    [
        "already-down",
        "no-connection",
        "already-over",
        "zero-duration",
        "store-already-down",
        "just-killed",
        "nothing-refused",
        "nothing-stalled",
    ],
)
def test_a_fault_that_hits_nothing_leaves_the_guarantee_unknown(run, name):
    assert run.cases[name]["guarantee"] == "unknown"
    assert "hit nothing" in run.cases[name]["reason"]


@pytest.mark.parametrize("overrides", [{"do": "exec", "command": " "}, {"do": "slow-disk", "delay": "0s"}])
def test_a_fault_that_is_a_no_op_is_rejected(tmp_path, overrides):
    fault = {"target": "redis", "at": "before-effect"} | overrides
    assert run_scenario(tmp_path, {"queue": "redis-stream", "faults": [fault]}).exit_code == 2


def test_a_dropped_reply_leaves_the_enqueue_unknown(run):
    assert [event["answer"] for event in run.read_case_events("drop-reply", "answered")].count("unknown") == 1


@pytest.mark.parametrize(("name", "event_tag"), [("sink-stalls", "applied"), ("later-batch", "offered")])
def test_events_are_blocked_until_the_fault_heals(run, name, event_tag):
    (fired,), (healed,) = run.read_case_events(name, "fired"), run.read_case_events(name, "healed")
    times = [event["t"] for event in run.read_case_events(name, event_tag)]
    assert not [time for time in times if fired["t"] < time < healed["t"]]
    assert max(times) >= healed["t"]


def test_a_frozen_store_blocks_the_enqueue(run):
    (healed,) = run.read_case_events("freeze-store", "healed")
    assert run.read_case_events("freeze-store", "answered")[2]["t"] > healed["t"] - 0.1


def test_a_resumed_worker_delivers_its_claimed_job(run):
    (frozen,) = run.read_case_events("freeze", "fired")[0]["targets"]
    (healed,) = [event for event in run.read_case_events("freeze", "healed") if event["fault"] == 0]
    skipped_events = [
        event for event in run.read_case_events("freeze", "skipped") if event["actor"] == frozen
    ]
    assert skipped_events[0]["t"] >= healed["t"]


def test_the_seed_determines_the_random_target(tmp_path):
    scenario = "{queue: redis-stream, workers: 8, jobs: 1, trials: 4, faults: [%s]}"
    scenario %= "{do: freeze, target: worker, time: 0ms, for: 1ms, idle: true}"
    targets_by_run = [
        [event["targets"] for event in run_scenario(tmp_path, scenario, "--seed", seed).read_events("fired")]
        for seed in (1, 1, 2)
    ]
    assert targets_by_run[0] == targets_by_run[1] != targets_by_run[2]
