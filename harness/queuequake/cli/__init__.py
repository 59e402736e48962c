"""The command line. Each command is a module of this package, loaded only when it is called."""

import importlib
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
lazy import traceback

import click

from queuequake.errors import BadInput, Unavailable, unknown

_NOT_COMMANDS = ("__init__", "options")
EXIT_NO_VERDICT = 3
EXIT_INTERRUPTED = 130


def print_error(text: str) -> None:
    # A scenario's own text may be in the message, and must not send control characters to the terminal.
    escaped = "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
    with suppress(OSError):
        click.echo(f"queuequake: {escaped}", err=True)


class LazyCommandGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(
            file.stem for file in Path(__file__).parent.glob("*.py") if file.stem not in _NOT_COMMANDS
        )

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in (names := self.list_commands(ctx)):
            raise click.UsageError(unknown("command", cmd_name, names))
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(EXIT_INTERRUPTED)
        except click.ClickException, click.exceptions.Exit:
            raise
        # Left to click or to Python, the rest would exit 1, which says that a case failed.
        except BrokenPipeError:
            ctx.exit(EXIT_NO_VERDICT)
        except (BadInput, Unavailable, OSError) as error:
            print_error(str(error))
            ctx.exit(2 if isinstance(error, BadInput) else EXIT_NO_VERDICT)
        except Exception:
            print_error(
                f"the harness failed, which is a bug in queuequake:\n{traceback.format_exc().rstrip()}"
            )
            ctx.exit(EXIT_NO_VERDICT)


@click.group(
    cls=LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="queuequake")
def command_group() -> None:
    """Run job queues under faults, and learn which jobs are lost and which merely run twice.

    Exit status: 0 all pass; 1 any fail; 2 bad input; 3 inconclusive and nothing failed.
    """


def main() -> None:
    # CI systems end a job this way, and it should keep its results as after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        command_group(prog_name="queuequake")
    except SystemExit as exit_request:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            with suppress(OSError):
                stream.flush()
        # Tearing the interpreter down would add a tenth to a quick verdict.
        os._exit(int(exit_request.code or 0))
