"""`queue:` and `app:` both become a Program."""

import re
import shlex
import shutil
from pathlib import Path

from queuequake.errors import BadInput, unknown
from queuequake.extend import Command, Preset, Program
from queuequake.plan import plugins
from queuequake.plan.processes import load_processes
from queuequake.scenario.convert import convert_remaining_keys
from queuequake.scenario.load import ParsedCase
from queuequake.scenario.model import App, QueueSpec

_FEED_SCRIPT = Path(__file__).with_name("feed.py")
_FUNCTION = re.compile(r"[\w.]+:[\w.]+")


def build_program(parsed: ParsedCase) -> Program:
    case = parsed.case
    if case.queue and case.app:
        raise parsed.build_error("`app:` and `queue:` are mutually exclusive; give one of them", "app")
    if case.app:
        return _build_app_program(parsed, case.app)
    if not case.queue:
        raise parsed.build_error("a scenario needs `queue:` or `app:`")
    try:
        queue = plugins.load_queue(case.queue.name)
    except BadInput as error:
        raise parsed.build_error(str(error), "queue", "name") from None
    options = convert_remaining_keys(parsed.find_node("queue"), queue.options, "queue", outer=QueueSpec)
    try:
        return queue.program(options)
    except ValueError as error:
        raise parsed.build_error(f"queue: {error}", "queue") from None


def _build_app_program(parsed: ParsedCase, app: App) -> Program:
    cwd = parsed.scenario.directory / app.cwd
    if not cwd.is_dir():
        raise parsed.build_error(f"app.cwd: there is no directory {cwd}", "app", "cwd")
    if (app.worker is None) == (app.processes is None):
        raise parsed.build_error("an app needs either `processes` or `worker: COMMAND`", "app")
    if app.worker is not None and not app.worker.strip():
        raise parsed.build_error("app.worker takes a command", "app", "worker")
    for name in app.env:
        if not name or "=" in name:
            raise parsed.build_error(f"{name!r} is not the name of a variable", "app", "env", name)
    inspect = None if app.inspect is None else _resolve_inspector(parsed, app.inspect)
    preset = inspect if isinstance(inspect, Preset) else None
    if not parsed.case.settings and not preset:
        raise parsed.build_error("name the app's store, with `redis: {}` or `postgres: {}`", "app")
    named_stores = parsed.case.settings
    if preset and named_stores and named_stores.keys().isdisjoint(preset.stores):
        supported, named = preset.stores[0], next(iter(named_stores))
        raise parsed.build_error(
            f"the {preset.library} preset needs {supported}, but the scenario names only "
            f"{named}. If the jobs are in {supported}, add `{supported}: {{}}`; if they are in {named}, "
            "set app.inspect to a command that lists them",
            "app",
            "inspect",
        )
    return Program(
        worker=app.worker,
        producer=_build_producer_command(parsed, app),
        inspect=inspect,
        stores=preset.stores[:1] if preset and not named_stores else (),
        setup=load_processes(parsed, app, cwd)[1] if app.setup is None else app.setup,
        relay=app.relay,
        committed=app.committed,
        effects=app.effects if isinstance(app.effects, str) else None,
        actions=dict(app.actions),
        # The catalog is part of an installed package, so its apps must not write bytecode there.
        env=({"PYTHONDONTWRITEBYTECODE": "1"} if parsed.scenario.group else {}) | app.env,
        cwd=str(cwd.resolve()),
        lease=app.lease,
        points=None if app.points is None else tuple(app.points),
        preload=(preset.entries.partition(":")[0],) if preset else (),
    )


def _build_producer_command(parsed: ParsedCase, app: App) -> str | None:
    if sum(map(bool, (app.request, app.producer, app.enqueue))) != 1:
        raise parsed.build_error(
            "an app needs one of `request`, `producer: COMMAND` and `enqueue: MODULE:FUNCTION`", "app"
        )
    if app.request:
        if app.processes is None:
            raise parsed.build_error("app.request goes to one of app.processes", "app", "request")
        return None
    if app.enqueue and not _FUNCTION.fullmatch(app.enqueue):
        raise parsed.build_error("app.enqueue takes MODULE:FUNCTION, as in shop.tasks:send", "app", "enqueue")
    return app.producer or f"python {shlex.quote(str(_FEED_SCRIPT))} {app.enqueue}"


def _resolve_inspector(parsed: ParsedCase, text: str) -> Command | Preset:
    name = text.strip().lower()
    if name in plugins.list_preset_names():
        return plugins.load_preset(name)
    # A single token that is not on PATH is a misspelt preset.
    if re.fullmatch(r"[\w-]*", name) and not shutil.which(text.strip()):
        raise parsed.build_error(unknown("preset", name, plugins.list_preset_names()), "app", "inspect")
    return text
