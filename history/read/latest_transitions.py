"""Read the newest transitions of any entities."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

import msgspec

from history.database import Database
from history.read.alternatives import values_of
from history.read.filters import Filter, add_fields, either, instant, of_streams
from history.read.latest import Place, Reach, Timed, select_latest
from lifecycles.engine.head import END_OF_TIME
from lifecycles.engine.model import Entity
from lifecycles.engine.selection import Selection

# For each column of a `Move` that can be filtered by, where a stored transition has it, and where a joined one does.
_COLUMNS = {
    "id": ("id", "id"),
    "previous": ("previous", "stored_state"),
    "state": ("next_state", "state"),
    "reason": ("next_reason", "reason"),
}


class Move(NamedTuple):
    place: Place
    fields: dict[str, Any]
    kind: str
    id: str
    previous: str
    state: str
    reason: str
    estimated: bool
    event_type: str
    event_id: str


class JoinedMove(NamedTuple):
    """An open entity that its kind's join puts in another state."""

    stream: str
    stored: Entity
    joined: Entity


Wanted = Mapping[str, Sequence[str]]  # what `id`, `previous`, `state` and `reason` may be. Empty is any


def _of_kind(selection: Selection) -> Filter:
    where = of_streams(selection)
    where.add("kind = {}", selection.kind.name)
    add_fields(where, selection)
    return where


def _wanted(database: Database, selections: Sequence[Selection], values: Wanted, is_joined: bool) -> Filter:
    is_narrowed = any(values_of(each) or each.narrowing for each in selections)
    is_whole_fleet = len(selections) == len(database.catalog.kinds) and not is_narrowed
    where = Filter() if is_whole_fleet and not database.catalog.removed else either(map(_of_kind, selections))
    for name, wanted in values.items():
        if wanted:
            where.add(f"{_COLUMNS[name][is_joined]} IN {{}}", list(wanted))
    return where


def _stored(where: Filter) -> Timed:
    where.add("role IN ('move', 'slot') AND indexHint(toDate32(since) = '1970-01-01')")  # so that the key reaches `end`
    return Timed(
        where,
        time="toUnixTimestamp64Nano(end)",
        within=lambda start, end: f"end >= {instant(start)} AND end < {instant(end)}",
        # Slots have an order of their own, whichever events told of them.
        rank="if(role = 'move', time, 0), if(role = 'move', position, 0), nth",
        mark="id, next_state, next_reason, if(role = 'move', concat(event_id, toString(nth)), '')",
        columns="fields, kind, id, previous, next_state, next_reason, next_estimated, type, event_id",
    )


def _move(place: Place, row: Sequence[Any]) -> Move:
    return Move(place, msgspec.json.decode(row[0]), *row[1:])


def stored_moves(
    database: Database, selections: Sequence[Selection], values: Wanted, reach: Reach, limit: int
) -> list[Move]:
    """The transitions that events made in their own streams, newest first."""
    rows = _stored(_wanted(database, selections, values, is_joined=False))
    return [_move(place, row) for place, row in select_latest(database, rows, reach, limit)]


def moves_in_views(
    database: Database, selections: Sequence[Selection], values: Wanted, reach: Reach, limit: int
) -> list[Move]:
    """The transitions that the views' joins make, newest first. They follow the stream's own of the same time."""
    place = f"toUnixTimestamp64Nano(since), stream, {END_OF_TIME}, bitShiftRight(id_hash, 2), 0"
    where = _wanted(database, selections, values, is_joined=True)
    where.add(f"state != stored_state AND since >= {instant(reach.start)} AND since < {instant(reach.end)}")
    if reach.before:
        where.add(f"({place}) < {{}}", reach.before[:-1])
    rows = database.rows(
        f"SELECT {place}, fields, kind, id, stored_state, state, reason, estimated FROM phaseline.private_joined"
        f" WHERE {where.sql} ORDER BY 1 DESC, 2 DESC, 4 DESC LIMIT {limit}",
        where.parameters,
    )
    return [_move(Place._make([*row[:5], 0]), [*row[5:], "", ""]) for row in rows]


def moves_among(joined: Iterable[JoinedMove], values: Wanted, reach: Reach) -> Iterator[Move]:
    """Those that are wanted, in no order."""
    for stream, stored, entity in joined:
        rank = int.from_bytes(blake2b(entity.id.encode(), digest_size=7).digest())
        place, names = Place(entity.since, stream, END_OF_TIME, rank, 0, 0), (entity.fields, entity.kind, entity.id)
        move = Move(place, *names, stored.state, entity.state, entity.reason or "", False, "", "")
        is_in_reach = reach.start <= place.time < reach.end and (not reach.before or place < reach.before)
        if is_in_reach and all(getattr(move, name) in wanted for name, wanted in values.items() if wanted):
            yield move
