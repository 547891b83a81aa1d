"""Bring memory level with history, at the start and whenever a worker's share of the streams changes."""

from collections.abc import Callable, Collection

from history.database import Database
from history.read.streams import counts_of, readable_heads, resident_heads
from lifecycles.engine.head import Head
from processors.fold.memory import Memory, Tails
from schemas.errors import UserError
from schemas.topics import REWIND


def lost_stream(database: Database, memory: Memory, streams: Collection[str]) -> str | None:
    """One of these streams that has had more events than history shows any sign of."""
    known = {stream: memory.table[stream].seen for stream in streams if stream in memory.table}
    if not known:
        return None
    seen = {stream: counts.changes for stream, counts in counts_of(database, known).items()}
    for stream, head in readable_heads(database, known).items():
        seen[stream] -= head.rewrites
    return next((stream for stream in known if known[stream] > seen.get(stream, 0)), None)


def _start_afresh(memory: Memory, owns: Callable[[str], bool]) -> None:
    memory.tails = Tails()
    memory.pending.clear()
    if memory.due:
        memory.due.forget()
        memory.due.take()  # They are from a commit that failed.
    memory.closed_at.clear()
    memory.table.update(memory.headless)
    memory.headless.clear()
    for stream in [stream for stream in memory.table if not owns(stream)]:
        del memory.table[stream]


def take_over(database: Database, memory: Memory, owns: Callable[[str], bool], now: float) -> dict[str, Head]:
    """Load the owned streams, and return the heads that changed. After a crash, history is ahead of the table."""
    _start_afresh(memory, owns)
    table = memory.table
    newest = {stream: head for stream, head in resident_heads(database).items() if owns(stream)}
    newest |= readable_heads(database, table.keys() - newest.keys())
    doubtful = [stream for stream, head in table.items() if head.is_ahead_of(newest.get(stream))]
    if lost := lost_stream(database, memory, doubtful):
        raise UserError(
            f"Kafka's changelog knows {lost} better than the history in {database.place} does;"
            f" use the history that these topics were folded into, or {REWIND}"
        )
    memory.headless = {stream: table.pop(stream) for stream in doubtful}
    newest = {stream: head for stream, head in newest.items() if stream not in memory.headless}
    changed = {stream: head for stream, head in newest.items() if table.get(stream) != head}
    memory.keep(newest, now)
    return changed


def read_again(database: Database, memory: Memory, streams: Collection[str], now: float) -> dict[str, Head]:
    """Undo in memory a commit to these streams that was refused, of which history may have a part.

    No other writer has come, so the other streams are as they were. Returns the heads that changed.
    """
    for stream in streams:
        memory.tails.take(stream)
    if memory.due:
        memory.due.forget(streams)
        memory.due.take()
    changed = {
        stream: head
        for stream, head in readable_heads(database, set(streams) - memory.headless.keys()).items()
        if head != memory.table.get(stream) and not head.evicted
    }
    memory.keep(changed, now)
    return changed
