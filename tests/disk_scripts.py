"""Scripts of file operations, and a process that runs them on a disk which then loses power."""

import asyncio
import os
import re
import signal
import tempfile
import time
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from queuequake.platform.disk import SimulatedDisk
from queuequake.platform.disk.writeback import WritebackIntervals

# Event loop seconds for each second of a script, so that the runtime of a test is negligible.
_TIME_SCALE = 10_000
SCALED_INTERVALS = WritebackIntervals(
    **{name: seconds * _TIME_SCALE for name, seconds in vars(WritebackIntervals()).items()}
)


class SteppedLoop(asyncio.SelectorEventLoop):
    """An event loop whose clock a test advances."""

    offset = 0.0
    timer_count = 0

    def time(self):
        return time.monotonic() + self.offset

    def call_later(self, *arguments, **keywords):
        self.timer_count += 1
        return super().call_later(*arguments, **keywords)

    async def advance(self, seconds):
        for _ in range(round(seconds * 10)):
            # One iteration polls the descriptors, and the next runs the timers that are due.
            await asyncio.sleep(0)
            await asyncio.sleep(0)
            self.offset += _TIME_SCALE / 10
        await asyncio.sleep(0)


def flush_path(path, call=os.fsync):
    fd = os.open(path, os.O_RDONLY)
    call(fd)
    os.close(fd)


def write_file(path, text, mode):
    with Path(path).open(mode) as file:
        file.write(text)


OPERATIONS = {
    "append": lambda path, text: write_file(path, text, "a"),
    "overwrite": lambda path, text: write_file(path, text, "r+"),
    "truncate": lambda path, size: os.truncate(path, int(size)),
    "fsync": flush_path,
    "fdatasync": lambda path: flush_path(path, os.fdatasync),
    "mv": os.rename,
    "rm": os.unlink,
    "ln": os.link,
    "mkdir": os.mkdir,
    "rmdir": os.rmdir,
}


def run_script(script):
    for step in filter(str.strip, script.split(";")):
        name, *arguments = step.split()
        OPERATIONS[name](*arguments)


def read_tree(directory):
    """Each file's text by its path, and None for each directory."""
    return {
        str(path.relative_to(directory)): None if path.is_dir() else path.read_text()
        for path in directory.rglob("*")
    }


class DiskFixture:
    def __init__(self, root, **keywords):
        self.directory = root / "data"
        self.directory.mkdir()
        self.shadow_directory = root / "shadow"
        self.disk = SimulatedDisk(self.directory, self.shadow_directory, **keywords)
        self.lines = asyncio.StreamReader()

    def start(self, function, **keywords):
        """Run a function on the disk, in a process that then prints `done` and waits to be killed."""

        def main():
            function()
            print("done", flush=True)
            signal.pause()

        return self.disk.spawn(main, env={}, output=self.lines.feed_data, cwd=self.directory, **keywords)

    async def expect_line(self, line):
        async with asyncio.timeout(60):
            assert (await self.lines.readline()).decode().strip() == line

    async def run(self, script, **keywords):
        """A step `wait SECONDS` needs a `SteppedLoop`, and a disk with `SCALED_INTERVALS`."""
        for index, part in enumerate(re.split(r"\bwait ([\d.]+)", script)):
            if index % 2:
                await asyncio.get_running_loop().advance(float(part))
            elif part.strip("; "):
                self.start(partial(run_script, part), **keywords)
                await self.expect_line("done")

    async def cut_power(self):
        await self.disk.cut_power()
        return read_tree(self.directory)


@asynccontextmanager
async def open_disk_fixture(root, **keywords):
    fixture = DiskFixture(root, **keywords)
    try:
        yield fixture
    finally:
        fixture.disk.set_flush_delay(0)
        try:
            await fixture.disk.cut_power()
        finally:
            fixture.disk.close()


def simulate_power_cut(script, **keywords):
    """What a power cut leaves after `script`."""

    async def run_and_cut(root):
        async with open_disk_fixture(root, intervals=SCALED_INTERVALS, **keywords) as fixture:
            await fixture.run(script)
            return await fixture.cut_power()

    with tempfile.TemporaryDirectory() as root:
        return asyncio.run(run_and_cut(Path(root)), loop_factory=SteppedLoop)


# What each script must leave after a power cut.
KNOWN_SCRIPTS = {
    "never flushed": ("append a 1", {}),
    "flushed": ("append a 1; fsync a", {"a": "1"}),
    "data only": ("append a 1; fdatasync a", {"a": "1"}),
    "a tail after the flush": ("append a 1; fsync a; append a 2", {"a": "1"}),
    "overwritten and flushed": ("append a 123; fsync a; overwrite a x; fdatasync a", {"a": "x23"}),
    "overwritten": ("append a 123; fsync a; overwrite a x", {"a": "123"}),
    "truncated": ("append a 123; fsync a; truncate a 1", {"a": "123"}),
    "truncated and flushed": ("append a 123; fsync a; truncate a 1; fsync a", {"a": "1"}),
    "a name without its bytes": ("append a 1; fsync .", {"a": ""}),
    "deleted": ("append a 1; fsync a; rm a", {"a": "1"}),
    "deleted durably": ("append a 1; fsync a; rm a; fsync .", {}),
    "renamed": ("append a 1; fsync a; mv a b", {"a": "1"}),
    "renamed, then flushed": ("append a 1; fsync a; mv a b; append b 2; fsync b", {"b": "12"}),
    "replaced": ("append a 1; fsync a; append t 2; fsync t; mv t a", {"a": "1", "t": "2"}),
    "replaced durably": ("append a 1; fsync a; append t 2; fsync t; mv t a; fsync .", {"a": "2"}),
    "a new file in a deleted one's inode": ("append a 1; fsync a; rm a; append a 2", {"a": "1"}),
    "a new name on a deleted inode": ("append a 1; fsync a; rm a; append b 2; fsync .", {"b": ""}),
    "in a new directory": (
        "mkdir d; mkdir d/e; append d/e/a 1; fsync d/e/a",
        {"d": None, "d/e": None, "d/e/a": "1"},
    ),
    "moved, source flushed": ("mkdir d; append a 1; fsync a; mv a d/a; fsync .", {"d": None, "d/a": "1"}),
    "moved, target flushed": ("mkdir d; append a 1; fsync a; mv a d/a; fsync d", {"d": None, "d/a": "1"}),
    "moved aside": ("append a 1; fsync a; mv a b; append a 2; fsync a", {"a": "2", "b": "1"}),
    "directory renamed": ("mkdir d; append d/a 1; fsync d/a; mv d e", {"d": None, "d/a": "1"}),
    "directory deleted": ("mkdir d; append d/a 1; fsync d/a; rm d/a; rmdir d", {"d": None, "d/a": "1"}),
    "moved out of a deleted directory": (
        "mkdir d; mkdir e; append d/a 1; fsync d/a; mv d/a e/a; rmdir d; fsync .",
        {"e": None, "e/a": "1"},
    ),
    "renamed by link and unlink": ("append a 1; fsync a; ln a b; rm a; fsync b; fsync .", {"b": "1"}),
}
