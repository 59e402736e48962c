"""A data directory fresh from `initdb`, cached as one file, which is far quicker to unpack."""

import os
import zlib
from collections.abc import Iterator
from pathlib import Path
lazy import mmap
lazy import shutil
lazy import subprocess

import msgspec

from queuequake.errors import Unavailable
from queuequake.platform.runtimes.process import get_server_user
from queuequake.platform.runtimes.server_runtime import LOOPBACK, DataFile
from queuequake.stores.binaries import ServerBinaries, check_directory_accessible
from queuequake.stores.postgres.roles import ADMIN_ROLE, DATABASE, build_scram_verifier
lazy from queuequake.platform import cache

_FORMAT_VERSION = 3
_HBA = f"host all all {LOOPBACK}/32 password\nhost replication all {LOOPBACK}/32 password\n"
# initdb scales these down with the size of a WAL segment; the values are the usual defaults.
_SETTINGS = "max_wal_size = 1GB\nmin_wal_size = 80MB\n"
# A standby starts from this template too, and requires limits at least as high as those of its last run.
_MINIMUM_LIMITS = (
    "max_connections=5",
    "max_worker_processes=0",
    "max_wal_senders=0",
    "max_locks_per_transaction=10",
)


class DataDirectoryTemplate:
    def __init__(self, binaries: ServerBinaries) -> None:
        program = binaries.directory / binaries.program
        # The uid, because it holds a password that only its owner may read.
        identity = (_FORMAT_VERSION, str(program), program.stat().st_size, os.geteuid())
        self._entry = cache.ensure_cached(
            f"postgres-template-{zlib.crc32(repr(identity).encode()):08x}",
            lambda entry: _build_template(binaries, entry),
            required_files=["files", "password", "checksum"],
        )
        self.password = (self._entry / "password").read_text(errors="replace")

    def read_files(self) -> list[DataFile]:
        with (self._entry / "files").open("rb") as packed:
            flags = mmap.MAP_SHARED | mmap.MAP_POPULATE  # avoids a page fault for each page
            mapped = mmap.mmap(packed.fileno(), 0, flags, mmap.PROT_READ, trackfd=False)
        # A corrupt page could look like a lost job, so the checksum is verified on every read.
        if _compute_checksum(mapped, self.password) != (self._entry / "checksum").read_bytes():
            cache.discard_entry(self._entry)
            raise Unavailable(f"the cached data directory in {self._entry} is damaged. Run again to renew it")
        return list(msgspec.msgpack.decode(mapped, type=list[tuple[str, memoryview | None]]))


def _compute_checksum(packed: bytes | mmap.mmap, password: str) -> bytes:
    return b"%08x" % zlib.crc32(packed, zlib.crc32(password.encode()))


def _build_template(binaries: ServerBinaries, entry: Path) -> None:
    check_directory_accessible(entry, "QUEUEQUAKE_CACHE")
    # A name of its own: the initdb of a run that was killed may still be writing.
    data_directory = entry / f"data-{os.getpid()}"
    data_directory.mkdir(mode=0o700)
    if user := get_server_user():
        os.chown(data_directory, *user)
    password = os.urandom(12).hex()
    # Small segments make a small directory.
    options = ["--no-sync", "--wal-segsize=1", "--locale=C", "--encoding=UTF8", "--auth=reject"]
    _run_program(binaries, data_directory, "initdb", *options, f"--username={ADMIN_ROLE}")
    statements = [
        f"ALTER ROLE {ADMIN_ROLE} PASSWORD '{build_scram_verifier(password)}'",
        # A third of the files, for a database that only restores of dumps use.
        "ALTER DATABASE template0 IS_TEMPLATE false",
        "DROP DATABASE template0",
    ]
    settings = [
        f"--{setting}" for setting in (*_MINIMUM_LIMITS, "exit_on_error=on", "fsync=off", "wal_recycle=off")
    ]
    _run_program(
        binaries,
        data_directory,
        "postgres",
        "--single",
        *settings,
        DATABASE,
        stdin="\n".join([*statements, ""]),
    )
    _remove_unused_files(binaries, data_directory)
    (data_directory / "pg_hba.conf").write_text(_HBA)
    with (data_directory / "postgresql.conf").open("a") as conf:
        conf.write(_SETTINGS)
    packed = msgspec.msgpack.encode(list(_read_data_files(data_directory)))
    shutil.rmtree(data_directory)
    for name, content in {
        "files": packed,
        "password": password.encode(),
        "checksum": _compute_checksum(packed, password),
    }.items():
        (entry / name).touch(mode=0o600)
        (entry / name).write_bytes(content)


def _remove_unused_files(binaries: ServerBinaries, data_directory: Path) -> None:
    """Remove the files that the server does not need or recreates, since every trial writes each file."""
    # Maps of the catalogs' free space and visibility, which are only hints.
    for hint in (*data_directory.rglob("*_fsm"), *data_directory.rglob("*_vm")):
        hint.unlink()
    # The checkpoint of the shutdown is the last record, and may run on into the next segment.
    first_segment = int(
        _run_program(binaries, data_directory, "pg_controldata").partition("REDO WAL file:")[2].split()[0], 16
    )
    for segment in (data_directory / "pg_wal").glob("0*"):
        if int(segment.name, 16) not in (first_segment, first_segment + 1):
            segment.unlink()


def _read_data_files(data_directory: Path) -> Iterator[DataFile]:
    for path in sorted(data_directory.rglob("*")):
        yield str(path.relative_to(data_directory)), None if path.is_dir() else path.read_bytes()


def _run_program(
    binaries: ServerBinaries, data_directory: Path, program: str, *arguments: str, stdin: str = ""
) -> str:
    uid, gid = get_server_user() or (None, None)
    try:
        return subprocess.run(
            [binaries.directory / program, *arguments],
            input=stdin,
            env={"PATH": os.defpath, "PGDATA": str(data_directory), "TZ": "UTC"},
            cwd=data_directory,
            user=uid,
            group=gid,
            extra_groups=[] if uid else None,
            capture_output=True,
            text=True,
            errors="replace",
            check=True,
        ).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        if binaries.discard_if_damaged():
            raise Unavailable(f"the cached {program} is damaged. Run again to download it again") from None
        detail = error.stderr.strip() if isinstance(error, subprocess.CalledProcessError) else error
        raise Unavailable(f"{program} could not make a data directory: {detail}") from None
