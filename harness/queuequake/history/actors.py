"""The actor names in a history."""

import re

from queuequake.scenario.roles import get_role


def get_process_name(actor: str) -> str:
    """Return `payments` for its instance `payments-2`."""
    return re.sub(r"-[0-9]+$", "", actor)


def get_role_name(actor: str) -> str:
    """Return `worker` for `worker-2`, or `actor` itself if it has no role."""
    return role.name if (role := get_role(actor)) else actor
