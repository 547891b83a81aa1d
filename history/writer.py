"""The only writer of history. Writing the same rows again is harmless."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, chain
from typing import Any

import msgspec
import pyarrow as pa
from msgspec.structs import astuple

from history.database import Database
from lifecycles.engine.fold import Folded, Point
from lifecycles.engine.head import Head, encode_head
from schemas.dead_letters import DeadLetter

_to_json = msgspec.json.Encoder().encode
_TEXT, _INT, _BOOL = pa.string(), pa.int64(), pa.bool_()
_HEAD, _BASE, _KEPT, _EVENT = range(4)  # the values of `role`
_KEPT_COLUMNS = ("role", "stream", "time", "event_id", "version", "position", "snapshot", "entity_")

_ENTITY = {
    "kind": _TEXT, "id": _TEXT, "state": _TEXT, "reason": _TEXT, "since": _INT,
    "opened": _INT, "closed": _BOOL, "fields": pa.binary(), "detail": pa.binary(),
}  # fmt: skip
_TRANSITION = {
    "id": _TEXT, "time": _INT, "previous": _TEXT, "state": _TEXT, "reason": _TEXT, "estimated": _BOOL, "slot": _TEXT,
}  # fmt: skip
_LETTER = {
    "id": _TEXT, "time": _INT, "topic": _TEXT, "origin": _TEXT, "cause": _TEXT, "content": _TEXT, "raw": pa.binary(),
}  # fmt: skip


def _nested(prefix: str, types: Mapping[str, Any], rows: Sequence[Sequence[Any]]) -> dict[str, Any]:
    """One array column for each field of the structs in each row. `types` has the fields in their order."""
    offsets = pa.array(accumulate(map(len, rows), initial=0), pa.int32())
    # One pass over the objects, which are scattered in memory.
    transposed = list(zip(*map(astuple, chain.from_iterable(rows)), strict=True)) or [()] * len(types)
    columns = {}
    for (name, arrow_type), values in zip(types.items(), transposed, strict=True):
        array = pa.array(list(map(_to_json, values)) if arrow_type == pa.binary() else values, arrow_type)
        columns[f"{prefix}_{name}"] = pa.ListArray.from_arrays(
            offsets, array.fill_null("") if array.null_count else array
        )
    return columns


def _rows(
    folded: Sequence[Folded], heads: Mapping[str, bytes], versions: Mapping[str, int], roles: tuple[int, int]
) -> pa.RecordBatch:
    events = [each.event for each in folded]
    effects = [each.effects for each in folded]
    streams = [event.stream for event in events] + list(heads)
    snapshots = [each.point.encode() if each.point.is_snapshot else b"" for each in folded]
    # Heads follow the events. They fill only `stream`, `version` and `snapshot`.
    blanks, zeros = [""] * len(heads), [0] * len(heads)
    empties: list[Any] = [()] * len(heads)
    return pa.RecordBatch.from_pydict(
        {
            "role": pa.array([roles[0]] * len(events) + [roles[1]] * len(heads), pa.int8()),
            "stream": pa.array(streams, _TEXT),
            "version": pa.array([versions[stream] for stream in streams], pa.uint64()),
            "snapshot": pa.array(snapshots + list(heads.values()), pa.binary()),
            "time": pa.array([event.time for event in events] + zeros, _INT),
            "event_id": pa.array([event.event_id for event in events] + blanks, _TEXT),
            "position": pa.array([each.point.position for each in folded] + zeros, pa.uint64()),
            "topic": pa.array([event.record.topic for event in events] + blanks, _TEXT),
            "type": pa.array([event.record.type for event in events] + blanks, _TEXT),
            "schema_version": pa.array([event.schema_version for event in events] + zeros, pa.uint16()),
            "record": pa.array([event.to_json() for event in events] + [b""] * len(heads), pa.binary()),
            "anomalies": pa.array([each.anomalies for each in effects] + empties, pa.list_(_TEXT)),
            **_nested("entity", _ENTITY, [each.entities for each in effects] + empties),
            **_nested("transition", _TRANSITION, [each.transitions for each in effects] + empties),
        }
    )


def log_rows(folded: Sequence[Folded], heads: Mapping[str, Head]) -> pa.RecordBatch:
    encoded = {stream: encode_head(head) for stream, head in heads.items()}
    return _rows(folded, encoded, {stream: head.version for stream, head in heads.items()}, (_EVENT, _HEAD))


def write_log(database: Database, folded: Sequence[Folded], heads: Mapping[str, Head]) -> None:
    """Store events and their streams' new heads, all or none. Each row takes its stream's version."""
    if heads:
        database.insert("private_log", log_rows(folded, heads))


def rewrite_events(database: Database, folded: Sequence[Folded], version: int) -> None:
    """Replace rows of one stream, and leave its head. Of two rows with one version, the later stands."""
    database.insert("private_log", _rows(folded, {}, {folded[0].event.stream: version}, (_EVENT, _HEAD)))


def write_bases(database: Database, kept: Sequence[Folded], bases: Mapping[str, Point]) -> None:
    """Store where streams now start, and the entities that `kept` report, all or none."""
    if bases:
        encoded = {stream: base.encode() for stream, base in bases.items()}
        rows = _rows(kept, encoded, {stream: base.position for stream, base in bases.items()}, (_KEPT, _BASE))
        columns = [name for name in rows.schema.names if name.startswith(_KEPT_COLUMNS)]
        database.insert("private_log", rows.select(columns))


def write_dead_letters(database: Database, letters: Sequence[DeadLetter]) -> None:
    if letters:
        columns = {name: pa.array([getattr(each, name) for each in letters], kind) for name, kind in _LETTER.items()}
        database.insert("private_dead_letters", pa.RecordBatch.from_pydict(columns))
