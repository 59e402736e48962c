"""A chaos harness for job queues on PostgreSQL and Redis."""

# Lazy, because users' workers import this package for `effect` alone.
from queuequake.client import EffectFailed, effect, point
lazy from queuequake.api import run
lazy from queuequake.check.result import CaseResult, Result
lazy from queuequake.errors import BadInput

__all__ = ["BadInput", "CaseResult", "EffectFailed", "Result", "effect", "point", "run"]
