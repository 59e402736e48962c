"""The reference queues' steps against real servers, without a trial."""

import json
import os
import signal
from contextlib import AsyncExitStack, asynccontextmanager, closing
from importlib import import_module

import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from queuequake_queues.shared.roles import enqueue_order
from queuequake_queues.shared.steps import Order
from store_fixtures import open_store, query_scalar, run_in_trial_process, run_redis_command

LEASED_QUEUES = ["postgres", "redis_reliable_list", "redis_stream", "outbox"]
REDIS_QUEUES = ["redis_list", "redis_reliable_list", "redis_stream"]
MIN_DURATION = 0.001


class QueueFixture:
    def __init__(self, name, options):
        queue = import_module(f"queuequake_queues.{name}").QUEUE
        self.program = queue.program(queue.options(poll=MIN_DURATION, **options))
        self.stores = {}

    def create_actor(self, name):
        os.environ["QUEUEQUAKE_ACTOR"] = name
        return self.program.worker.args[0].create_steps()

    def enqueue(self, key):
        with closing(self.create_actor("producer-1")) as producer:
            assert enqueue_order(producer, Order(key)) == "ok"
            if self.program.relay:
                producer.relay()

    def list_unfinished(self):
        with closing(self.create_actor("inspect")) as inspector:
            return dict(inspector.unfinished())


@asynccontextmanager
async def open_queue(name, **options):
    # The steps block, so the test's timeout must be a signal.
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(100)
    fixture = QueueFixture(name, options)
    async with AsyncExitStack() as stack:
        for store_name in fixture.program.stores:
            # A blocking read ends on Redis's next tick.
            store = await stack.enter_async_context(
                open_store(store_name, {"hz": "500"} if store_name == "redis" else {})
            )
            os.environ.update(store.build_environment(store.port))
            fixture.stores[store_name] = store
        with closing(fixture.create_actor("setup")) as steps:
            steps.setup()
        yield fixture


def claim_next_job(worker):
    while True:
        worker.sweep()
        if jobs := worker.claim():
            return jobs[0]


OPERATIONS = st.lists(
    st.tuples(st.sampled_from(["enqueue", "advance", "advance", "fail", "crash"]), st.integers(0, 2)),
    min_size=10,
    max_size=30,
)


@pytest.mark.parametrize("name", [*LEASED_QUEUES, "advisory_lock", "migration"])
@run_in_trial_process
async def test_no_interleaving_of_steps_and_crashes_hides_or_drops_a_job(name):
    # Leases expire immediately, so workers repeatedly reclaim each other's jobs.
    async with open_queue(name, **{} if name == "advisory_lock" else {"lease": MIN_DURATION}) as fixture:
        pending_keys = set()
        keys = (f"job-{index}" for index in range(10**6))

        @settings(derandomize=True, deadline=None, max_examples=8, database=None)
        @given(OPERATIONS)
        def check_interleaving(operations):
            workers = [fixture.create_actor(f"worker-{index}") for index in range(3)]
            claimed_jobs = {}
            for operation, index in operations:
                worker, job = workers[index], claimed_jobs.pop(index, None)
                if operation == "enqueue":
                    fixture.enqueue(key := next(keys))
                    pending_keys.add(key)
                if operation == "crash":
                    worker.close()
                elif not job:
                    worker.sweep()
                    claimed_jobs[index] = next(iter(worker.claim()), None)
                elif operation == "fail":
                    worker.retry(job, 0, "it failed")
                else:
                    worker.work(job)
                    pending_keys.discard(job.key)
                assert pending_keys <= {key for key, state in worker.unfinished() if state != "dead"}
            for worker in workers:
                worker.close()
            with closing(fixture.create_actor("survivor")) as survivor:
                while dict(survivor.unfinished()):
                    survivor.work(job := claim_next_job(survivor))
                    pending_keys.discard(job.key)
            assert not pending_keys

        check_interleaving()


@pytest.mark.parametrize("name", LEASED_QUEUES)
@run_in_trial_process
async def test_a_worker_that_lost_its_lease_cannot_retry_or_bury_the_job(name):
    async with open_queue(name, lease=MIN_DURATION) as fixture:
        fixture.enqueue("a")
        stale_worker, new_owner = fixture.create_actor("worker-1"), fixture.create_actor("worker-2")
        stale_job = claim_next_job(stale_worker)
        reclaimed_job = claim_next_job(new_owner)
        stale_worker.retry(stale_job, 60, "late")
        stale_worker.bury(stale_job, "late")
        assert fixture.list_unfinished() == {"a": "running"}
        new_owner.ack(reclaimed_job)
        assert fixture.list_unfinished() == {}


async def read_dead_letter(fixture):
    if "redis" not in fixture.stores:
        return await query_scalar(
            fixture.stores["postgres"], "SELECT to_json(jobs) FROM jobs WHERE state = 'dead'"
        )
    store = fixture.stores["redis"]
    if await run_redis_command(store, "TYPE", "jobs:dead") == "list":
        return json.loads(await run_redis_command(store, "LINDEX", "jobs:dead", 0))
    [(_, fields)] = await run_redis_command(store, "XRANGE", "jobs:dead", "-", "+")
    return json.loads(fields["job"])


@pytest.mark.parametrize("name", [*LEASED_QUEUES, "redis_list", "advisory_lock"])
@run_in_trial_process
async def test_a_dead_letter_keeps_its_payload_and_error_and_is_replayed_with_no_failures(name):
    async with open_queue(name) as fixture:
        fixture.enqueue("a")
        worker = fixture.create_actor("worker-1")
        worker.bury(claim_next_job(worker), 'it\'s "broken"')
        letter = await read_dead_letter(fixture)
        assert (letter["key"], letter["error"], letter["failures"]) == ("a", 'it\'s "broken"', 1)
        assert fixture.list_unfinished() == {"a": "dead"}
        worker.replay_dead()
        job = claim_next_job(worker)
        assert (job.key, job.failures) == ("a", 0)


@pytest.mark.parametrize("name", [*LEASED_QUEUES, "advisory_lock"])
@run_in_trial_process
async def test_a_job_that_keeps_losing_its_worker_ends_dead(name):
    async with open_queue(
        name, rescues=2, **{} if name == "advisory_lock" else {"lease": MIN_DURATION}
    ) as fixture:
        fixture.enqueue("a")
        claim_count = 0
        while fixture.list_unfinished() != {"a": "dead"}:
            with closing(fixture.create_actor("worker-1")) as worker:
                worker.sweep()
                claim_count += len(worker.claim())
        assert claim_count == 3


@pytest.mark.parametrize("name", REDIS_QUEUES)
@run_in_trial_process
async def test_a_full_redis_refuses_enqueues_and_is_inspected_without_a_write(name):
    async with open_queue(name) as fixture:
        redis = fixture.stores["redis"]
        fixture.enqueue("a")
        await run_redis_command(redis, "SCRIPT FLUSH")
        await run_redis_command(redis, "CONFIG SET", "maxmemory", 1)
        change_count = (await run_redis_command(redis, "INFO"))["rdb_changes_since_last_save"]
        assert enqueue_order(fixture.create_actor("producer-1"), Order("b")) == "fail"
        assert fixture.list_unfinished() == {"a": "ready"}
        assert (await run_redis_command(redis, "INFO"))["rdb_changes_since_last_save"] == change_count


@pytest.mark.parametrize("name", REDIS_QUEUES)
@run_in_trial_process
async def test_a_redis_that_lost_everything_is_empty_and_then_works_again(name):
    async with open_queue(name) as fixture:
        fixture.enqueue("a")
        await run_redis_command(fixture.stores["redis"], "FLUSHALL")
        assert fixture.list_unfinished() == {}
        fixture.enqueue("b")
        assert fixture.list_unfinished() == {"b": "ready"}
        assert claim_next_job(fixture.create_actor("worker-1")).key == "b"


@pytest.mark.parametrize("version", ["6.2", None])
@run_in_trial_process
async def test_a_pending_entry_that_was_trimmed_is_not_listed(version):
    async with open_store("redis", version=version) as redis:
        os.environ.update(redis.build_environment(redis.port))
        fixture = QueueFixture("redis_stream", {"lease": MIN_DURATION})
        fixture.enqueue("trimmed")
        claim_next_job(fixture.create_actor("worker-1"))
        await run_redis_command(redis, "XTRIM", "jobs", "MAXLEN", 0)
        assert fixture.list_unfinished() == {}
        fixture.enqueue("kept")
        claim_next_job(fixture.create_actor("worker-2"))
        assert claim_next_job(fixture.create_actor("worker-3")).key == "kept"


@run_in_trial_process
async def test_trimming_keeps_pending_and_unread_entries():
    async with open_queue("redis_stream", lease=60) as fixture:
        for key in "abcd":
            fixture.enqueue(key)
        fast_worker, slow_worker = fixture.create_actor("worker-1"), fixture.create_actor("worker-2")
        fast_worker.work(claim_next_job(fast_worker))
        claim_next_job(slow_worker)
        fast_worker.work(claim_next_job(fast_worker))
        fast_worker.sweep()
        assert await run_redis_command(fixture.stores["redis"], "XLEN", "jobs") == 3
        assert fixture.list_unfinished() == {"b": "running", "d": "ready"}


@run_in_trial_process
async def test_the_reconciler_does_not_republish_a_queued_job():
    async with open_queue("outbox", lease=MIN_DURATION) as fixture:
        fixture.enqueue("a")
        await query_scalar(
            fixture.stores["postgres"], "UPDATE outbox SET seen_at = now() - interval '1 hour'"
        )
        fixture.create_actor("relay-1").relay()
        assert await run_redis_command(fixture.stores["redis"], "XLEN", "jobs") == 1


@pytest.mark.parametrize("name", ["postgres", "redis_stream"])
@run_in_trial_process
async def test_an_enqueue_fails_only_if_it_certainly_did_not_happen(name):
    async with open_queue(name) as fixture:
        [store] = fixture.stores.values()
        producer = fixture.create_actor("producer-1")
        assert enqueue_order(producer, Order("rolled-back", rollback=True)) == "fail"
        assert fixture.list_unfinished() == {}
        await store.kill()
        assert enqueue_order(producer, Order("refused")) == "fail"


@run_in_trial_process
async def test_a_query_with_no_reply_times_out():
    async with open_queue("postgres") as fixture:
        worker = fixture.create_actor("worker-1")
        worker.sweep()
        worker.db.connection.reply_timeout = 0.05
        resume = await fixture.stores["postgres"].freeze()
        with pytest.raises(psycopg.OperationalError, match=r"no reply within 0\.05s"):
            worker.claim()
        await resume()
