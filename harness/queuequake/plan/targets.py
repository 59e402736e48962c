"""The actors of a case, and the valid values of `target:`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from queuequake.extend import Program
from queuequake.plan.processes import build_process_actors
from queuequake.scenario.load import ParsedCase
from queuequake.scenario.roles import ROLES
from queuequake.stores.store import Store
from queuequake.trial.actor_spec import ActorSpec
from queuequake.trial.nemesis.fault import Target, TargetKind

_ACTOR_KINDS: tuple[TargetKind, ...] = ("actor", "links")


def build_actor_specs(parsed: ParsedCase, program: Program) -> list[ActorSpec]:
    case, specs = parsed.case, []
    for role in ROLES:
        if not (command := getattr(program, role.name)):
            continue
        count = getattr(case, role.count_key) if role.count_key else None
        names = [f"{role.name}-{number + 1}" for number in range(count)] if count else [role.name]
        specs += [ActorSpec(name, role, command) for name in names]
    if case.app and case.app.processes is not None:
        specs += build_process_actors(parsed, case.app, Path(program.cwd))
    return specs


def list_targets(actors: Sequence[ActorSpec], stores: Mapping[str, Store]) -> dict[str, Target]:
    targets = [Target(actor.name, _ACTOR_KINDS, actor.role, (actor.name,)) for actor in actors]
    for process_name, role in {actor.process_name: actor.role for actor in actors}.items():
        if process_name:
            names = tuple(actor.name for actor in actors if actor.process_name == process_name)
            targets.append(Target(process_name, _ACTOR_KINDS, role, names, selects_one=True))
    # A role's name replaces that of a process.
    for role in ROLES:
        members = (
            each for each in actors if each.role.name == role.name or each.role.runs_jobs & role.runs_jobs
        )
        if names := tuple(actor.name for actor in members):
            targets.append(Target(role.name, _ACTOR_KINDS, role, names, selects_one=True))
            if role.count_key:
                targets.append(Target(role.count_key, _ACTOR_KINDS, role, names))
    targets += [Target(name, ("store",)) for name in stores]
    if any(store.is_replicated for store in stores.values()):
        targets.append(Target("replica", ("links",)))
    targets += [Target("sink", ("sink",)), Target("queue", ("queue",))]
    return {target.name: target for target in targets}
