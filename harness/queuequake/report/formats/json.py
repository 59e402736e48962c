"""The result itself, for programs."""

import msgspec

from queuequake.check.result import Result

FILE = "result.json"


def render(result: Result) -> str:
    return msgspec.json.format(msgspec.json.encode(result), indent=0).decode() + "\n"
