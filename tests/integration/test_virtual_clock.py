"""The virtual clock, on real processes. A wait that is not skipped makes `run_supervised` time out."""

import asyncio
import ctypes
import errno
import os
import select
import signal
import socket
import struct
import subprocess
import threading
import time
from pathlib import Path
from shutil import which
from types import SimpleNamespace

import pytest
from queuequake.platform import linux
from queuequake.platform.linux import libc
from queuequake.platform.processes import Process
from queuequake.platform.sandbox.clock import probe
from queuequake.platform.sandbox.clock.client import VirtualClock
from queuequake.platform.sandbox.clock.handler import ClockHandler
from queuequake.platform.sandbox.tracees import SandboxRole
from sandbox_support import build_python_command, run_actor, run_supervised, start_actor

SLEEPERS = Path(__file__).parents[1] / "apps/sleepers"
HOUR = 3600
NOBODY = 65534
# Real time passes too, and a loaded machine may not run a process for a while.
TOLERANCE = 10


def run_on_clock(function, start_timestamp=None):
    """Return `await function(trial)`, which runs on a virtual clock."""

    async def run(sandbox):
        reports, failures = asyncio.Queue(), asyncio.Queue()
        clock = VirtualClock(sandbox, reports.put_nowait, failures.put_nowait)
        return await function(
            SimpleNamespace(sandbox=sandbox, clock=clock, reports=reports, failures=failures)
        )

    return run_supervised([ClockHandler(start_timestamp)], run)


def run_command(target):
    return run_on_clock(lambda trial: run_actor(trial.sandbox, "worker", target))


def measure_duration(function):
    """Return the virtual seconds that `function` takes in an actor, after the clock has jumped once."""

    def measure():
        time.sleep(HOUR)
        start = time.monotonic()
        function()
        print(time.monotonic() - start)

    return float(run_command(measure))


def pack_time(*seconds):
    return ctypes.create_string_buffer(b"".join(struct.pack("qq", int(value), 0) for value in seconds))


def wait_in_select():
    read_fd, _ = os.pipe()
    assert select.select([read_fd], [], [read_fd], HOUR) == ([], [], [])


def wait_in_legacy_select():
    timeout = pack_time(HOUR)
    assert libc.syscall(23, 0, None, None, None, timeout) == 0
    assert not any(timeout.raw)


def wait_in_poll():
    assert libc.poll(None, 0, HOUR * 1000) == 0


def wait_in_ppoll():
    assert libc.ppoll(None, 0, pack_time(HOUR), None) == 0


def wait_in_epoll():
    assert select.epoll().poll(HOUR) == []


def wait_in_nanosleep():
    assert libc.nanosleep(pack_time(HOUR), None) == 0


def wait_in_absolute_sleep():
    time.sleep(HOUR)


def wait_in_absolute_futex():
    assert not threading.Event().wait(HOUR)


def wait_in_relative_futex():
    assert libc.syscall(202, bytes(4), 0, 0, pack_time(HOUR)) == -1
    assert ctypes.get_errno() == errno.ETIMEDOUT


def wait_for_wall_clock():
    semaphore = ctypes.create_string_buffer(32)
    libc.sem_init(semaphore, 0, 0)
    assert libc.sem_timedwait(semaphore, pack_time(time.time() + HOUR + 1)) == -1
    assert ctypes.get_errno() == errno.ETIMEDOUT


def wait_in_sigtimedwait():
    assert signal.sigtimedwait([signal.SIGUSR1], HOUR) is None


def wait_for_alarm():
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
    assert signal.alarm(2 * HOUR) == 0
    time.sleep(HOUR / 2)
    assert 0 <= 1.5 * HOUR - signal.alarm(HOUR // 2) < TOLERANCE
    signal.sigwait([signal.SIGALRM])


def wait_for_interval_timer():
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
    signal.setitimer(signal.ITIMER_REAL, HOUR / 2, HOUR / 4)
    for _ in range(3):
        signal.sigwait([signal.SIGALRM])
    assert signal.getitimer(signal.ITIMER_REAL) == pytest.approx((HOUR / 4, HOUR / 4), abs=TOLERANCE)


def wait_for_socket_timeout():
    receiver, _sender = socket.socketpair()
    receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("qq", HOUR, 0))
    with pytest.raises(BlockingIOError):
        receiver.recv(1)


def wait_for_inherited_socket_timeout():
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("qq", HOUR, 0))
    with socket.create_connection(listener.getsockname()), pytest.raises(BlockingIOError):
        listener.accept()[0].recv(1)


WAITS = [function for name, function in dict(globals()).items() if name.startswith("wait_")]


@pytest.mark.parametrize("wait", WAITS)
def test_a_wait_ends_at_its_virtual_deadline(wait):
    assert HOUR <= measure_duration(wait) < HOUR + TOLERANCE


def sleep_again_for_the_remainder():
    remaining = pack_time(HOUR)
    while libc.nanosleep(remaining, remaining):
        pass


@pytest.mark.parametrize("signal_numbers", [[signal.SIGURG], [signal.SIGSTOP, signal.SIGCONT]])
@pytest.mark.parametrize(
    "wait", [wait_in_select, wait_in_poll, wait_in_ppoll, wait_in_nanosleep, wait_in_absolute_futex]
)
def test_a_restarted_wait_keeps_its_deadline(wait, signal_numbers):
    def wait_with_signals():
        if not os.fork():
            for signal_number in signal_numbers * 3:
                time.sleep(1 if signal_number == signal.SIGCONT else HOUR / 4)
                os.kill(os.getppid(), signal_number)
            os._exit(0)
        wait()

    # Like the kernel, `select` and `ppoll` do not count the three seconds in which the process is stopped.
    assert HOUR <= measure_duration(wait_with_signals) < HOUR + 3 + TOLERANCE


def test_an_interrupted_sleep_reports_its_virtual_remainder():
    def sleep_with_signals():
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.alarm(HOUR // 2)
        sleep_again_for_the_remainder()

    assert HOUR <= measure_duration(sleep_with_signals) < HOUR + TOLERANCE


def test_a_wakeup_inside_the_kernel_does_not_restart_a_timeout():
    def wait_while_another_thread_takes_the_events():
        read_fd, write_fd = os.pipe()
        # On one processor and at the lowest priority, the waiter runs only when the pipe is empty again.
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

        def wait():
            os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
            deadline = time.monotonic() + HOUR
            while (remaining := deadline - time.monotonic()) > 0:
                select.select([read_fd], [], [], remaining)

        (waiter := threading.Thread(target=wait)).start()
        for _ in range(3):
            time.sleep(HOUR / 4)
            os.write(write_fd, b".")
            os.read(read_fd, 1)
        waiter.join()

    assert HOUR <= measure_duration(wait_while_another_thread_takes_the_events) < HOUR + TOLERANCE


def build_go_sleeper(directory):
    command = ["go", "build", "-o", directory / "sleeper", SLEEPERS / "sleeper.go"]
    subprocess.run(command, env=os.environ | {"CGO_ENABLED": "0"}, check=True)
    return [str(directory / "sleeper")]


@pytest.mark.parametrize("file_name", ["sleeper.go", "sleeper.mjs", "Sleeper.java", "sleeper.rb"])
def test_a_language_runtime_follows_the_clock(file_name, tmp_path):
    program = {"mjs": "node", "java": "java", "rb": "ruby"}.get(file_name.partition(".")[2])
    command = [which(program), str(SLEEPERS / file_name)] if program else build_go_sleeper(tmp_path)

    async def run(trial):
        return await run_actor(trial.sandbox, "worker", command), trial.clock.get_skipped_seconds()

    output, skipped_seconds = run_on_clock(run)
    durations = [float(word) for word in output.split()]
    assert len(durations) == 6
    assert all(59.99 <= duration < 60 + TOLERANCE for duration in durations), durations
    assert skipped_seconds > 90


def test_every_way_to_read_the_time_gives_the_start_date_and_the_jumps():
    start_timestamp = 2 * 10**9

    def print_times():
        time.sleep(HOUR)
        value = ctypes.c_long * 2
        for read in (
            lambda result: libc.gettimeofday(result, None),
            lambda result: libc.time(result),
            lambda result: libc.clock_gettime(5, result),  # CLOCK_REALTIME_COARSE
            lambda result: libc.syscall(228, time.CLOCK_REALTIME, result, 0),
            lambda result: libc.syscall(96, result, None),
            lambda result: libc.syscall(201, result),
        ):
            read(result := value())
            print(result[0], flush=True)
        assert time.process_time() < 60
        os.execv("/bin/date", ["date", "+%s"])

    timestamps = run_on_clock(lambda trial: run_actor(trial.sandbox, "worker", print_times), start_timestamp)
    elapsed_times = [int(timestamp) - start_timestamp for timestamp in timestamps.split()]
    assert elapsed_times == pytest.approx([HOUR] * 7, abs=TOLERANCE)


def test_skew_steps_only_the_wall_clock_of_one_actor_and_outlasts_its_process():
    source = "import sys, time\nfor _ in sys.stdin: print(time.time() - time.monotonic())"

    async def run(trial):
        base = time.time() - time.monotonic()

        def start_reader(actor):
            lines = asyncio.Queue()
            process = start_actor(
                trial.sandbox, actor, build_python_command(source), lines.put_nowait, stdin=True
            )

            async def read_skew():
                process.write_line(b"\n")
                line = b""
                while not line.endswith(b"\n"):
                    line += await lines.get()
                return float(line) - base

            return read_skew

        read_first, read_second = start_reader("worker-1"), start_reader("worker-2")
        skews = [await read_first()]
        await trial.clock.set_skew("worker-1", -900)
        skews += [await read_first(), await read_second(), await start_reader("worker-1")()]
        await trial.clock.set_skew("worker-1", 0)
        return [*skews, await read_first()]

    assert run_on_clock(run) == pytest.approx([0, -900, 0, -900, 0], abs=TOLERANCE)


def test_skew_moves_a_deadline_on_the_wall_clock():
    async def run(trial):
        start = time.monotonic()
        worker = asyncio.create_task(run_actor(trial.sandbox, "worker", wait_for_wall_clock))
        await asyncio.sleep(60)
        await trial.clock.set_skew("worker", HOUR / 2)
        await worker
        return time.monotonic() - start

    assert run_on_clock(run) == pytest.approx(HOUR / 2, abs=TOLERANCE)


def test_the_timer_of_a_frozen_process_fires_when_it_is_thawed():
    async def run(trial):
        start = time.monotonic()
        process = start_actor(trial.sandbox, "worker", ["/bin/sleep", "600"], print)
        await asyncio.sleep(60)
        process.freeze()
        await asyncio.sleep(HOUR - 60)
        assert process.is_alive
        process.thaw()
        await process.wait()
        return time.monotonic() - start

    assert run_on_clock(run) == pytest.approx(HOUR, abs=TOLERANCE)


def test_no_request_times_out_while_tcp_delays_it():
    def send_requests():
        listener = socket.create_server(("127.0.0.1", 0))
        client = socket.create_connection(listener.getsockname(), timeout=HOUR)

        def serve(connection):
            while connection.recv(2, socket.MSG_WAITALL):
                connection.send(b".")

        threading.Thread(target=serve, args=(listener.accept()[0],), daemon=True).start()
        for _ in range(10):
            # Nagle's algorithm holds the second byte until the server's delayed ACK.
            client.send(b"a")
            client.send(b"b")
            assert client.recv(1) == b"."

    assert measure_duration(send_requests) < TOLERANCE


def test_the_clock_does_not_jump_while_a_process_computes():
    def compute():
        threading.Thread(target=time.sleep, args=(HOUR,), daemon=True).start()
        for _ in range(20):
            subprocess.run(["/bin/sh", "-c", "echo | cat | cat >/dev/null"], check=True)
            sum(range(100_000))

    assert measure_duration(compute) < 60


def test_pollers_with_one_deadline_run_at_the_same_time():
    def count_double_claims():
        claims, start = [], time.monotonic()

        def poll_for_jobs():
            for index in range(20):
                time.sleep(start + 60 * (index + 1) - time.monotonic())
                if index not in claims:
                    # Never asleep, so that waking the next poller only when all are idle would hide the race.
                    deadline = time.monotonic() + 0.01
                    while time.monotonic() < deadline:
                        os.sched_yield()
                    claims.append(index)

        (other := threading.Thread(target=poll_for_jobs)).start()
        poll_for_jobs()
        other.join()
        print(len(claims) - 20)

    assert int(run_command(count_double_claims)) > 0


def test_slack_delays_the_timers_of_one_actor_but_never_past_those_of_the_trial():
    def print_tick_times():
        while True:
            select.select([], [], [], 10)
            os.write(1, b"%f\n" % time.monotonic())

    async def run(trial):
        output, start = bytearray(), time.monotonic()
        trial.clock.set_timer_slack("server", 990)
        start_actor(trial.sandbox, "server", print_tick_times, output.extend)
        await asyncio.sleep(2500)
        await asyncio.sleep(1)
        return [float(line) - start for line in output.split()]

    assert run_on_clock(run) == pytest.approx([1000, 2000, 2500], abs=TOLERANCE)


def loop_forever():
    while True:
        pass


def poll_rapidly():
    while True:
        time.sleep(0.0005)


def arm_timerfd():
    os.timerfd_settime(os.timerfd_create(time.CLOCK_MONOTONIC), initial=HOUR)
    time.sleep(2 * HOUR)


def arm_posix_timer():
    timer = ctypes.c_void_p()
    linux.check_errno(libc.timer_create(time.CLOCK_MONOTONIC, None, ctypes.byref(timer)))
    linux.check_errno(libc.timer_settime(timer, 0, pack_time(0, HOUR), None))
    time.sleep(2 * HOUR)


@pytest.mark.parametrize(
    ("target", "expected_text"),
    [
        (loop_forever, "keeps running"),
        (poll_rapidly, ""),
        (arm_timerfd, "timerfd"),
        (arm_posix_timer, "POSIX"),
    ],
)
def test_a_report_names_what_keeps_the_clock_from_jumping(target, expected_text):
    async def run(trial):
        start_actor(trial.sandbox, "worker-1", target, print)
        return await asyncio.wait_for(trial.reports.get(), HOUR / 2)

    report = run_on_clock(run)
    assert report.speedup < 20
    assert report.bottleneck.startswith("worker-1 (")
    assert expected_text in report.bottleneck


def test_an_absolute_timerfd_expires_on_time_and_then_allows_jumps_again():
    def read_timerfd():
        fd = os.timerfd_create(time.CLOCK_REALTIME)
        os.timerfd_settime(fd, flags=os.TFD_TIMER_ABSTIME, initial=time.time() + 0.1)
        assert select.select([fd], [], [], HOUR)[0] == [fd]
        os.timerfd_settime(fd, initial=60, interval=60)
        os.close(fd)
        time.sleep(HOUR)

    assert HOUR + 0.1 <= measure_duration(read_timerfd) < HOUR + TOLERANCE


def test_suspended_jumps_skip_no_time_and_delay_no_earlier_timer():
    async def run(trial):
        sleeper = asyncio.create_task(run_actor(trial.sandbox, "worker", ["/bin/sh", "-c", "sleep 3600.2"]))
        await asyncio.sleep(HOUR)
        with trial.clock.suspend_jumps():
            await trial.sandbox.flush()
            skipped_seconds = trial.clock.get_skipped_seconds()
            await sleeper
            return trial.clock.get_skipped_seconds() - skipped_seconds

    assert run_on_clock(run) == 0


def test_only_a_server_finds_cpuinfo_empty():
    async def run(trial):
        command = ["/bin/sed", "-n", "1p", "/proc/cpuinfo"]
        return [
            await run_actor(trial.sandbox, "a", command, role=role)
            for role in (SandboxRole.SERVER, SandboxRole.ACTOR)
        ]

    assert list(map(bool, run_on_clock(run))) == [False, True]


def run_in_child(function):
    """Return the output of `function`, in a forked process that is not traced."""

    async def run(_):
        output = bytearray()
        await Process(function, env={}, output=output.extend).wait()
        return output.decode().strip()

    return run_supervised([], run)


def drop_root():
    if not os.getuid():
        os.setgid(NOBODY)
        os.setuid(NOBODY)
        linux.set_dumpable()


def test_the_probe_passes_for_an_ordinary_user():
    def print_reason():
        drop_root()
        print(probe.get_unavailable_reason.__wrapped__())

    assert run_in_child(print_reason) == "None"


def test_the_probe_says_that_arm64_has_no_clock(monkeypatch):
    monkeypatch.setattr(os, "uname", lambda: SimpleNamespace(machine="aarch64"))
    assert probe.get_unavailable_reason.__wrapped__().endswith("only x86_64, and this machine is aarch64")


def drop_ptrace_capability():
    """As in a container. An ordinary user does not have it anyway."""
    header, data = struct.pack("Ii", 0x20080522, 0), (ctypes.c_uint32 * 6)()
    linux.check_errno(libc.capget(header, data))
    data[0] &= ~(1 << 19)
    data[1] &= ~(1 << 19)
    linux.check_errno(libc.capset(header, data))


def test_root_in_a_container_follows_the_server_of_another_user():
    async def run(trial):
        user = None if os.getuid() else (NOBODY, NOBODY)
        await run_actor(trial.sandbox, "redis", ["/bin/sh", "-c", "sleep 3600; true"], user=user)
        return trial.clock.get_skipped_seconds() > HOUR - TOLERANCE, trial.failures.qsize()

    def print_result():
        drop_ptrace_capability()
        print(run_on_clock(run))

    assert run_in_child(print_result) == "(True, 0)"


def test_a_process_that_cannot_be_patched_is_a_failure():
    def fork_while_not_dumpable():
        libc.prctl(4, 0, 0, 0, 0)  # PR_SET_DUMPABLE
        os.fork()
        time.sleep(HOUR)

    async def run(trial):
        start_actor(trial.sandbox, "worker", fork_while_not_dumpable, print)
        return (await trial.failures.get()).reason

    def print_result():
        drop_root()
        print(run_on_clock(run))

    assert run_in_child(print_result).endswith("cannot be given the virtual time: Permission denied")
