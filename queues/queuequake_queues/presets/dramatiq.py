"""Dramatiq on Redis. A message stays in its queue's `.msgs` hash until it is acknowledged."""

from collections.abc import Iterator

from queuequake.extend import Entry, Preset, State

from queuequake_queues.presets import MAX_RECOVERY_SECONDS, locate_starter
lazy from queuequake_queues.presets.reading import keyspace, payloads

PRESET = Preset(
    library="Dramatiq",
    stores=("redis",),
    entries=f"{__name__}:list_entries",
    recover_within=MAX_RECOVERY_SECONDS,
    # Recovery takes a random time, with a mean of 750 s at one fetch in 0.75 s. 2 h would miss 1 in 14,000.
    virtual_recover_within=4 * 3600,
    recovery=(
        "Dramatiq requeues a worker's messages once it has been silent for the broker's `heartbeat_timeout` "
        "(60 s by default), and looks for one in `maintenance_chance` of a million commands (1,000): "
        "every 12 minutes on average, for one idle worker."
    ),
    install="pip install 'dramatiq[redis]'",
    starter=locate_starter("dramatiq"),
)

_STATES_BY_SUFFIX: dict[str, State] = {".XQ": "dead", ".DQ": "delayed"}


def list_entries() -> Iterator[Entry]:
    for database in keyspace.open_databases():
        queued_ids: dict[str, set[str]] = {}
        for item in database.scan_items(keyspace.Selector("hash", "%.msgs$")):
            queue = item.key.removesuffix(".msgs")
            if queue not in queued_ids:
                elements = database.read_items([queue], keyspace.Selector("list", from_tail=True))
                queued_ids[queue] = {keyspace.decode_name(element.value) for element in elements}
            state = _STATES_BY_SUFFIX.get(queue[-3:]) or (
                "ready" if item.label in queued_ids[queue] else "running"
            )
            match payloads.decode_container(item.value):
                case {"message_id": message_id, "args": _} as message:
                    # At any depth, for the later steps of a pipeline and the callbacks of a group.
                    arguments = payloads.find_fields(message, "args", "kwargs")
                    yield payloads.build_entry(state, arguments, message_id, message.get("actor_name"))
                case _:
                    yield Entry(state, None)
