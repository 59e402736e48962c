"""The environment of a command, which names the trial's stores alone."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from string import Template

from queuequake.stores import STORES
from queuequake.stores.variables import UNSET_VARIABLES

# These commands can connect even when the app has used up the store's connections.
_INSPECTION_COMMANDS = ("inspect", "committed", "effects", "checks")
# The harness adds to the caller's value of these, and replaces nothing.
_EXTENDED_VARIABLES = ("PATH", "NO_PROXY", "no_proxy")


@dataclass(frozen=True, kw_only=True)
class EnvironmentBuilder:
    caller_variables: Mapping[str, str]
    requirement_variables: Mapping[str, str]  # under which the app finds its `requires`
    overrides: Mapping[str, str | None]  # `app.env`
    temporary_directory: Path
    points: Sequence[str]  # those that faults are aimed at
    provider_hosts: Sequence[str] = ()
    provider_variables: dict[str, str] = field(default_factory=dict)  # filled in as the trial is set up

    def build_variables(
        self,
        name: str,
        ports: Mapping[str, int],
        sink_url: str,
        listen_port: int | None = None,
        extra_overrides: Mapping[str, str | None] | None = None,
        database_indexes: Mapping[str, int] | None = None,
    ) -> dict[str, str]:
        """`name` is that of an actor or a command. `ports` maps each store to the port that it is given."""
        env = {**self.caller_variables, **self.requirement_variables, **self.provider_variables}
        overrides = {**self.overrides, **(extra_overrides or {})}
        for variable in UNSET_VARIABLES:
            env.pop(variable, None)
        # Last on the PATH, for systems that have `python3` and no `python`.
        env["PATH"] = os.pathsep.join((env.get("PATH", os.defpath), str(Path(sys.executable).parent)))
        env.setdefault("PYTHONUNBUFFERED", "1")
        for variable in ("NO_PROXY", "no_proxy"):
            hosts = env.get(variable) or env.get(variable.swapcase())
            env[variable] = ",".join(filter(None, (hosts, "127.0.0.1", *self.provider_hosts)))
        # Absent stores first: where two kinds share a variable, the one that is present gets it.
        for store in sorted(STORES, key=lambda store: store in ports):
            env |= STORES[store].build_environment(
                ports.get(store, 0),
                reserved=name in _INSPECTION_COMMANDS,
                database_index=(database_indexes or {}).get(store, 0),
            )
        # A process that is killed leaves its temporary files behind, and these go with the trial.
        env["TMPDIR"] = str(self.temporary_directory)
        env["QUEUEQUAKE_SINK"] = sink_url
        env["QUEUEQUAKE_ACTOR"] = name
        env["QUEUEQUAKE_POINTS"] = ",".join(self.points)
        if listen_port:
            env["PORT"] = str(listen_port)
        for variable, value in overrides.items():
            if value is not None:
                env[variable] = Template(value).safe_substitute(env)
        # Unset last, so that another entry can refer to the variable whatever their order.
        return {key: value for key, value in env.items() if overrides.get(key, value) is not None}

    def list_replaced_variables(self, ports: Mapping[str, int]) -> list[str]:
        """Return the names of the caller's variables that an app gets with another value, or not at all."""
        env = self.build_variables("setup", ports, sink_url="")
        return sorted(
            name
            for name, value in self.caller_variables.items()
            if env.get(name) != value and (name in self.overrides or name not in _EXTENDED_VARIABLES)
        )
