"""What a Procfile or a Compose file says of an app."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from os.path import relpath
from pathlib import Path
from typing import Any

from queuequake.errors import BadInput
from queuequake.platform.secret_sources import is_secret_variable
from queuequake.scenario.procfile import RELEASE_PROCESS, read_procfile
from queuequake.scenario.tree import read_yaml_file, to_python
from queuequake.stores import STORES

# By the name of an image: the store, and its configuration file.
_STORE_IMAGES = {
    re.compile(r"redis|redis-stack(-server)?|valkey"): ("redis", re.compile(r"(redis|valkey)\.conf")),
    re.compile(r"postgres(ql)?|postgis|pgvector|timescaledb"): ("postgres", re.compile(r"postgresql\.conf")),
}
_MAIL_IMAGES = re.compile(r"mailhog|mailpit|maildev|mailcatcher")
_MAIL_PORT = 1025
_SERVER_SETTINGS = {
    "redis": re.compile(r"--([\w-]+) ((?:(?! --).)+)"),
    "postgres": re.compile(r"(?:-c ?|--)([\w.-]+)=(\S+)"),
}
_SETUP_SERVICES = re.compile(r"release|.*migrat.*")
_WEB_NAMES = ("web", "api", "app", "server")


@dataclass
class Deployment:
    directory: Path  # of the app
    commands: dict[str, str] = field(default_factory=dict)
    procfile_name: str | None = None
    setup: str | None = None
    listeners: list[str] = field(default_factory=list)  # the processes that seem to serve HTTP
    env: dict[str, str] = field(default_factory=dict)
    service_variables: dict[str, dict[str, str]] = field(default_factory=dict)
    stores: dict[str, dict[str, str]] = field(default_factory=dict)
    effects: dict[str, dict[str, str]] = field(default_factory=dict)
    omissions: list[str] = field(default_factory=list)  # what the user must add


def read_deployment(path: Path) -> Deployment:
    """Raises BadInput."""
    if path.suffix.lower() in (".yml", ".yaml"):
        deployment = _read_compose_file(path)
    else:
        try:
            commands = read_procfile(path)
        except OSError as error:
            raise BadInput(f"{path}: {error.strerror}") from None
        setup = commands.pop(RELEASE_PROCESS, None)
        deployment = Deployment(path.parent, commands, path.name, setup)
    if not deployment.commands:
        raise BadInput(f"{path} has no process with a command")
    commands = deployment.commands
    deployment.listeners += [name for name in commands if name == "web" or "$PORT" in commands[name]]
    deployment.listeners.sort(key=lambda name: name not in _WEB_NAMES)
    return deployment


def _read_compose_file(path: Path) -> Deployment:
    document = to_python(read_yaml_file(path, str(path)))
    services = document.get("services") if isinstance(document, dict) else None
    if not (isinstance(services, dict) and all(isinstance(each, dict) for each in services.values())):
        raise BadInput(f"{path}: a Compose file has `services`, with a mapping for each")
    deployment = Deployment(path.parent)
    for name, service in services.items():
        image = re.split(r"[:@]", str(service.get("image") or "").rpartition("/")[2])[0]
        command = _join_command(service.get("command"))
        store = next((store for pattern, store in _STORE_IMAGES.items() if pattern.fullmatch(image)), None)
        if service.get("profiles"):
            deployment.omissions.append(f"The service {name} is left out, since it has `profiles`.")
        elif store and store[0] in deployment.stores:
            deployment.omissions.append(
                f"A trial has one {store[0]}, so the settings of {name} are left out. If that one holds the "
                "jobs, use its settings."
            )
        elif store:
            deployment.stores[store[0]] = dict(_list_settings(*store, service, command, path.parent))
        elif _MAIL_IMAGES.fullmatch(image):
            deployment.effects["mail"] = {"smtp": f"{name}:{_MAIL_PORT}"}
        elif command:
            _add_service(deployment, name, service, command, path.parent)
        else:
            deployment.omissions.append(f"The service {name} has no `command`. If it is the app's, add it.")
    _assign_variables(deployment)
    return deployment


def _assign_variables(deployment: Deployment) -> None:
    """A variable goes under `env` if every service has that value, and otherwise before the command."""
    environments = deployment.service_variables.values()
    for name, variables in deployment.service_variables.items():
        own = {
            key: value
            for key, value in variables.items()
            if any(each.get(key) != value for each in environments)
        }
        deployment.env |= {key: value for key, value in variables.items() if key not in own}
        if own:
            exports = shlex.join(f"{key}={value}" for key, value in own.items())
            deployment.commands[name] = f"env {exports} {deployment.commands[name]}"
    setups = [
        deployment.commands.pop(name) for name in list(deployment.commands) if _SETUP_SERVICES.fullmatch(name)
    ]
    deployment.setup = " && ".join(setups) or None


def _join_command(command: object) -> str:
    text = shlex.join(map(str, command)) if isinstance(command, list) else str(command or "")
    return text.replace("$$", "$")


def _get_items(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _list_settings(
    store: str, file_pattern: re.Pattern[str], service: dict[str, Any], command: str, directory: Path
) -> Iterator[tuple[str, str]]:
    for volume in _get_items(service.get("volumes")):
        source = str(volume.get("source") if isinstance(volume, dict) else volume).partition(":")[0]
        if file_pattern.fullmatch(Path(source).name):
            yield "include", relpath(directory / source)
    for key, value in _SERVER_SETTINGS[store].findall(command):
        if key not in ("config_file", "port", "bind", "dir", "requirepass"):
            yield key.replace("-", "_") if store == "postgres" else key, value.strip("'\"")


def _add_service(
    deployment: Deployment, name: str, service: dict[str, Any], command: str, directory: Path
) -> None:
    name = re.sub(r"[^a-z0-9_-]|-(?=[0-9]+$)", "_", name.lower())
    command = f"{_join_command(service.get('entrypoint'))} {command}".strip()
    deployment.commands[name] = command
    deployment.listeners += [name] * bool(service.get("ports"))
    variables = deployment.service_variables[name] = {}
    for key in sorted(service.keys() & {"deploy", "scale", "working_dir"}):
        deployment.omissions.append(f"`{key}` of the service {name} is left out; see `count` and `cwd`.")
    if build := service.get("build"):
        deployment.directory = directory / str(
            build.get("context", ".") if isinstance(build, dict) else build
        )
    environment = service.get("environment")
    if not isinstance(environment, dict):
        environment = dict(str(item).partition("=")[::2] for item in _get_items(environment))
    store_variables = {variable for store in STORES.values() for variable in store.build_environment(0)}
    for variable, value in environment.items():
        if not value or variable in (*store_variables, "PORT"):
            continue
        if (
            "${" in str(value)
            or is_secret_variable(variable, str(value))
            or re.search(r"://[^/]*@", str(value))
        ):
            deployment.omissions.append(f"Export {variable}, whose value was not copied.")
        else:
            variables[variable] = str(value)
    for file in _get_items(service.get("env_file")):
        file_name = file.get("path") if isinstance(file, dict) else file
        deployment.omissions.append(f"Export the variables of {file_name}, unless the app reads that file.")
