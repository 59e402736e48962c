import pytest
from histories import KILL, check_history, make_completed_job, make_enqueue_events, make_inspection
from queuequake.check.registry import METRIC_UNITS
from queuequake.history import events as ev
from queuequake.scenario.model import FaultSpec


def make_accepted_events(key, at, duration=0.001):
    return [ev.EnqueueRequested(at, key, "producer-1"), ev.EnqueueAnswered(at + duration, key, "ok")]


def make_run_events(key, at, duration=0.001, actor="worker-1"):
    return [ev.JobDelivered(at, key, actor), ev.EffectApplied(at + duration, key, actor)]


def make_failed_events(key, at):
    return [ev.JobDelivered(at, key, "worker-1"), ev.EffectRefused(at, key, "worker-1", "error")]


def make_fired_events(at, fault=0):
    return [ev.FaultFired(at, fault, ["worker-1"], True), ev.FaultHealed(at + 0.1, fault, True)]


def compute_metrics(*parts, held=frozendict(), **case):
    events = sorted((event for part in parts for event in part), key=lambda event: event.t)
    return check_history(events, make_inspection(held), **case).metrics


def test_latencies_and_rates():
    enqueues = [make_accepted_events(f"k{n}", at=1 + n, duration=n / 1000) for n in range(1, 101)]
    runs = [make_run_events(f"k{n}", at=1.2 + n, duration=0.8) for n in range(1, 101)]
    measured = compute_metrics(*enqueues, *runs)
    assert measured["enqueue_p50"] == 0.0505
    assert measured["enqueue_p99"] == 0.099
    assert measured["enqueue_rate"] == pytest.approx(100 / 99.1)
    assert measured["throughput"] == 1
    assert measured["first_delivery"] == measured["first_delivery_max"] == 0.2


def test_recovery_runs_until_the_interrupted_job_is_done_and_ignores_later_jobs():
    parts = [
        make_accepted_events("a", 1),
        make_fired_events(2),
        make_run_events("a", 4, duration=1),
        make_accepted_events("b", 6),
        make_run_events("b", 9),
    ]
    assert compute_metrics(*parts, faults=[KILL])["recovery"] == 3


def test_a_mark_starts_no_recovery():
    parts = [
        make_accepted_events("a", 1),
        make_fired_events(1.5, fault=1),
        make_fired_events(2),
        make_run_events("a", 4, duration=1),
    ]
    assert compute_metrics(*parts, faults=[KILL, FaultSpec(do="mark", target="queue")])["recovery"] == 3


def test_a_stranded_job_has_neither_recovered_nor_a_longest_wait():
    parts = [
        make_accepted_events("a", 1),
        make_run_events("a", 1.5),
        make_accepted_events("b", 1.7),
        make_fired_events(2),
    ]
    measured = compute_metrics(*parts, held={"b": "ready"}, faults=[KILL])
    assert {"recovery", "first_delivery_max"}.isdisjoint(measured)


def test_the_loss_window_is_that_of_the_worst_firing():
    first = [make_accepted_events("a", 1), make_accepted_events("b", 1.5), make_fired_events(2)]
    second = [make_accepted_events("c", 5), make_accepted_events("d", 5.2), make_fired_events(6)]
    assert compute_metrics(*first, *second, faults=[KILL])["loss_window"] == 0.501
    assert check_history(make_completed_job("a"), make_inspection()).metrics["loss_window"] == 0
    assert "loss_window" not in check_history(make_enqueue_events("a"), make_inspection(None)).metrics


def test_backoff():
    measured = compute_metrics(
        make_accepted_events("a", 0.5),
        *(make_failed_events("a", at) for at in (1, 2, 4)),
        make_run_events("a", 8),
    )
    assert (measured["retry_gap"], measured["retry_growth"], measured["max_deliveries"]) == (2, 2, 4)


@pytest.mark.parametrize(("interval", "rate"), [(0.001, 50), (0.2, 10)])
def test_retries_that_come_together_raise_the_peak(interval, rate):
    jobs = [
        make_accepted_events(f"k{n}", 0.5)
        + make_failed_events(f"k{n}", 1)
        + make_run_events(f"k{n}", 2 + n * interval)
        for n in range(5)
    ]
    assert compute_metrics(*jobs)["peak_retry_rate"] == rate


@pytest.mark.parametrize(("duration", "maximum"), [(0.5, 1), (1, 1), (1.5, 2), (9, 3)])
def test_jobs_in_flight(duration, maximum):
    jobs = [
        make_accepted_events(f"k{n}", 0.5) + make_run_events(f"k{n}", 1 + n, duration, f"worker-{n}")
        for n in range(3)
    ]
    assert compute_metrics(*jobs)["max_in_flight"] == maximum


def test_enqueues_and_restarts_are_counted():
    enqueues = [
        make_enqueue_events("a", "fail"),
        make_enqueue_events("b", "unknown"),
        make_enqueue_events("c", None),
        make_enqueue_events("d", rollback=True),
    ]
    exits = [
        ev.ActorExited(0, "worker-1", 1, by_itself=True),
        ev.ActorExited(0, "worker-1", -9, by_itself=False),
    ]
    measured = check_history(
        *enqueues, exits, make_inspection(committed=["b"]), ev.MetricsCollected(0, {"connections": 4})
    ).metrics
    assert (measured["rejected_enqueues"], measured["unknown_enqueues"], measured["restarts"]) == (1, 2, 1)
    assert set(measured) - set(METRIC_UNITS) == {"connections"}
