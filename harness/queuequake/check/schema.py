"""The JSON Schema of `result.json`, generated from the types."""

from typing import Any

import msgspec

from queuequake.check.registry import COUNT_NAMES
from queuequake.check.result import Result


def build_result_schema() -> dict[str, Any]:
    schema = msgspec.json.schema(Result)
    for name in ("CaseResult", "TrialSample"):
        schema["$defs"][name]["properties"]["counts"]["required"] = list(COUNT_NAMES)
    return schema
