"""The per-user cache of servers, tools and environments."""

import os
import re
import shutil
import stat
import sys
import zlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
lazy import hashlib
lazy import json
lazy import subprocess

lazy import filelock
lazy import platformdirs

from queuequake.errors import Unavailable

_MANIFEST = ".complete"
_EXIT_PACKAGE_NOT_FOUND = 4  # the exit status of platform/conda.py


class PackageNotFoundError(Unavailable):
    """conda-forge has nothing that matches. `versions` are those of the first package asked for."""

    def __init__(self, message: str, versions: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.versions = versions


def get_cache_root() -> Path:
    """Return the cache directory. It holds executables, so it is rejected if another user can write to it."""
    if override := os.environ.get("QUEUEQUAKE_CACHE"):
        root = Path(override).expanduser().resolve()
    elif os.geteuid() == 0:
        # PostgreSQL then runs as `nobody`, who cannot enter root's home.
        root = Path("/var/cache/queuequake")
    else:
        root = platformdirs.user_cache_path("queuequake")
    try:
        if not root.is_dir():
            _run_with_public_umask(lambda: root.mkdir(parents=True, exist_ok=True))
        status = root.stat()
    except OSError as error:
        raise _build_cache_error(root, error.strerror) from None
    if status.st_uid not in (0, os.geteuid()):
        raise _build_cache_error(root, "it belongs to another user")
    if status.st_mode & stat.S_IWOTH or (status.st_mode & stat.S_IWGRP and status.st_gid != os.getegid()):
        raise _build_cache_error(root, "other users can write to it")
    return root


def ensure_cached(name: str, build: Callable[[Path], object], *, required_files: Iterable[str] = ()) -> Path:
    """Return the entry `name`. If it is incomplete, call `build` with its empty directory first.

    An entry is built in place, since environments cannot be moved, and is complete once it has a manifest.
    It is rebuilt if one of `required_files` is missing or has changed size.
    """
    root = get_cache_root()
    entry = root / name
    required_files = list(required_files)
    if _is_complete(entry, required_files):
        return entry

    def rebuild() -> None:
        if entry.exists():
            (entry / _MANIFEST).unlink(missing_ok=True)
            shutil.rmtree(entry)
        entry.mkdir()
        try:
            build(entry)
            (entry / _MANIFEST).write_text(_build_manifest(entry, required_files))
        except BaseException:
            shutil.rmtree(entry, ignore_errors=True)
            raise

    try:
        with filelock.FileLock(root / f"{name}.lock"):
            if not _is_complete(entry, required_files):
                _run_with_public_umask(rebuild)
    except OSError as error:
        raise _build_cache_error(root, str(error)) from None
    return entry


def is_cached(name: str, required_files: Iterable[str] = ()) -> bool:
    return _is_complete(get_cache_root() / name, required_files)


def discard_entry(entry: Path) -> None:
    """Mark `entry` as incomplete, so that its next use rebuilds it."""
    if os.access(entry, os.W_OK):
        (entry / _MANIFEST).unlink(missing_ok=True)


def ensure_conda_prefix(*specs: str, required_files: Iterable[str] = ()) -> Path:
    """Return a prefix with `specs`, such as `redis-server 7.4.*`. May raise PackageNotFoundError."""
    slug = re.sub(r"[^a-z0-9.]+", "-", specs[0].lower()).strip("-.")[:40]
    name = f"{slug}-{zlib.crc32(repr((specs, os.uname().machine)).encode()):08x}"
    return ensure_cached(
        name, lambda prefix: _install_conda_packages(prefix, specs), required_files=required_files
    )


def discard_if_damaged(prefix: Path) -> bool:
    """Compare each file in a conda prefix with its package's checksum, which takes up to a second."""
    try:
        for package in (prefix / "conda-meta").glob("*.json"):
            for file in json.loads(package.read_bytes())["paths_data"]["paths"]:
                if file["path_type"] == "hardlink":
                    digest = hashlib.sha256((prefix / file["_path"]).read_bytes()).hexdigest()
                    if digest != (file.get("sha256_in_prefix") or file["sha256"]):
                        raise ValueError(file["_path"])
                elif file["path_type"] == "softlink":
                    (prefix / file["_path"]).readlink()
    except FileNotFoundError, PermissionError, ValueError:
        discard_entry(prefix)
        return True
    return False


def _install_conda_packages(prefix: Path, specs: Sequence[str]) -> None:
    description = ", ".join(specs)
    print(f"Fetching {description} from conda-forge into {prefix.parent}", file=sys.stderr, flush=True)
    # In a child, because py-rattler's threads can abort an interpreter as it exits, and we fork.
    child = subprocess.run(
        [sys.executable, "-P", "-m", "queuequake.platform.conda", str(os.getpid()), prefix, *specs],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
    )
    if child.returncode == _EXIT_PACKAGE_NOT_FOUND:
        raise PackageNotFoundError(
            f"conda-forge has no {description} for this machine", json.loads(child.stdout)
        )
    if child.returncode:
        reason = child.stdout.strip() or f"the download ended with status {child.returncode}"
        raise Unavailable(f"could not fetch {description} from conda-forge: {reason}")


def _build_manifest(entry: Path, required_files: Iterable[str]) -> str:
    return "".join(f"{(entry / file).stat().st_size} {file}\n" for file in required_files) + "end\n"


def _is_complete(entry: Path, required_files: Iterable[str]) -> bool:
    try:
        recorded = (entry / _MANIFEST).read_text().splitlines()
        sizes = {file: size for size, _, file in (line.partition(" ") for line in recorded[:-1])}
        # Another caller may have written the manifest, with different `required_files`.
        current_sizes = {file: str((entry / file).stat().st_size) for file in {*sizes, *required_files}}
    except OSError, ValueError:
        return False
    return recorded[-1:] == ["end"] and sizes.items() <= current_sizes.items()


def _run_with_public_umask(action: Callable[[], object]) -> None:
    mask = os.umask(0o022)
    try:
        action()
    finally:
        os.umask(mask)


def _build_cache_error(root: Path, reason: str | None) -> Unavailable:
    return Unavailable(
        f"cannot use the cache directory {root}: {reason}. Set QUEUEQUAKE_CACHE to a directory of your own"
    )
