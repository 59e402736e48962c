"""The text of a drafted scenario."""

import re
from collections.abc import Iterator
from contextlib import suppress
from os.path import relpath

import yaml

from queuequake.cli.draft.deployment import Deployment
from queuequake.plan import plugins

_DEPENDENCY_FILES = ("requirements.txt", "pyproject.toml", "package.json", "go.mod", "Gemfile", "pom.xml")
_STORE_CLIENTS = {
    "redis": r"redis|valkey|bee-queue|asynq",
    "postgres": r"psycopg|postgres|\bpgx?\b|asyncpg|lib/pq",
}
_EFFECT_EXAMPLES = (
    'charge: {http: "POST https://api.example.com/v1/charges"}',
    'receipt: {smtp: "localhost:25", repeatable: true}',
    'row: {sql: "SELECT order_id FROM shipments"}',
)


def draft_scenario(deployment: Deployment) -> str:
    return "".join(f"{line}\n" for line in _list_lines(deployment))


def _format_value(value: object) -> str:
    return yaml.safe_dump([value], default_flow_style=True, width=1 << 20, sort_keys=False).strip()[1:-1]


def _read_dependencies(deployment: Deployment) -> str:
    texts = list(deployment.commands.values())
    for name in _DEPENDENCY_FILES:
        with suppress(OSError):
            texts.append((deployment.directory / name).read_text(errors="replace"))
    return "\n".join(texts).lower()


def _list_lines(deployment: Deployment) -> Iterator[str]:
    dependencies = _read_dependencies(deployment)
    presets = [name for name in plugins.list_preset_names() if re.search(rf"\b{name}\b", dependencies)]
    yield from (f"# TODO: {' '.join(text.split())}" for text in dict.fromkeys(deployment.omissions))
    yield "app:"
    if (directory := relpath(deployment.directory)) != ".":
        yield f"  cwd: {_format_value(directory)}"
    if deployment.setup and not deployment.procfile_name:
        yield f"  setup: {_format_value(deployment.setup)}"
    elif not deployment.setup and (deployment.directory / "manage.py").is_file():
        yield "  setup: python manage.py migrate"
    if deployment.procfile_name:
        yield f"  processes: {_format_value(deployment.procfile_name)}"
    else:
        yield "  processes:  # the one that takes the request must listen on $PORT"
        yield from (f"    {name}: {_format_value(command)}" for name, command in deployment.commands.items())
    if deployment.listeners:
        request = {"to": deployment.listeners[0], "path": "/orders", "json": {"email": "{key}@example.test"}}
        yield "  # TODO: the request that creates one job. If its tasks get only an id, add `ref: id`."
        yield f"  request: {_format_value(request)}"
    else:
        yield "  # TODO: no process seems to serve HTTP, so name the function that enqueues one job."
        yield "  enqueue: module:function"
    if len(presets) == 1:
        yield f"  inspect: {presets[0]}"
    if deployment.env:
        yield f"  env: {_format_value(deployment.env)}"
    yield "  # TODO: what each job must cause. A run lists the addresses that the app tried to reach."
    yield "  effects:"
    yield from (f"    {name}: {_format_value(source)}" for name, source in deployment.effects.items())
    yield from (f"    # {example}" for example in _EFFECT_EXAMPLES)
    stores = [name for name, pattern in _STORE_CLIENTS.items() if re.search(pattern, dependencies)]
    stores += plugins.load_preset(presets[0]).stores[:1] if len(presets) == 1 else ()
    for name in dict.fromkeys([*deployment.stores, *stores] or _STORE_CLIENTS):
        yield f"{name}: {_format_value(deployment.stores.get(name, {}))}"
    yield "jobs: 3"
    yield "cases:"
    yield "  no-fault: {}"
    for point in ("before-effect", "after-effect"):
        yield f"  killed-{point}: {{faults: [{{do: kill, target: worker, at: {point}}}]}}"
