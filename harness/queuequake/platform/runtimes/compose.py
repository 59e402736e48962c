"""The files of `queuequake init --compose`, which run the whole harness in a container, on any system."""

import re
import shlex
import string
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from queuequake.errors import BadInput
from queuequake.platform.runtimes.wheel import build_wheel

_TEMPLATES = Path(__file__).with_name("starter")
_GENERATED_HEADER = b"# queuequake "
_COMPOSE_FILES = ("compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml")
_PYTHON_MARKER_FILES = ("requirements.txt", "pyproject.toml", ".python-version")


class _Template(string.Template):
    delimiter = "@"  # Dockerfiles have their own use for $


class _Project(msgspec.Struct, frozen=True):
    dependencies: tuple[str, ...] = ()


class _Pyproject(msgspec.Struct):
    project: _Project = _Project()


@dataclass(frozen=True)
class ComposeStarter:
    files: dict[str, bytes]  # by path, relative to the project
    command: str  # the command that replaces `queuequake`


def build_compose_starter(project: Path) -> ComposeStarter:
    """A Dockerfile and a Compose file, under other names if the project has its own."""
    dockerfile = "queuequake.Dockerfile" if _is_user_file(project / "Dockerfile") else "Dockerfile"
    has_compose_file = any(_is_user_file(project / name) for name in _COMPOSE_FILES)
    compose = "compose.queuequake.yaml" if has_compose_file else "compose.yaml"
    command = f"docker compose {f'-f {compose} ' if has_compose_file else ''}run --rm queuequake"
    wheel, content = build_wheel()
    is_node = (project / "package.json").exists() and not any(
        (project / name).exists() for name in _PYTHON_MARKER_FILES
    )
    base, dependencies = _build_node_image_parts(project) if is_node else _build_python_image_parts(project)
    substitutions = {
        "base": base,
        "dependencies": dependencies,
        "wheel": wheel,
        "dockerfile": dockerfile,
        "command": command,
    }
    files = {
        name: _Template((_TEMPLATES / template).read_text()).substitute(substitutions).encode()
        for name, template in ((dockerfile, "Dockerfile.in"), (compose, "compose.yaml.in"))
    }
    return ComposeStarter(files | {f".queuequake/{wheel}": content}, command)


def _is_user_file(file: Path) -> bool:
    return file.exists() and not (file.is_file() and file.read_bytes().startswith(_GENERATED_HEADER))


def _build_node_image_parts(project: Path) -> tuple[str, str]:
    version = _read_pinned_version(project, r"v?([0-9]+)", ".nvmrc", ".node-version") or "26"
    return (
        f"node:{version}-slim",
        "# The app's packages come from its own node_modules, which is mounted with it.",
    )


def _build_python_image_parts(project: Path) -> tuple[str, str]:
    base = f"python:{_read_pinned_version(project, r'(3\.[0-9]+)', '.python-version') or '3.15'}-slim"
    install = "RUN python -m pip install --no-cache-dir"
    if (project / "requirements.txt").is_file():
        # With the files that it may include.
        return base, f"COPY requirements*.txt /tmp/app/\n{install} -r /tmp/app/requirements.txt"
    if packages := list(_read_dependencies(project / "pyproject.toml")):
        return base, f"# The dependencies in pyproject.toml.\n{install} {shlex.join(packages)}"
    return base, "# Install what your app needs here, such as:  RUN python -m pip install celery redis"


def _read_pinned_version(project: Path, pattern: str, *names: str) -> str | None:
    texts = ((project / name).read_text(errors="replace") for name in names if (project / name).is_file())
    return next((match[1] for text in texts if (match := re.match(pattern, text.strip()))), None)


def _read_dependencies(pyproject: Path) -> Iterator[str]:
    if pyproject.is_file():
        try:
            document = msgspec.toml.decode(pyproject.read_bytes(), type=_Pyproject)
        except (ValueError, msgspec.DecodeError) as error:
            raise BadInput(f"cannot read {pyproject.name} for the app's dependencies: {error}") from None
        for requirement in document.project.dependencies:
            # A line break would end the Dockerfile's instruction.
            yield " ".join(requirement.split())
