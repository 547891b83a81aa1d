"""Move format 1's log into format 2's table. Any step can run twice, and the next start goes on where a crash stopped.

Only what cannot be derived is moved: events, heads, and what retention kept. The events are then folded afresh.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from history.database import Database
from history.read.chunks import grouped
from history.replicas import Topology
from history.rows import Rows
from lifecycles.engine.fold import Point, Slotted
from lifecycles.engine.model import Entity, Lifecycle, Transition
from schemas.errors import UserError

UNFOLDED = "private_unfolded"  # exists until every moved event has been folded
_log = logging.getLogger(__name__)
_ROOM = 3  # times the old log: its events are written twice, and merges need room too
_STREAMS_PER_COPY = 5_000
_EVENTS_PER_BASE_COPY = 100_000
_IN_BLOCKS = "SETTINGS min_insert_block_size_bytes = 67108864, max_insert_block_size = 1000000"
_KEPT = """
    SELECT stream, time, position, toString(entity_kind), entity_id, toString(entity_state), nullIf(entity_reason, ''),
        entity_since, entity_opened, entity_closed, entity_fields, entity_detail
    FROM phaseline.{old} FINAL
    ARRAY JOIN entity_kind, entity_id, entity_state, entity_reason, entity_since, entity_opened, entity_closed,
        entity_fields, entity_detail
    WHERE role = 'kept' AND stream IN %(streams)s ORDER BY stream, position DESC LIMIT 1 BY stream, entity_id
"""


def _sizes(database: Database) -> dict[str, int]:
    return dict(database.rows("SELECT name, ifNull(total_bytes, 0) FROM system.tables WHERE database = 'phaseline'"))  # type: ignore[arg-type]


def free_bytes(database: Database) -> int:
    [(free,)] = database.rows("SELECT max(unreserved_space) FROM system.disks")
    return int(free)


def _refuse_without_room(database: Database, needed: int) -> None:
    if needed > 0 and (free := free_bytes(database)) < needed:
        raise UserError(
            f"moving the history in {database.place} to format 2 needs {(needed >> 20) + 1} MiB of free disk,"
            f" and there are {free >> 20}; make room, and start again"
        )


def _copy_events(database: Database, old: str, new: str) -> None:
    [(total,)] = database.rows(f"SELECT uniqExact(stream) FROM phaseline.{old} WHERE role = 'head'")
    [(after, done)] = database.rows(f"SELECT max(stream), uniqExact(stream) FROM phaseline.{new} WHERE role = 'head'")
    while True:
        ends = database.rows(
            f"SELECT DISTINCT stream FROM phaseline.{old} WHERE role = 'head' AND stream > %(after)s"
            f" ORDER BY stream LIMIT 1 OFFSET {_STREAMS_PER_COPY - 1}",
            {"after": after},
        )
        streams = "stream > %(after)s" + (" AND stream <= %(last)s" if ends else "")
        # The heads go last, since they tell the next start how far this one came.
        for role, columns in (
            ("event", "stream, time, event_id, version, topic, type, schema_version, record"),
            ("head", "stream, version, snapshot"),
        ):
            database.command(
                f"INSERT INTO phaseline.{new} (role, {columns}) SELECT '{role}', {columns}"
                f" FROM (SELECT * FROM phaseline.{old} FINAL WHERE role = '{role}' AND {streams})"
                f" {_IN_BLOCKS}",
                {"after": after, "last": ends[0][0] if ends else ""},
            )
        if not ends:
            return
        after, done = ends[0][0], done + _STREAMS_PER_COPY
        _log.warning("moving to format 2: copied %d of %d streams", done, total)


def _with_slots(lifecycle: Lifecycle[Any, Any], stream: str, base: Point) -> Point:
    """Format 1 deleted an old entity's transitions. Its last form stands in for them."""
    forms = lifecycle.entities(stream, base.state) if lifecycle.in_hindsight else ()
    moves = [(Transition(each.id, each.since, None, each.state, each.reason), each) for each in forms]
    return replace(base, slots=tuple(Slotted(move, e.kind, e.closed, e.fields, 0, 0, "", "") for move, e in moves))


def _copy_bases(database: Database, old: str, new: str, bases: Sequence[Sequence[Any]]) -> None:
    kept: dict[str, dict[tuple[int, int], list[Entity]]] = defaultdict(lambda: defaultdict(list))
    for stream, time, position, *form, fields, detail in database.rows(
        _KEPT.format(old=old), {"streams": [stream for stream, *_ in bases]}
    ):
        kept[stream][time, position].append(Entity(*form, *map(msgspec.json.decode, (fields, detail))))
    rows = Rows()
    for stream, version, encoded in bases:
        if not (base := database.catalog.readable_point(stream, encoded)):
            # It stays unreadable, so that `verify` reports it and no refold goes on without it.
            database.command(
                f"INSERT INTO phaseline.{new} (role, stream, version, snapshot)"
                f" SELECT 'base', %(stream)s, {version}, unhex('{encoded.hex()}')",
                {"stream": stream},
            )
            continue
        lifecycle = database.catalog.lifecycle_of(stream)
        remembered = {entity.id for entity in lifecycle.entities(stream, base.state)}
        rows.add_base(stream, _with_slots(lifecycle, stream, base))
        for (time, position), forms in kept[stream].items():
            forgotten = sorted((each for each in forms if each.id not in remembered), key=lambda each: each.id)
            rows.add_forgotten(lifecycle, stream, time, f"kept-{position}", forgotten)
    if rows:
        database.insert(new, rows.as_batch())


def _copy_what_retention_kept(database: Database, old: str, new: str) -> None:
    after = ""
    while bases := database.rows(
        f"SELECT stream, version, snapshot FROM phaseline.{old} FINAL WHERE role = 'base' AND stream > %(after)s"
        f" ORDER BY stream LIMIT {_STREAMS_PER_COPY}",
        {"after": after},
    ):
        # A base's version is how many events it stands for, which bounds how many entities were kept.
        by_stream = {base[0]: base for base in bases}
        for group in grouped(((stream, version) for stream, version, _ in bases), _EVENTS_PER_BASE_COPY):
            _copy_bases(database, old, new, [by_stream[stream] for stream in group])
        after = bases[-1][0]
        _log.warning("moving to format 2: copied what retention kept, up to %s", after)


def move_log(database: Database, prefix: str) -> None:
    log, old, new = f"{prefix}log", f"{prefix}log_of_format_1", f"{prefix}history"
    if database.rows(f"SELECT 1 FROM system.detached_tables WHERE database = 'phaseline' AND table = '{old}'"):
        database.command(f"ATTACH TABLE phaseline.{old}")
    sizes = _sizes(database)
    _refuse_without_room(database, _ROOM * sizes.get(log, sizes.get(old, 0)) - sizes[new])
    if log in sizes and old not in sizes:
        # A worker of format 1 that is still running can now write nothing, and so acknowledges nothing.
        database.command(f"RENAME TABLE phaseline.{log} TO phaseline.{old}")
    elif old not in sizes:
        return
    any_row, is_single = f"SELECT 1 FROM phaseline.{old} LIMIT 1", database.topology is Topology.SINGLE
    if database.is_shared and (is_single or database.rows(any_row)):
        # This waits for an insert that such a worker had begun. Replicas can detach only permanently.
        database.command(f"DETACH TABLE phaseline.{old} {'' if is_single else 'PERMANENTLY '}SYNC")
        database.command(f"ATTACH TABLE phaseline.{old}")
    if database.rows(any_row):
        database.command(f"CREATE TABLE IF NOT EXISTS phaseline.{UNFOLDED} (n UInt8) ENGINE = Null")
        _copy_events(database, old, new)
        _copy_what_retention_kept(database, old, new)
    for view in ("intervals", "moves", "entities", "entities_at"):
        database.command(f"DROP VIEW IF EXISTS phaseline.{prefix}{view}")
    database.command(f"DROP TABLE phaseline.{old} SYNC")
