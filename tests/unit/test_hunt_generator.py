"""The schedules that a hunt draws for an app with several processes and effects."""

import pytest
import yaml
from queuequake.execute.run import RunOptions
from queuequake.explore.hunt.candidates import FaultFilter, find_unsupported_guarantees, list_fault_candidates
from queuequake.explore.hunt.generator import ScheduleGenerator
from queuequake.explore.lifecycle import WireRecording
from queuequake.explore.system_under_test import load_systems
from queuequake.history import events as ev

LEASE = 3600
STAGES = {"charge": "payments-1", "receipt": "worker-1"}


@pytest.fixture(scope="module")
def system(tmp_path_factory):
    directory = tmp_path_factory.mktemp("app")
    names = ("web", "payments", "worker", "beat", "release")
    (directory / "Procfile").write_text("".join(f"{name}: run {name}\n" for name in names))
    app = {
        "processes": "Procfile",
        "request": {"to": "web", "path": "/{key}"},
        "effects": {"charge": {"http": "POST http://127.0.0.1:28081/", "reply": {"id": 1}}, "receipt": {}},
    }
    (directory / "test.yaml").write_text(yaml.safe_dump({"app": app, "redis": {}}))
    return load_systems(str(directory / "test.yaml"), (), RunOptions(seed=1))[0]


def build_recording():
    events = [ev.ActorStarted(0, actor, "worker") for actor in STAGES.values()]
    events.append(ev.FaultFired(0, 0, ["sink"], hit=False))
    for key in "abc":
        events.append(ev.EnqueueRequested(len(events), key, "web-1"))
        for effect, actor in STAGES.items():
            t, shape = len(events), f"RPOP {effect}"
            source = {"actor": actor, "store": "redis", "connection": 1}
            events.append(ev.ExchangeCompleted(t, **source, asked=t, text=shape, shape=shape, reply="value"))
            events.append(ev.EffectApplied(t + 1, key, actor, effect))
    return WireRecording([*events, ev.FaultFired(len(events), 1, ["sink"], hit=False)])


@pytest.fixture(scope="module")
def schedules(system):
    generator = ScheduleGenerator(system, list_fault_candidates(system), build_recording())
    generator.retried_effects = ["receipt"]
    generator.record_lease(LEASE)
    return [schedule for seed in range(12) for schedule in generator.generate_schedules(16, seed)]


def test_every_schedule_is_a_valid_scenario(system, schedules):
    cases = [system.plan_case("default", schedule.to_document()) for schedule in schedules]
    drawn = {(fault.do, fault.target) for case in cases for fault in case.setup.case.faults}
    assert {("deploy", "workers"), ("clock-skew", "payments"), ("kill", "web"), ("kill", "worker")} <= drawn


def test_only_a_worker_that_another_can_replace_is_out_for_longer_than_the_lease(schedules):
    long_faults = [
        (fault, schedule)
        for schedule in schedules
        for fault in schedule.scheduled_faults
        if (fault.duration or 0) > 5
    ]
    assert {fault.do for fault, _ in long_faults} == {"freeze", "partition"}
    for fault, schedule in long_faults:
        assert fault.target in ("payments", "worker", "beat")
        assert fault.duration > LEASE
        assert schedule.worker_count > 1


def test_a_job_fails_at_most_once_and_only_where_it_is_retried(schedules):
    failure_counts = set()
    for schedule in schedules:
        drops = [
            each for each in schedule.scheduled_faults if (each.do, each.target) == ("drop-reply", "sink")
        ]
        assert {schedule.failing_effect, *(each.effect for each in drops)} <= {None, "receipt"}
        failure_counts.add((len(drops), schedule.has_failing_job))
    assert failure_counts == {(0, False), (1, False), (0, True)}


def test_a_fault_at_an_effect_targets_the_process_that_applies_it(schedules):
    faults = (fault for schedule in schedules for fault in schedule.scheduled_faults if fault.at)
    pairs = {
        (fault.target, fault.effect) for fault in faults if fault.target not in ("sink", "redis", "workers")
    }
    assert pairs == {("payments", "charge"), ("worker", "receipt")}


def test_clock_skew_is_drawn_only_on_request(system):
    skews = [candidate for candidate in list_fault_candidates(system) if candidate.do == "clock-skew"]
    reasons = find_unsupported_guarantees(
        system, {"redis": {"appendonly": "no", "save": "", "maxmemory": "0"}}
    )
    assert {each.target for each in skews} == {"web", "payments", "worker", "beat", "redis"}
    for candidate in skews:
        assert (candidate.do, candidate.target) in reasons
        assert not FaultFilter(only=frozenset(["worker", "producer", "redis"])).is_forced(candidate)
        assert FaultFilter(included=frozenset(["clock-skew"])).is_forced(candidate)


def test_a_scheduler_keeps_one_instance_and_the_procfile_its_release_command(system):
    setup = system.limit_to_one_instance(["beat"]).plan_case("default", {"workers": 2}).setup
    names = ["web-1", "payments-1", "payments-2", "worker-1", "worker-2", "beat-1"]
    assert ([actor.name for actor in setup.actors], setup.program.setup) == (names, "run release")


def test_a_generated_scenario_keeps_the_default_effect(system):
    assert system.plan_case("default", {}).setup.case.served_effects == ["charge", "receipt"]
