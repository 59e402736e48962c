"""An actor as the plan describes it."""

from msgspec import Struct

from queuequake.extend import Command
from queuequake.scenario.model import RequestSpec
from queuequake.scenario.roles import Role


class ActorSpec(Struct, frozen=True):
    name: str
    role: Role
    command: Command
    process_name: str | None = None  # its entry in `app.processes`
    request: RequestSpec | None = None  # if jobs enter through its HTTP endpoint
