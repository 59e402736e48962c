import multiprocessing
import os
import shutil
import signal
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest
from queuequake.errors import BadInput, Unavailable
from queuequake.platform.cache import discard_if_damaged, ensure_cached, get_cache_root
from store_fixtures import create_store, open_store, query_scalar, run_in_trial_process, run_redis_command

FORK = multiprocessing.get_context("fork")


@pytest.fixture
def server_directories():
    """The directorys of the programs in the usual cache."""
    stores = {name: create_store(name) for name in ("redis", "postgres")}
    for store in stores.values():
        store.install_dependencies()
    return {name: store.binaries.directory for name, store in stores.items()}


@pytest.fixture
def cache(server_directories, monkeypatch):
    # Not under tmp_path, which `nobody` cannot enter.
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        Path(directory).chmod(0o755)
        monkeypatch.setenv("QUEUEQUAKE_CACHE", directory)
        yield Path(directory)


def build_and_count(_):
    def build(entry):
        with (entry.parent / "builds").open("a") as builds:
            builds.write("x")
        (entry / "file").write_text("whole")

    return (ensure_cached("entry", build, required_files=["file"]) / "file").read_text()


def test_concurrent_runs_build_an_entry_once(cache):
    with ProcessPoolExecutor(4, FORK) as pool:
        assert set(pool.map(build_and_count, range(8))) == {"whole"}
    assert (cache / "builds").read_text() == "x"


def test_a_killed_build_restarts_in_an_empty_directory(cache):
    def build_and_crash(entry):
        (entry / "file").write_text("ha")
        (entry / "leftover").touch()
        os.kill(os.getpid(), signal.SIGKILL)

    builder = FORK.Process(target=ensure_cached, args=("entry", build_and_crash))
    builder.start()
    builder.join()
    assert build_and_count(0) == "whole"
    assert not (cache / "entry/leftover").exists()


@pytest.mark.parametrize("file", ["file", ".complete"])
def test_a_truncated_entry_is_rebuilt(cache, file):
    build_and_count(0)
    os.truncate(cache / "entry" / file, 2)
    assert build_and_count(0) == "whole"
    assert (cache / "builds").read_text() == "xx"


def test_a_cache_that_others_can_write_to_is_refused(cache):
    cache.chmod(0o777)
    with pytest.raises(Unavailable, match="other users can write"):
        get_cache_root()


@run_in_trial_process
async def test_a_damaged_program_is_detected_and_downloaded_again(server_directories, cache):
    prefix = shutil.copytree(
        server_directories["redis"].parent, cache / server_directories["redis"].parent.name, symlinks=True
    )
    assert not discard_if_damaged(prefix)
    with (prefix / "bin/redis-server").open("r+b") as program:
        program.write(bytes(64))
    with pytest.raises(Unavailable, match="damaged"):
        async with open_store("redis", {"appendonly": "yes"}):
            pass
    async with open_store("redis") as store:
        assert await run_redis_command(store, "PING")


@run_in_trial_process
async def test_installed_programs_are_used_and_a_damaged_template_is_rejected(server_directories, cache):
    os.environ["QUEUEQUAKE_POSTGRES_BIN"] = str(server_directories["postgres"])
    create_store("postgres").install_dependencies()
    [template] = (entry for entry in cache.iterdir() if entry.is_dir())
    with (template / "files").open("r+b") as packed:
        packed.seek(1 << 20)
        packed.write(b"rot")
    with pytest.raises(Unavailable, match="damaged"):
        async with open_store("postgres"):
            pass
    async with open_store("postgres") as store:
        assert await query_scalar(store, "SELECT 1")
    with pytest.raises(Unavailable, match="asks for PostgreSQL 16"):
        async with open_store("postgres", version="16"):
            pass


def test_a_directory_without_the_program_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("QUEUEQUAKE_REDIS_BIN", str(tmp_path))
    with pytest.raises(BadInput, match="not a directory with redis-server"):
        create_store("redis").install_dependencies()


def test_an_unknown_version_lists_those_that_exist(cache):
    with pytest.raises(BadInput, match=r"no Redis 7\.3; it has 6\.2, 7\.0, 7\.2, 7\.4"):
        create_store("redis", version="7.3").install_dependencies()
