"""`app.processes` and `app.request`."""

import re
from pathlib import Path

from queuequake import limits
from queuequake.errors import unknown
from queuequake.scenario.load import ParsedCase
from queuequake.scenario.model import REQUEST_PLACEHOLDER, App, ProcessSpec, RequestSpec
from queuequake.scenario.procfile import RELEASE_PROCESS, read_procfile
from queuequake.scenario.roles import PRODUCER, PRODUCER_AND_WORKER, WORKER
from queuequake.stores import STORES
from queuequake.trial.actor_spec import ActorSpec

# Each of these is a target already.
_RESERVED_NAMES = frozenset(("workers", "producers", "relay", "replica", "sink", "queue", *STORES))
_HEADER_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")


def load_processes(parsed: ParsedCase, app: App, cwd: Path) -> tuple[dict[str, ProcessSpec], str | None]:
    """Return the long-lived processes, and a Procfile's `release` command."""
    if not isinstance(app.processes, str):
        return dict(app.processes or {}), None
    try:
        commands = read_procfile(cwd / app.processes)
    except OSError as error:
        message = f"app.processes: cannot read the Procfile {cwd / app.processes}: {error.strerror}"
        raise parsed.build_error(message, "app", "processes") from None
    release = commands.pop(RELEASE_PROCESS, None)
    return {name: ProcessSpec(command=command) for name, command in commands.items()}, release


def build_process_actors(parsed: ParsedCase, app: App, cwd: Path) -> list[ActorSpec]:
    case, processes = parsed.case, load_processes(parsed, app, cwd)[0]
    if not processes:
        raise parsed.build_error("app.processes has no process", "app", "processes")
    if app.request:
        if app.request.to not in processes:
            raise parsed.build_error(unknown("process", app.request.to, processes), "app", "request", "to")
        _check_request(parsed, app.request)
    actors = []
    for name, process in processes.items():
        request = app.request if app.request and app.request.to == name else None
        if name in _RESERVED_NAMES or (name == PRODUCER.name and not request) or re.search(r"-[0-9]+$", name):
            message = f"a process cannot be named {name!r}, which as a fault's target means something else"
            raise parsed.build_error(message, "app", "processes", name)
        if not process.command.strip():
            raise parsed.build_error(f"the process {name!r} takes a command", "app", "processes", name)
        role = WORKER if not request else PRODUCER if len(processes) > 1 else PRODUCER_AND_WORKER
        count = process.count or (case.producers if request else case.workers)
        count = max(count, case.workers) if role is PRODUCER_AND_WORKER and not process.count else count
        actors += [
            ActorSpec(f"{name}-{index + 1}", role, process.command, name, request) for index in range(count)
        ]
    if len(actors) > 2 * limits.ACTORS:
        raise parsed.build_error(f"over the limit of {2 * limits.ACTORS} processes", "app", "processes")
    return actors


def _check_request(parsed: ParsedCase, request: RequestSpec) -> None:
    texts = [request.path, request.json or "", *request.headers.values(), *(request.form or {}).values()]
    placeholders = set(REQUEST_PLACEHOLDER.findall("\n".join(texts)))
    errors = {
        "give `json` or `form`, not both": request.json is not None and request.form is not None,
        "`path` starts with /": not request.path.startswith("/"),
        "nothing would tell its jobs apart; put {key} into it, or set `ref`": not (
            "key" in placeholders or request.ref
        ),
    }
    for name, value in request.headers.items():
        is_valid = _HEADER_NAME.fullmatch(name) and not re.search(r"[\x00-\x1f\x7f]", value.strip())
        errors[f"{name[:100]!r} is not a valid header"] = not is_valid
        errors[f"the harness sets the header {name}"] = name.lower() in (
            "content-length",
            "transfer-encoding",
        )
    for batch in parsed.case.jobs:
        for option in batch.producer_options:
            errors[f"a batch has `{option}`, so put {{{option}}} into the request"] = (
                option not in placeholders
            )
    for message, applies in errors.items():
        if applies:
            raise parsed.build_error(f"app.request: {message}", "app", "request")
