lazy import json

import click

lazy from queuequake.check.schema import build_result_schema
lazy from queuequake.faults import FAULT_TYPES
lazy from queuequake.plan import plugins
lazy from queuequake.plan.cases import get_measurement_units
lazy from queuequake.scenario.schema import build_scenario_schema
lazy from queuequake.stores import STORES
lazy from queuequake.trial.sink.idempotency import IDEMPOTENCY_POLICIES

_DIALECT = "https://json-schema.org/draft/2020-12/schema"


@click.command()
@click.argument("kind", type=click.Choice(["scenario", "result"], case_sensitive=False))
def command(kind: str) -> None:
    """Print the JSON Schema of scenario files, or of result.json."""
    schema = build_result_schema() if kind == "result" else build_scenario_schema(_build_completions())
    click.echo(json.dumps({"$schema": _DIALECT, **schema}, indent=2))


def _build_completions() -> dict[str, set[str]]:
    queues = {name: plugins.load_queue(name) for name in plugins.list_queue_names()}
    measurement_names = set(get_measurement_units(STORES.values()))
    return {
        "QueueSpec.name": set(queues),
        "QueueSpec.options": {
            key for queue in queues.values() for key in queue.options.__struct_encode_fields__
        },
        "App.inspect": set(plugins.list_preset_names()),
        "FaultSpec.do": {fault.name for fault in FAULT_TYPES},
        "FaultSpec.options": {
            key for fault in FAULT_TYPES for key in fault.traits.options_type.__struct_encode_fields__
        },
        "Case.topology": {part for store in STORES.values() for part in store.topology_components},
        "Case.server": set(STORES),
        "Case.images": set(STORES),
        "Case.sink": set(IDEMPOTENCY_POLICIES),
        "Case.expect": measurement_names,
        "Case.expect_some": measurement_names,
    }
