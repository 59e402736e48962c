"""Random scripts, against a model of what a flush promises and against a real ext4."""

import fcntl
import os
import random
import shutil
import struct
import subprocess
from contextlib import chdir, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from disk_scripts import KNOWN_SCRIPTS, read_tree, run_script, simulate_power_cut
from hypothesis import given, settings
from hypothesis import strategies as st

DIRECTORIES = (".", "d", "e")
PATHS = ("a", "b", "c", "d/a", "d/b", "e/a")
VERBS = ("append", "append", "overwrite", "truncate", "fsync", "fsync", "mv", "mv", "rm", "fsync-directory")
# No sum of these lies where the result depends on the sampling phase: from 5 to 6 s, or from 40 to 45 s.
WAITS = {"short-wait": 3.3, "long-wait": 50}
MAX_WAIT_COUNT = 10
TIMED_VERBS = (*VERBS, "short-wait", *WAITS)


@dataclass(eq=False)
class File:
    label: str  # its first bytes, which no step changes
    text: str
    flushed: str = ""
    promised: set[str] = field(default_factory=set)  # once flushed, it must be at one of these
    allowed: set[str] = field(default_factory=set)  # its names at the time of any flush
    deleted: bool = False
    replacing: bool = False  # renamed over another file since the last wait


class Model:
    """Turns choices into a valid script, and bounds what may be left of it from both sides."""

    def __init__(self, choices):
        self.steps = ["mkdir d", "mkdir e", "fsync ."]
        self.live = {}
        self.files = []
        self.banned = set()
        self.waits = [WAITS[verb] for verb, _, _ in choices if verb in WAITS][:MAX_WAIT_COUNT]
        if self.waits:
            # Until a new directory is watched, a rename in it is not known to have replaced a file.
            self.steps.append("wait 3.3")
        for verb, path, other in choices:
            if verb not in WAITS:
                self.take(verb, path, other)
            elif self.waits:
                self.wait()
        self.script = "; ".join(self.steps)

    def wait(self):
        """Apply what the kernel must have written of the current state by the time of the cut."""
        age = sum(self.waits)
        self.steps.append(f"wait {self.waits.pop(0)}")
        for file in self.live.values():
            if age > 40 or (age > 5 and file.replacing):
                file.flushed = file.text
            file.replacing = False
        if age > 5:
            for directory in DIRECTORIES:
                self.persist(directory)

    def take(self, verb, path, other):
        file = self.live.get(path)
        # test_disk_writeback.py covers a file that is modified right after it has replaced another.
        if file and file.replacing and self.waits and verb in ("append", "overwrite", "truncate"):
            return
        if verb == "fsync-directory":
            self.flush(str(Path(path).parent))
        elif not file:
            label = f"<{len(self.files):02}>"
            self.files.append(self.live.setdefault(path, File(label, label)))
            self.steps.append(f"append {path} {label}")
        elif verb == "append":
            file.text += str(len(self.steps))
            self.steps.append(f"append {path} {len(self.steps)}")
        elif verb == "overwrite":
            written = f"{file.label}x{len(self.steps)}"
            file.text = written + file.text[len(written) :]
            self.steps.append(f"overwrite {path} {written}")
        elif verb == "truncate":
            file.text = file.label
            self.steps.append(f"truncate {path} {len(file.label)}")
        elif verb == "fsync":
            file.flushed = file.text
            self.flush(path)
        elif verb == "rm":
            self.live.pop(path).deleted = True
            self.steps.append(f"rm {path}")
        elif other != path:
            file.replacing = other in self.live
            if other in self.live:
                self.live[other].deleted = True
            self.live[other] = self.live.pop(path)
            if file.promised:
                file.promised.add(other)
            self.steps.append(f"mv {path} {other}")

    def flush(self, target):
        self.steps.append(f"fsync {target}")
        self.persist(target)

    def persist(self, target):
        for path, file in self.live.items():
            file.allowed.add(path)
            if target in (path, str(Path(path).parent)):
                file.promised = {path}
        if target in DIRECTORIES:
            self.banned |= {path for path in PATHS if str(Path(path).parent) == target} - self.live.keys()
        self.banned -= self.live.keys()

    def assert_nothing_flushed_is_lost(self, found, *, exact):
        for file in self.files:
            if file.promised and not file.deleted:
                texts = [found[path] for path in file.promised if path in found]
                assert texts, self.script
                if exact or file.flushed == file.text:
                    assert file.flushed in texts, self.script

    def assert_nothing_else_is_kept(self, found):
        files = {path: text for path, text in found.items() if text is not None}
        assert not self.banned & files.keys(), self.script
        for path, text in files.items():
            assert any(path in file.allowed and text == file.flushed for file in self.files), self.script
        labelled = [text for text in files.values() if text]
        assert len(labelled) == len(set(labelled)), self.script


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.tuples(*map(st.sampled_from, (VERBS, PATHS, PATHS))), min_size=15, max_size=60))
def test_a_cut_keeps_what_was_flushed_and_no_more(choices):
    model = Model(choices)
    found = simulate_power_cut(model.script)
    model.assert_nothing_flushed_is_lost(found, exact=True)
    model.assert_nothing_else_is_kept(found)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(*map(st.sampled_from, (TIMED_VERBS, PATHS, PATHS))), min_size=15, max_size=60))
def test_a_cut_also_keeps_what_the_kernel_must_have_written_and_no_more(choices):
    model = Model(choices)
    found = simulate_power_cut(model.script)
    model.assert_nothing_flushed_is_lost(found, exact=True)
    model.assert_nothing_else_is_kept(found)


EXT4_IOC_SHUTDOWN = 0x8004587D
WITHOUT_FLUSHING_THE_JOURNAL = 2


@pytest.fixture
def on_ext4(tmp_path):
    """Runs a script on a fresh ext4 in a file, stops that filesystem dead, and returns what it recovers."""
    if os.geteuid() or not shutil.which("mkfs.ext4") or not Path("/dev/loop-control").exists():
        pytest.skip("mounting an ext4 image needs root, mkfs.ext4 and loop devices")
    image, mount = tmp_path / "image", tmp_path / "mount"
    mount.mkdir()

    @contextmanager
    def mounted():
        subprocess.run(["mount", "-o", "loop,commit=600,noauto_da_alloc", image, mount], check=True)
        try:
            yield mount / "data"
        finally:
            subprocess.run(["umount", mount], check=True)

    def run(script):
        image.unlink(missing_ok=True)
        subprocess.run(["mkfs.ext4", "-q", image, "16M"], check=True, capture_output=True)
        with mounted() as directory:
            assert mount.is_mount()
            with chdir(mount):
                run_script("mkdir data; fsync .")
            with chdir(directory):
                run_script(script)
            fd = os.open(mount, os.O_RDONLY)
            fcntl.ioctl(fd, EXT4_IOC_SHUTDOWN, struct.pack("I", WITHOUT_FLUSHING_THE_JOURNAL))
            os.close(fd)
        with mounted() as directory:
            return read_tree(directory)

    return run


@pytest.mark.soak
@pytest.mark.parametrize("name", KNOWN_SCRIPTS)
def test_ext4_leaves_the_same(on_ext4, name):
    script, durable = KNOWN_SCRIPTS[name]
    assert on_ext4(script) == durable


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(40))
def test_ext4_keeps_the_promises_of_the_model(on_ext4, seed):
    draw = random.Random(seed).choice
    model = Model([(draw(VERBS), draw(PATHS), draw(PATHS)) for _ in range(40)])
    real = on_ext4(model.script)
    model.assert_nothing_flushed_is_lost(real, exact=False)
    # No false "held": a file's last bytes that the instrument keeps are bytes that ext4 keeps.
    final = {file.text for file in model.live.values()}
    assert final & set(simulate_power_cut(model.script).values()) <= set(real.values())
