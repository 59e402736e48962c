"""Prepares a Docker engine for a run."""

import os
import sys
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import docker.errors
from testcontainers.core.docker_client import DockerClient, get_docker_host

from queuequake.errors import Unavailable

# docker-py lets the errors of `requests` through, and they are OSErrors.
ENGINE_ERRORS = (docker.errors.DockerException, OSError)
_NAMESPACE_LABEL, _OWNER_LABEL = "queuequake.place", "queuequake.owner"
_LOCAL_HOSTS = (None, "localhost", "127.0.0.1", "::1")


def build_container_labels() -> dict[str, str]:
    """Return the labels that identify this process as a container's owner."""
    return {_NAMESPACE_LABEL: _get_pid_namespace_id(), _OWNER_LABEL: _get_process_identity(os.getpid())}


def prepare_engine(image: str) -> None:
    if error_message := _connect_to_engine() or _pull_image(image):
        raise Unavailable(error_message)


@cache
def _connect_to_engine() -> str | None:
    """Connect, and remove orphaned containers. Returns an error message, cached so it times out once."""
    remedy = "Start one or set DOCKER_HOST, or leave out `--runtime docker`"
    try:
        if urlsplit(address := get_docker_host() or "").hostname not in _LOCAL_HOSTS:
            return f"the Docker engine at {address} is on another machine; use a local one, or Compose"
        with closing(DockerClient(timeout=1).client) as client:
            client.api.timeout = 60
            _remove_orphaned_containers(client)
    except (*ENGINE_ERRORS, ValueError) as error:
        return f"no Docker engine answers. {remedy} ({error})"
    return None


@cache
def _pull_image(image: str) -> str | None:
    """Pull `image` unless it is present. Returns an error message on failure."""
    try:
        with closing(DockerClient().client) as client:
            try:
                client.images.get(image)
            except docker.errors.ImageNotFound:
                print(f"Pulling {image}", file=sys.stderr, flush=True)
                client.images.pull(image)
    except ENGINE_ERRORS as error:
        return f"Docker could not get the image {image}: {getattr(error, 'explanation', error)}"
    return None


def _remove_orphaned_containers(client: docker.DockerClient) -> None:
    """A trial removes its own containers, unless it is itself killed with SIGKILL."""
    for container in client.api.containers(
        all=True, filters={"label": f"{_NAMESPACE_LABEL}={_get_pid_namespace_id()}"}
    ):
        owner = container["Labels"][_OWNER_LABEL]
        if _get_process_identity(int(owner.split()[0])) != owner:
            # Another run may be doing the same.
            with suppress(docker.errors.APIError):
                client.api.remove_container(container["Id"], force=True, v=True)


def _get_pid_namespace_id() -> str:
    """Return an id of the boot, pid namespace and user, within which pids are comparable."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot} {Path('/proc/self/ns/pid').stat().st_ino} {os.geteuid()}"


def _get_process_identity(pid: int) -> str:
    """Return `pid` with its start time, since pids are reused, or "" if the process has exited."""
    try:
        return f"{pid} {Path(f'/proc/{pid}/stat').read_text().rpartition(')')[2].split()[19]}"
    except FileNotFoundError, ProcessLookupError:
        return ""
