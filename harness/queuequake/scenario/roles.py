"""The roles of an app's long-lived processes."""

import re

from msgspec import Struct


class Role(Struct, frozen=True, kw_only=True):
    name: str  # also the key of `app` that has its command
    count_key: str | None  # the scenario key that sets the number of actors; None for a single one
    enqueues: bool = False  # it is given keys on stdin
    consumes: bool = False  # it takes jobs from a store
    runs_jobs: bool = False  # it calls the sink


PRODUCER = Role(name="producer", count_key="producers", enqueues=True)
RELAY = Role(name="relay", count_key=None, consumes=True)
WORKER = Role(name="worker", count_key="workers", consumes=True, runs_jobs=True)
# The only one of `app.processes`, if it takes the requests too.
PRODUCER_AND_WORKER = Role(
    name="producer", count_key="producers", enqueues=True, consumes=True, runs_jobs=True
)
ROLES = (PRODUCER, RELAY, WORKER)  # in the order in which a job meets them


def get_role(name: str) -> Role | None:
    """Return the role of an actor or a target, such as `worker`, `workers` or `worker-2`."""
    return next((role for role in ROLES if re.fullmatch(rf"{role.name}(s|-[0-9]+)?", name)), None)
