import random
from dataclasses import replace

from queuequake.explore.hunt.schedule import Schedule, ScheduledFault
from queuequake.explore.hunt.shrink import shrink_schedule
from queuequake.scenario.model import WireTrigger

KILL = ScheduledFault(do="kill", target="worker", at="before-effect", job=9)
RESET = ScheduledFault(
    do="reset", target="worker", wire=WireTrigger(match="LPOP", nth=7), follows_previous=True
)
NOISE = ScheduledFault(do="freeze", target="producer", time=0.2, duration=1)
LARGE = Schedule(
    job_count=12,
    worker_count=3,
    work=0.05,
    rate=50,
    has_failing_job=True,
    scheduled_faults=(NOISE, KILL, NOISE, RESET),
)


def run_shrinker(schedule, fails, *, is_flaky=False):
    def find_failures(schedules):
        return [each for each in schedules if fails(each)]

    return [schedule, *shrink_schedule(schedule, find_failures, batch_size=8, is_flaky=is_flaky)][-1]


def has_kill_and_reset(schedule):
    return {"kill", "reset"} <= {fault.do for fault in schedule.scheduled_faults}


def test_it_keeps_only_what_the_failure_needs():
    assert run_shrinker(LARGE, has_kill_and_reset).to_document() == {
        "jobs": 1,
        "faults": [
            {"do": "kill", "target": "worker", "at": "before-effect", "job": 1},
            {"do": "reset", "target": "worker", "wire": {"match": "LPOP"}},
        ],
    }


def test_it_keeps_the_jobs_workers_and_repeats_that_the_failure_needs():
    def fails(schedule):
        return schedule.worker_count > 1 and any(
            fault.job > 2 and fault.times > 1 for fault in schedule.scheduled_faults
        )

    found = run_shrinker(replace(LARGE, scheduled_faults=(NOISE, replace(KILL, times=3))), fails)
    assert found == Schedule(job_count=3, worker_count=2, scheduled_faults=(replace(KILL, job=3, times=2),))


def test_a_failure_that_occurs_half_the_time_still_shrinks():
    rng = random.Random(1)
    found = [
        run_shrinker(LARGE, lambda each: has_kill_and_reset(each) and rng.random() < 0.5, is_flaky=True)
        for _ in range(50)
    ]
    assert all(map(has_kill_and_reset, found))
    assert sum(schedule.firing_count == 2 for schedule in found) >= 40


def test_a_deterministic_failure_is_not_replaced_by_a_smaller_one_that_occurred_once():
    seen = set()

    def fails(schedule):
        is_new = schedule not in seen
        seen.add(schedule)
        return has_kill_and_reset(schedule) or is_new

    assert has_kill_and_reset(run_shrinker(LARGE, fails))


def test_a_fault_that_follows_is_armed_by_the_one_before_it():
    first, second = Schedule(
        job_count=9, scheduled_faults=(RESET, replace(KILL, follows_previous=True))
    ).to_document()["faults"]
    assert "when" not in first
    assert (second["when"], second["job"]) == (f"{first['id']}.fired", "any")
