"""Let streams that have long been closed leave memory."""

from itertools import islice, takewhile

from msgspec.structs import replace

from history.database import Database
from history.read.chunks import END_OF_TIME
from history.writer import write_log
from lifecycles.engine.head import Head
from processors.fold.memory import Memory

_MAX_EVICTIONS = 5_000


def evict(database: Database, memory: Memory, closed_by: float) -> dict[str, Head]:
    """Mark in history, and forget, streams that have been closed since a time. Returns their last heads."""
    due = takewhile(lambda stream: memory.closed_at[stream] <= closed_by, memory.closed_at)
    evicted = {stream: replace(memory.table[stream], evicted=True) for stream in islice(due, _MAX_EVICTIONS)}
    memory.about_to_change(dict.fromkeys(evicted, END_OF_TIME))
    write_log(database, [], evicted)
    memory.forget(evicted)
    return evicted
