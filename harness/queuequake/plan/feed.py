"""The producer behind `enqueue: MODULE:FUNCTION`.

It is run as a script by the app's own Python, which may be as old as 3.7 and lack queuequake.
"""

# ruff: noqa: E402
from __future__ import annotations

import sys

# This file's directory would shadow the app's modules.
sys.path[0] = ""

import functools
import importlib
import json
import os
import traceback
import uuid
from collections.abc import Awaitable
from typing import Any


def main(function: str) -> None:
    # The app's own prints go to the log, where they cannot split an answer.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    sys.path[0] = os.getcwd()  # noqa: PTH109
    module, _, attributes = function.partition(":")
    enqueue: Any = functools.reduce(getattr, attributes.split("."), importlib.import_module(module))
    loop = None
    for line in sys.stdin:
        key, _, extras = line.strip().partition(" ")
        try:
            ref = enqueue(key, **json.loads(extras or "{}"))
            if isinstance(ref, Awaitable):
                loop = loop or importlib.import_module("asyncio").new_event_loop()
                ref = loop.run_until_complete(ref)
        except Exception:
            traceback.print_exc()
            print("unknown", key, file=answers)
        else:
            is_id = isinstance(ref, (str, int, uuid.UUID)) and not isinstance(ref, bool)
            print("ok", key, ref if is_id else "", file=answers)


if __name__ == "__main__":
    main(sys.argv[1])
