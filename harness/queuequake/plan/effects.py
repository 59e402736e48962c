"""Validation of `app.effects` and `app.checks`, and of what refers to an effect."""

import re

from msgspec import to_builtins

from queuequake.errors import unknown
from queuequake.scenario.addresses import ALLOW_ALL
from queuequake.scenario.effect_sources import parse_http_source, parse_provider_address
from queuequake.scenario.load import ParsedCase
from queuequake.scenario.model import BUILT_IN_POINTS, EffectSpec

# The other keys that each source takes.
_SOURCE_KEYS = {
    "http": {"ref", "match", "reply", "status", "idempotency_header"},
    "smtp": {"ref", "match"},
    "sql": set[str](),
    "command": set[str](),
}


def validate_effects(parsed: ParsedCase, has_postgres: bool) -> None:
    case, app = parsed.case, parsed.case.app
    for name, effect in case.declared_effects.items():
        if message := _find_effect_error(effect) or _find_conflict(name, case.declared_effects):
            raise parsed.build_error(f"the effect {name!r} {message}", "app", "effects", name)
        if app and effect.is_provided and ALLOW_ALL in app.allow:
            message = f'the effect {name!r} cannot be intercepted under "*"; list the addresses to allow'
            raise parsed.build_error(message, "app", "allow")
    for name, check in app.checks.items() if app else ():
        if bool(check.sql) == bool(check.command):
            raise parsed.build_error(
                f"the check {name!r} takes either `sql` or `command`", "app", "checks", name
            )
    for key, sources in (("effects", case.named_effects), ("checks", app.checks if app else {})):
        for name, source in sources.items():
            if source.sql and not has_postgres:
                raise parsed.build_error("`sql` needs the store `postgres: {}`", "app", key, name)
    if case.named_effects and parsed.tree.find_key("sink"):
        message = (
            "`sink` does not apply to named effects: each honours the app's idempotency key, if it sends one"
        )
        raise parsed.build_error(message, "sink")
    _check_references(parsed)


def _find_effect_error(effect: EffectSpec) -> str | None:
    values = to_builtins(effect)
    sources = [source for source in _SOURCE_KEYS if source in values]
    if len(sources) > 1:
        return f"takes one source, not {' and '.join(sources)}"
    for key in sorted(values.keys() - {"repeatable", *sources}):
        owners = [source for source, keys in _SOURCE_KEYS.items() if key in keys]
        if set(owners).isdisjoint(sources):
            return f"cannot have `{key}`, which goes with {' or '.join(owners)}"
    if sources and not values[sources[0]].strip():
        return f"has nothing under `{sources[0]}`"
    try:
        re.compile(effect.ref if effect.smtp and effect.ref else "")
    except (re.PatternError, RecursionError, OverflowError) as error:
        return f"has a `ref` that is not a regular expression: {error}"
    return None


def _find_conflict(name: str, effects: dict[str, EffectSpec]) -> str | None:
    if not (effect := effects[name]).is_provided:
        return None
    address = parse_provider_address(effect.http, effect.smtp)
    for other_name, other in effects.items():
        if other_name == name or not other.is_provided:
            continue
        other_address = parse_provider_address(other.http, other.smtp)
        if address != other_address and set(address.list_endpoints()) & set(other_address.list_endpoints()):
            return f"has the address of {other_name!r}, with another protocol or spelling"
        sources = [each.http and parse_http_source(each.http) for each in (effect, other)]
        if (address, sources[0], effect.match) == (other_address, sources[1], other.match):
            return f"has the same source as {other_name!r}; tell them apart with `match`"
    return None


def _check_references(parsed: ParsedCase) -> None:
    case = parsed.case
    # Each with its path, the effect that it names, and whether it needs the sink.
    uses: list[tuple[tuple[str | int, ...], str | None, object]] = [(("work",), None, case.work)]
    uses += [(("jobs", index), each.effect, each.work or each.fail) for index, each in enumerate(case.jobs)]
    for index, fault in enumerate(case.faults):
        is_on_sink = fault.target == "sink" and not fault.is_marker
        uses.append(
            (
                ("faults", index),
                fault.effect,
                fault.at in BUILT_IN_POINTS or is_on_sink or fault.do == "kill-child",
            )
        )
    for path, name, needs_sink in uses:
        if name and not case.named_effects:
            raise parsed.build_error("`effect` needs named effects under app.effects", *path, "effect")
        if name and name not in case.named_effects:
            raise parsed.build_error(unknown("effect", name, case.named_effects), *path, "effect")
        if name and not needs_sink:
            message = (
                "`effect` goes with `work`, `fail`, `at: before-effect`, `at: after-effect` or `target: sink`"
            )
            raise parsed.build_error(message, *path, "effect")
        if needs_sink and case.named_effects and (name or case.default_effect) not in case.served_effects:
            message = (
                "the harness cannot see an effect with `sql` or `command` happen, so `at`, `work`, `fail` "
                "and faults on the sink do not apply to it; aim a fault with `wire`"
            )
            raise parsed.build_error(message, *path)
