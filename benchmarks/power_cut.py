"""The memory that a simulated power cut needs, as a multiple of the data directory's size.

python benchmarks/power_cut.py [MEGABYTES ...]
"""

import asyncio
import os
import resource
import signal
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import uvloop
from queuequake.platform.disk import SimulatedDisk
from queuequake.platform.disk.writeback import WritebackIntervals

MAX_RATIO = 1.5
# A fresh PostgreSQL has about 30 MB, and a typical trial stays below 50.
DEFAULT_MEGABYTES = (50, 500)
MEGABYTE = 1 << 20
# The rewritten content is copied at once, and its copy is still uncommitted at the cut.
INTERVALS = WritebackIntervals(commit=0.05, dirty_writeback=0.05, dirty_expire=3600)


def write_file(megabytes: int, fill: bytes) -> None:
    with Path("data").open("wb") as file:
        for _ in range(megabytes):
            file.write(fill * MEGABYTE)


def get_peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


async def cut_power(root: Path, megabytes: int) -> tuple[float, float]:
    """The worst case: one file, flushed and then rewritten. Returns added megabytes and CPU seconds."""

    def run_writer() -> None:
        write_file(megabytes, b"a")
        os.fsync(os.open("data", os.O_RDONLY))
        write_file(megabytes, b"b")
        print("done", flush=True)
        signal.pause()

    (directory := root / "data").mkdir()
    baseline, started, output = get_peak_megabytes(), time.process_time(), asyncio.StreamReader()
    disk = SimulatedDisk(directory, root / "shadow", intervals=INTERVALS)
    try:
        disk.spawn(run_writer, env={}, output=output.feed_data, cwd=directory)
        line = await output.readline()
        await asyncio.sleep(0.2)
        await disk.cut_power()
    finally:
        disk.close()
    measured = get_peak_megabytes() - baseline, time.process_time() - started
    with (directory / "data").open("rb") as file:
        restored = sum(chunk.count(b"a") for chunk in iter(lambda: file.read(MEGABYTE), b""))
    if (line, restored) != (b"done\n", megabytes * MEGABYTE):
        raise RuntimeError(f"the writer printed {line!r}, and the cut restored {restored} bytes")
    return measured


def measure_cut(megabytes: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as root:
        return uvloop.run(cut_power(Path(root), megabytes))


def main() -> int:
    ratios = []
    for megabytes in map(int, sys.argv[1:] or DEFAULT_MEGABYTES):
        # Use a new process for each size, because peak RSS never decreases.
        with ProcessPoolExecutor(1) as pool:
            added, cpu_seconds = pool.submit(measure_cut, megabytes).result()
        ratios.append(added / megabytes)
        print(
            f"{megabytes} MB of data: {added:.1f} MB of memory ({ratios[-1]:.3f}x), {cpu_seconds:.2f} CPU s"
        )
    return int(max(ratios) > MAX_RATIO)


if __name__ == "__main__":
    sys.exit(main())
