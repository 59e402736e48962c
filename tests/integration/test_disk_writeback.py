"""A power cut keeps what the kernel must have written without an fsync, and nothing newer."""

import asyncio
import os
import random
from pathlib import Path

import pytest
import uvloop
from disk_scripts import SCALED_INTERVALS, SteppedLoop, open_disk_fixture, run_script, simulate_power_cut
from queuequake.platform.disk.blocks import BlockStore, FileContent
from queuequake.platform.disk.writeback import WritebackIntervals
from support import run_scenario

REPLACE = "append a 1; fsync a; append t 2; mv t a"
# As Redis 6.2 saves: a new temporary name each time, and no fsync of the directory.
SNAPSHOTS = "; ".join(f"append t{n} {n}; fsync t{n}; mv t{n} a; wait 2.2" for n in range(10))
SCRIPTS = {
    "an entry before the commit": ("append a 1; wait 4.8", {}),
    "an entry after the commit": ("append a 1; wait 6.5", {"a": ""}),
    "content before writeback": ("append a 1; wait 39.8", {"a": ""}),
    "content after writeback": ("append a 1; wait 45.5", {"a": "1"}),
    "a recent tail": ("append a 1; wait 20; append a 2; wait 30; append a 3", {"a": "1"}),
    "an fsync after the snapshot": ("append a 1; wait 10; append a 2; fsync a; wait 38", {"a": "12"}),
    "a rename that an fsync reverted": (
        "append a 1; fsync a; mv a b; wait 3; mv b a; fsync a; wait 3.5",
        {"a": "1"},
    ),
    "a deletion": ("append a 1; fsync a; rm a; wait 6.5", {}),
    "a replacement before the commit": (f"{REPLACE}; wait 4.8", {"a": "1"}),
    "a replacement after the commit": (f"{REPLACE}; wait 6.5", {"a": "2"}),
    "a modified replacement is not empty": (f"{REPLACE}; append a 3; wait 6.5", {"a": "23"}),
    "a flushed replacement loses its tail": (f"{REPLACE}; fsync a; append a 3; wait 6.5", {"a": "2"}),
    "a rename that replaces nothing": ("append t 1; mv t a; wait 6.5", {"a": ""}),
    "a file that is replaced continually": (SNAPSHOTS, {"a": "7", "t8": "8", "t9": "9"}),
    "a new directory": (
        "mkdir d; mkdir d/e; append d/e/a 1; wait 2; append d/e/a 2; wait 50",
        {"d": None, "d/e": None, "d/e/a": "12"},
    ),
    "a deleted directory": ("mkdir d; append d/a 1; wait 50; rm d/a; rmdir d; wait 50", {}),
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_cut_leaves_what_was_written_back(name):
    script, expected = SCRIPTS[name]
    assert simulate_power_cut(script) == expected


def run_on_stepped_loop(root, test):
    async def run_test():
        async with open_disk_fixture(root, intervals=SCALED_INTERVALS) as fixture:
            await test(fixture, asyncio.get_running_loop())

    asyncio.run(run_test(), loop_factory=SteppedLoop)


def test_an_idle_disk_sets_no_timer(tmp_path):
    async def test(fixture, loop):
        await fixture.run("append a 1; wait 50")
        timer_count = loop.timer_count
        await fixture.run("wait 3600")
        assert loop.timer_count == timer_count > 0

    run_on_stepped_loop(tmp_path, test)


def test_a_cut_discards_pending_snapshots_and_writeback_resumes(tmp_path):
    async def test(fixture, _):
        await fixture.run("mkdir d; append d/a 1; fsync d/a; append d/a 2; wait 10; rm d/a; rmdir d; wait 3")
        assert await fixture.cut_power() == {"d": None, "d/a": "1"}
        await fixture.run("append d/b 3; wait 50")
        assert await fixture.cut_power() == {"d": None, "d/a": "1", "d/b": "3"}

    run_on_stepped_loop(tmp_path, test)


@pytest.mark.parametrize(("heals", "expected"), [(False, {}), (True, {"a": "1", "b": "2"})])
def test_writeback_waits_for_a_delayed_fsync(tmp_path, heals, expected):
    async def test(fixture, _):
        fixture.disk.set_flush_delay(1e9)
        fixture.start(lambda: run_script("append a 1; append b 2; fsync b"))
        async with asyncio.timeout(60):
            while not fixture.disk.delayed_fsync_count:
                await asyncio.sleep(0.001)
        await fixture.run("wait 50")
        if heals:
            fixture.disk.set_flush_delay(0)
        assert await fixture.cut_power() == expected

    run_on_stepped_loop(tmp_path, test)


def test_an_overflow_of_the_event_queue_loses_no_change(tmp_path):
    event_limit = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())

    async def test(fixture, _):
        await fixture.run("append a 0; append b 0; append c 1; wait 50")
        # Alternating files, because the kernel merges identical consecutive events.
        with (fixture.directory / "a").open("r+b") as first, (fixture.directory / "b").open("r+b") as second:
            for index in range(event_limit + 1):
                os.pwrite((first, second)[index % 2].fileno(), b"0", 0)
        await fixture.run("append c 2; wait 50")
        assert await fixture.cut_power() == {"a": "0", "b": "0", "c": "12"}

    run_on_stepped_loop(tmp_path, test)


def test_files_replaced_without_a_directory_fsync_are_released(tmp_path):
    async def test(fixture, _):
        await fixture.run(f"{SNAPSHOTS}; wait 10")
        assert len(list(fixture.shadow_directory.iterdir())) == 1

    run_on_stepped_loop(tmp_path, test)


def test_short_intervals_work_on_the_real_clock(tmp_path):
    async def test():
        intervals = WritebackIntervals(commit=0.01, dirty_expire=0.02, dirty_writeback=0.01)
        async with open_disk_fixture(tmp_path, intervals=intervals) as fixture:
            await fixture.run("append a 1")
            # Each of these timers is set after, and so fires after, one stage of the writeback.
            for _ in range(6):
                await asyncio.sleep(intervals.content_delay)
            assert await fixture.cut_power() == {"a": "1"}

    uvloop.run(test())


@pytest.mark.parametrize("append_only", [False, True])
def test_each_copy_restores_its_own_content(tmp_path, append_only):
    generator, path, store = random.Random(1), tmp_path / "file", BlockStore(tmp_path)
    data, copies = b"", [(FileContent(), b"")]
    for _ in range(60):
        offset = generator.choice([len(data), generator.randint(0, len(data)), len(data) >> 16 << 16])
        added = generator.randbytes(generator.choice([0, 100, 1 << 16, 150_000]))
        data = data[:offset] + added + (b"" if append_only else data[offset + len(added) :])
        path.write_bytes(data)
        copies = [*copies[-3:], (store.copy_file(path, copies[-1][0], append_only=append_only), data)]
        content, expected = generator.choice(copies)
        content.restore(path)
        assert path.read_bytes() == expected
    store.close()


@pytest.mark.parametrize("version", ["6.2", pytest.param("7.4", marks=pytest.mark.soak)])
def test_redis_keeps_a_snapshot_that_was_renamed_long_before_the_cut(tmp_path, version):
    # Redis 6.2 does not fsync the directory after the rename, so it depends on the journal commit.
    scenario = {
        "queue": "redis-stream",
        "server": {"redis": version},
        "redis": {"save": "1 1"},
        "jobs": 20,
        "faults": [
            {"id": "cut", "do": "power-loss", "target": "redis", "when": "enqueued", "time": "10s"},
            {"do": "start", "target": "worker", "when": "cut.healed"},
        ],
    }
    result = run_scenario(tmp_path, scenario)
    assert (result.exit_code, result.case["counts"]["lost"], result.case["guarantee"]) == (0, 0, "held"), (
        result.output
    )
