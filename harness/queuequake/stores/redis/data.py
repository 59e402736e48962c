"""Reading the contents of a Redis server, in pages small enough not to block it."""

from collections.abc import AsyncIterator, Collection
lazy from importlib import resources

import msgspec

from queuequake.stores.key_search import KeySearch
from queuequake.stores.redis.filler import FILLER_KEY_PREFIX
from queuequake.stores.redis.node import CommandArgument, RedisNode

_ALL_TYPES = msgspec.json.encode(
    [{"type": name, "name": "", "sample": ""} for name in ("string", "list", "set", "zset", "hash", "stream")]
)
_SUM_STREAM_LENGTHS = """
local total = 0
for _, key in ipairs(KEYS) do total = total + redis.call('XLEN', key) end
return total
"""


async def measure_stream_length(node: RedisNode, databases: Collection[int]) -> int:
    """Return the number of entries in all streams."""
    entry_count = 0
    for database in databases:
        counted = set[bytes]()  # SCAN can return a key twice
        async for page in _scan_keys(node, database, "TYPE", "stream"):
            if streams := set(page) - counted:
                entry_count += await node.run_command("EVAL", _SUM_STREAM_LENGTHS, len(streams), *streams)
                counted |= streams
    return entry_count


async def find_keys(
    node: RedisNode, databases: Collection[int], keys: Collection[str]
) -> dict[str, list[str]]:
    """Return, for each of `keys` that occurs in a Redis key's name or value, where it occurs."""
    search = KeySearch(keys)
    for database in databases:
        suffix = f" in database {database}" if database else ""
        async for page in _read_pages(node, database):
            # One search for the whole page, since most pages contain no match.
            if search.has_match(b"\n".join(data for _, _, data in page)):
                for name, type_name, data in page:
                    search.scan_data(
                        f"{type_name.decode()} {name.decode(errors='replace')[:100]}{suffix}", data
                    )
    return search.locations


async def _read_pages(node: RedisNode, database: int) -> AsyncIterator[list[tuple[bytes, bytes, bytes]]]:
    """Yield pages of `(key, type, data)`, where `data` is the key and some of its elements, one a line."""
    script = resources.read_text("queuequake.stores.redis", "read_page.lua")
    filler_prefix = FILLER_KEY_PREFIX.encode()
    async for names in _scan_keys(node, database):
        pending = [name for name in names if not name.startswith(filler_prefix)]
        cursor, chunks = b"", list[bytes]()
        while pending:
            arguments: list[CommandArgument] = [len(pending), *pending, "read", cursor, _ALL_TYPES]
            finished_count, cursor, records = await node.run_command("EVAL", script, *arguments)
            del pending[:finished_count]
            page = []
            for name, type_name, elements in records:
                if type_name == b"string":
                    chunks += elements
                    if cursor and name == pending[0]:
                        continue
                    elements = [b"".join(chunks)]
                elif type_name == b"zset":
                    elements = elements[::2]  # without the scores
                chunks = []
                page.append((name, type_name, b"\n".join([name, *elements])))
            yield page


async def _scan_keys(node: RedisNode, database: int, *filters: CommandArgument) -> AsyncIterator[list[bytes]]:
    """Yield the keys of each SCAN page. The node's connection stays in `database`."""
    await node.run_command("SELECT", database)
    cursor = None
    while cursor != b"0":
        cursor, names = await node.run_command("SCAN", cursor or 0, "COUNT", 1000, *filters)
        yield names
