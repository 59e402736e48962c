"""Runs the steps of a documentation page.

A fenced block marked `LANGUAGE PATH` is a file to write, one marked `diff PATH` an edit to make, and one
marked `console` a command with lines that it prints, where `...` stands for any others.
"""

import re
import shlex
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from support import ROOT, run_cli


@dataclass
class CodeBlock:
    language: str
    path: str
    text: str

    @property
    def arguments(self):
        prompt, program, *arguments = shlex.split(self.text.splitlines()[0])
        assert (prompt, program) == ("$", "queuequake")
        return arguments

    def run(self, directory, env):
        completed = run_cli(*self.arguments, cwd=directory, env=env)
        self.check_output(completed.output)
        return completed

    def check_output(self, output):
        printed = " ".join(output.split())
        for line in self.text.splitlines()[1:]:
            assert line == "..." or " ".join(line.split()) in printed, output

    def apply_edit(self, directory, *, undo=False):
        file, lines = directory / self.path, self.text.splitlines(keepends=True)
        old, new = ("".join(line[1:] or "\n" for line in lines if line[0] != sign) for sign in "+-")
        if undo:
            old, new = new, old
        assert file.read_text().count(old) == 1, f"{self.path} does not contain:\n{old}"
        file.write_text(file.read_text().replace(old, new))


def parse_code_blocks(page, section):
    text = (ROOT / "docs" / page).read_text().split(f"\n## {section}\n")[1].split("\n## ")[0]
    return [CodeBlock(*groups) for groups in re.findall(r"^```(\w+) ?(\S*)\n(.*?)^```$", text, re.M | re.S)]


def revert_steps(steps, directory):
    """Turn the finished project into the one that the page starts from."""
    for block in reversed(steps):
        if block.language == "diff":
            block.apply_edit(directory, undo=True)
        elif block.path:
            assert (directory / block.path).read_text() == block.text
            (directory / block.path).unlink()


def run_steps(steps, directory, env=None):
    """Return the run of each command. They run concurrently, each on a copy of the project at that step."""
    runs = []
    with ThreadPoolExecutor() as pool:
        for block in steps:
            if block.language == "console":
                runs.append(pool.submit(block.run, _copy_project(directory), env))
            elif block.language == "diff":
                block.apply_edit(directory)
            elif block.path:
                (directory / block.path).write_text(block.text)
    return [run.result() for run in runs]


def _copy_project(directory):
    # Inside the project, where Node still finds its packages.
    copy = tempfile.mkdtemp(prefix="snapshot-", dir=directory)
    ignore = shutil.ignore_patterns("snapshot-*", "node_modules")
    return shutil.copytree(directory, copy, ignore=ignore, dirs_exist_ok=True)
