"""`queuequake init`: a starter app and its scenario, written into the current directory."""

from pathlib import Path
lazy from importlib import resources

import click

from queuequake.errors import BadInput, unknown
lazy from queuequake.cli.draft.deployment import read_deployment
lazy from queuequake.cli.draft.scenario import draft_scenario
lazy from queuequake.plan import plugins
lazy from queuequake.platform.runtimes import compose

_PLAIN_STARTER = "queuequake.cli:starters/plain"
_DRAFT_FILE = "app.quake.yaml"


@click.command("init")
@click.argument("library", required=False)
@click.option("--compose", "in_container", is_flag=True, help="Write a Dockerfile and a Compose file.")
@click.option(
    "--from",
    "deployment_file",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Draft a scenario for your own app, from its Procfile or Compose file.",
)
def command(library: str | None, in_container: bool, deployment_file: Path | None) -> None:
    """Write a working starter app and its scenario into this directory.

    LIBRARY is a preset, such as celery, rq or bullmq. Without one, the app shows the plain protocol.
    --compose alone writes no app, only what runs queuequake beside yours on macOS or Windows.
    No file is ever overwritten.
    """
    files: dict[str, bytes] = {}
    program = "queuequake"
    if deployment_file and library:
        raise BadInput("give LIBRARY for a starter app, or --from for your own, not both")
    if deployment_file:
        files[_DRAFT_FILE] = draft_scenario(read_deployment(deployment_file)).encode()
    elif library or not in_container:
        files |= _read_starter_files(_get_starter(library) if library else _PLAIN_STARTER)
    if in_container:
        container = compose.build_compose_starter(Path.cwd())
        files |= container.files
        program = container.command
    _write_files(files)
    scenarios = [name for name in files if name.endswith(".quake.yaml")]
    lead = "\nFill in each TODO, then:" if deployment_file else "\nNext:"
    click.echo(" ".join([lead, program, "run", *scenarios]))


def _get_starter(library: str) -> str:
    name = library.strip().lower().replace("_", "-")
    if name not in plugins.list_preset_names():
        raise BadInput(unknown("library", library, plugins.list_preset_names()))
    return str(plugins.load_preset(name).starter)


def _read_starter_files(starter: str) -> dict[str, bytes]:
    package, _, directory = starter.partition(":")
    entries = resources.files(package).joinpath(directory).iterdir()
    return dict(sorted((file.name, file.read_bytes()) for file in entries if file.is_file()))


def _write_files(files: dict[str, bytes]) -> None:
    """Write all or none: half a starter would run with the user's files in place of the rest."""
    try:
        existing = [name for name in files if Path(name).exists(follow_symlinks=False)]
        if conflicts := [name for name in existing if not _has_content(Path(name), files[name])]:
            raise BadInput(
                f"this directory has its own {', '.join(conflicts)}, so nothing was written. "
                "Move that aside, or run `queuequake init` in an empty directory and copy what you need"
            )
        for name, content in files.items():
            if name not in existing:
                Path(name).parent.mkdir(exist_ok=True)
                with Path(name).open("xb") as file:
                    file.write(content)
            click.echo(f"{'kept ' if name in existing else 'wrote'} {name}")
    except OSError as error:
        raise BadInput(f"cannot write {error.filename or 'the starter'} here: {error.strerror}") from None


def _has_content(path: Path, content: bytes) -> bool:
    return path.is_file() and path.read_bytes() == content
