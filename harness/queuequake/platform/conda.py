"""The child process that installs conda-forge packages: `python -m ... PARENT PREFIX SPEC ...`.

It prints why it failed on stdout, and draws its progress on stderr.
"""

import asyncio
import json
import os
import shutil
import signal
import sys
from pathlib import Path

import rattler
from rattler.exceptions import SolverError

from queuequake.platform import linux

CHANNELS = ["conda-forge"]
EXIT_PACKAGE_NOT_FOUND = 4


async def install_packages(prefix: Path, specs: list[str]) -> int:
    # Downloads are not shared between prefixes, so a damaged file is never linked into a fresh one.
    downloads = prefix / ".downloads"
    gateway = rattler.Gateway(cache_dir=downloads / "index")
    try:
        records = await rattler.solve(
            CHANNELS, specs, gateway=gateway, virtual_packages=rattler.VirtualPackage.detect()
        )
    except SolverError:
        print(json.dumps(await list_versions(gateway, specs[0].split()[0])))
        return EXIT_PACKAGE_NOT_FOUND
    await rattler.install(records, prefix, cache_dir=downloads / "packages")
    shutil.rmtree(downloads)
    return 0


async def list_versions(gateway: rattler.Gateway, package: str) -> list[str]:
    results = await gateway.query(CHANNELS, [rattler.Subdir.current(), "noarch"], [package], recursive=False)
    return list(dict.fromkeys(map(str, sorted(record.version for records in results for record in records))))


def main() -> None:
    parent_pid, prefix, *specs = sys.argv[1:]
    # Once the parent is gone so is its lock, and another run may be building in the same directory.
    linux.set_parent_death_signal(signal.SIGKILL)
    exit_code = 1
    try:
        if os.getppid() == int(parent_pid):
            exit_code = asyncio.run(install_packages(Path(prefix), specs))
    except Exception as error:
        print(" ".join(str(error).split()))
    finally:
        sys.stdout.flush()
        os._exit(exit_code)


if __name__ == "__main__":
    main()
