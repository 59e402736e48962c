"""The simulated disk, against writers whose durable state is known."""

import asyncio
import errno
import functools
import inspect
import os
import signal
import subprocess
import sys
import threading

import pytest
import uvloop
from disk_scripts import KNOWN_SCRIPTS, DiskFixture, open_disk_fixture, run_script
from queuequake.errors import Unavailable
from queuequake.platform.disk import check_disk_support, probe, seccomp
from queuequake.platform.linux import libc

NOBODY = (65534, 65534)


def run_on_event_loop(test):
    @functools.wraps(test)
    def run(**fixtures):
        uvloop.run(test(**fixtures))

    run.__signature__ = inspect.signature(test)
    return run


async def wait_for_delayed_flush(disk):
    """Poll until the disk is delaying a flush, for which it has no event."""
    async with asyncio.timeout(60):
        while not disk._delayed_flushes:
            await asyncio.sleep(0.001)


@pytest.mark.parametrize("name", KNOWN_SCRIPTS)
@run_on_event_loop
async def test_a_cut_leaves_what_was_durable(tmp_path, name):
    script, durable = KNOWN_SCRIPTS[name]
    async with open_disk_fixture(tmp_path) as fixture:
        await fixture.run(script)
        assert await fixture.cut_power() == durable


@pytest.mark.parametrize(
    ("script", "durable"), [("append a 45", "12345"), ("truncate a 10001; append a xyz", "1xyz")]
)
@run_on_event_loop
async def test_an_append_only_file_may_grow_or_be_truncated(tmp_path, script, durable):
    start = "0" * 10_000
    async with open_disk_fixture(tmp_path, append_only=("a",)) as fixture:
        await fixture.run(f"append a {start}123; fsync a; {script}; fsync a; append a 9")
        assert await fixture.cut_power() == {"a": start + durable}


@run_on_event_loop
async def test_a_kill_loses_nothing_and_a_later_cut_still_does(tmp_path):
    async with open_disk_fixture(tmp_path) as fixture:
        writer = fixture.start(lambda: run_script("append a 1; fsync a; append a 2"))
        await fixture.expect_line("done")
        await writer.kill()
        assert (fixture.directory / "a").read_text() == "12"
        await fixture.run("append b 3; fsync b")
        assert await fixture.cut_power() == {"a": "1", "b": "3"}


@run_on_event_loop
async def test_the_disk_is_usable_after_a_cut(tmp_path):
    async with open_disk_fixture(tmp_path, append_only=("a",)) as fixture:
        await fixture.run("mkdir d; append d/a 1; fsync d/a; append d/a 2; mv d e")
        await fixture.cut_power()
        await fixture.run("append d/a 3; fsync d/a; append d/b 4; fsync d; append d/a 5")
        assert await fixture.cut_power() == {"d": None, "d/a": "13", "d/b": ""}


@pytest.mark.parametrize("caller", ["harness", "server"])
@run_on_event_loop
async def test_a_sync_makes_everything_durable(tmp_path, caller):
    async with open_disk_fixture(tmp_path) as fixture:
        await fixture.run("mkdir d; append d/a 1; append b 2")
        if caller == "harness":
            await fixture.disk.sync()
        else:
            fixture.start(lambda: libc.syncfs(os.open(".", os.O_RDONLY)))
            await fixture.expect_line("done")
        await fixture.run("append d/a 3; rm b; append c 4")
        assert await fixture.cut_power() == {"d": None, "d/a": "1", "b": "2"}


@run_on_event_loop
async def test_threads_and_children_are_intercepted_and_killed(tmp_path):
    def serve():
        if not os.fork():
            os.setsid()
            run_script("append child 1; fsync child")
            print("flushed", flush=True)
            while True:
                run_script("append child 2")
        thread = threading.Thread(target=run_script, args=["append thread 1; fsync thread"])
        thread.start()
        thread.join()
        print("flushed", flush=True)
        signal.pause()

    async with open_disk_fixture(tmp_path) as fixture:
        fixture.start(serve)
        await fixture.expect_line("flushed")
        await fixture.expect_line("flushed")
        assert await fixture.cut_power() == {"child": "1", "thread": "1"}


@run_on_event_loop
async def test_a_cut_among_flushes_keeps_each_that_returned(tmp_path):
    def append_and_flush():
        for number in range(1_000_000):
            run_script("append log x; fdatasync log")
            print(number + 1, flush=True)

    async with open_disk_fixture(tmp_path, append_only=("log",)) as fixture:
        fixture.start(append_and_flush)
        for number in range(1, 201):
            await fixture.expect_line(str(number))
        durable_count = len((await fixture.cut_power())["log"])
        fixture.lines.feed_eof()
        returned_count = 200 + len((await fixture.lines.read()).split())
        assert durable_count - returned_count in (0, 1)


@run_on_event_loop
async def test_a_slow_flush_is_durable_only_once_it_ends(tmp_path):
    async with open_disk_fixture(tmp_path, append_only=("a",)) as fixture:
        await fixture.run("append a 1; fsync a")
        fixture.disk.set_flush_delay(3600)
        fixture.start(lambda: run_script("append a 2; mv a ba; fsync ba"))
        await wait_for_delayed_flush(fixture.disk)
        assert await fixture.cut_power() == {"a": "1"}

        fixture.start(lambda: run_script("append a 3; fsync a"))
        await wait_for_delayed_flush(fixture.disk)
        await fixture.run("append a 4")
        fixture.disk.set_flush_delay(0)
        await fixture.expect_line("done")
        assert await fixture.cut_power() == {"a": "13"}


@run_on_event_loop
async def test_a_slow_flush_ends_by_itself_and_outlasts_a_signal(tmp_path):
    def serve():
        signal.signal(signal.SIGUSR1, lambda *_: None)
        run_script("append a 1")
        assert libc.fsync(os.open("a", os.O_RDONLY)) == 0

    async with open_disk_fixture(tmp_path) as fixture:
        fixture.disk.set_flush_delay(0.2)
        writer = fixture.start(serve)
        await wait_for_delayed_flush(fixture.disk)
        writer.send_signal(signal.SIGUSR1)
        await fixture.expect_line("done")
        assert await fixture.cut_power() == {"a": "1"}


@run_on_event_loop
async def test_owners_and_modes_are_restored(tmp_path):
    user = NOBODY if os.geteuid() == 0 else None
    async with open_disk_fixture(tmp_path) as fixture:
        fixture.directory.chmod(0o777)
        await fixture.run("mkdir d; append d/a 1; fsync d/a", user=user)
        (fixture.directory / "d").chmod(0o750)
        (fixture.directory / "d/a").chmod(0o640)
        await fixture.run("rm d/a; rmdir d", user=user)
        assert await fixture.cut_power() == {"d": None, "d/a": "1"}
        statuses = [(fixture.directory / name).stat() for name in ("d", "d/a")]
        assert [status.st_mode & 0o777 for status in statuses] == [0o750, 0o640]
        assert {(status.st_uid, status.st_gid) for status in statuses} == {user or (os.getuid(), os.getgid())}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can start a server as another user")
def test_root_in_a_container_can_intercept_another_user(tmp_path):
    without_ptrace = ["setpriv", "--bounding-set=-sys_ptrace,-sys_admin", sys.executable, "-m", "pytest"]
    test = f"{__file__}::test_owners_and_modes_are_restored"
    subprocess.run([*without_ptrace, "-q", f"--basetemp={tmp_path}/inner", test], check=True)


@run_on_event_loop
async def test_other_flushes_reach_the_kernel(tmp_path):
    def serve():
        run_script(f"append {tmp_path}/outside 1; fsync {tmp_path}/outside")
        for fd, code in ((1, errno.EINVAL), (999, errno.EBADF)):
            with pytest.raises(OSError, match=os.strerror(code)):
                os.fsync(fd)

    async with open_disk_fixture(tmp_path) as fixture:
        fixture.start(serve)
        await fixture.expect_line("done")
        assert await fixture.cut_power() == {}
        assert (tmp_path / "outside").read_text() == "1"


@run_on_event_loop
async def test_replaced_snapshots_are_released(tmp_path):
    async with open_disk_fixture(tmp_path) as fixture:
        await fixture.run("append t 1; fsync t; mv t a; fsync .;" * 20)
        assert len(list(fixture.shadow_directory.iterdir())) == 1


@pytest.mark.parametrize("flag", [os.O_DSYNC, os.O_SYNC])
@run_on_event_loop
async def test_synchronous_writes_give_no_verdict(tmp_path, flag):
    fixture = DiskFixture(tmp_path)
    fixture.start(lambda: os.write(os.open("a", os.O_CREAT | os.O_WRONLY | flag), b"1"))
    await fixture.expect_line("done")
    with pytest.raises(Unavailable, match="O_DSYNC"):
        await fixture.cut_power()
    fixture.disk.close()


@run_on_event_loop
async def test_a_file_that_cannot_be_tracked_gives_no_verdict(tmp_path):
    fixture = DiskFixture(tmp_path)
    fixture.shadow_directory.rmdir()
    await fixture.run("append a 1; fsync a")
    with pytest.raises(Unavailable, match="could not be tracked"):
        await fixture.cut_power()
    fixture.disk.close()


def test_the_probe_passes():
    check_disk_support.cache_clear()
    check_disk_support()


def test_the_probe_detects_a_filter_without_fsync(monkeypatch):
    monkeypatch.setattr(seccomp, "RULES", [rule for rule in seccomp.RULES if rule.name != "fsync"])
    monkeypatch.setattr(probe, "_PROBE_TIMEOUT", 0.2)
    check_disk_support.cache_clear()
    with pytest.raises(Unavailable, match="not reported"):
        check_disk_support()


@run_on_event_loop
async def test_the_probe_reports_an_existing_seccomp_listener(tmp_path):
    def serve():
        check_disk_support.cache_clear()
        with pytest.raises(Unavailable, match=r"already listens.*Run on Linux"):
            check_disk_support()

    async with open_disk_fixture(tmp_path) as fixture:
        fixture.start(serve)
        await fixture.expect_line("done")
