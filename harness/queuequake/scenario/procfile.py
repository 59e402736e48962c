"""Reading a Procfile: one `NAME: COMMAND` on each line."""

import re
from pathlib import Path

from queuequake import limits
from queuequake.errors import BadInput
from queuequake.scenario.tree import check_text

RELEASE_PROCESS = "release"
_LINE = re.compile(r"([A-Za-z0-9_][A-Za-z0-9_-]{0,63})\s*:\s*(\S.*)")


def read_procfile(path: Path) -> dict[str, str]:
    """Return the commands by lower-case name. Raises OSError, or BadInput with the line."""
    with path.open("rb") as file:
        data = file.read(limits.FILE_BYTES + 1)
    if len(data) > limits.FILE_BYTES:
        raise BadInput(f"{path}: the file is over the limit of {limits.FILE_BYTES >> 20} MiB")
    return parse_procfile(data, str(path))


def parse_procfile(data: bytes, file_name: str) -> dict[str, str]:
    commands: dict[str, str] = {}
    for number, raw_line in enumerate(data.splitlines(), 1):
        location = f"{file_name}:{number}"
        try:
            line = check_text(raw_line.decode("utf-8-sig"), location).strip()
        except UnicodeDecodeError:
            raise BadInput(f"{location}: not UTF-8 text; save the file as UTF-8") from None
        if not line or line.startswith("#"):
            continue
        if not (match := _LINE.fullmatch(line)):
            raise BadInput(
                f"{location}: a line of a Procfile is `NAME: COMMAND`; NAME has letters, digits, - and _"
            )
        if (name := match[1].lower()) in commands:
            raise BadInput(f"{location}: the process {name!r} is given twice")
        commands[name] = match[2]
    return commands
