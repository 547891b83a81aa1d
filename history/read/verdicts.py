"""Read the history of verdicts."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import msgspec

from history.database import Database
from history.read.filters import Filter, of_streams
from history.schema.views.spells import Scope
from history.schema.views.verdicts import HORIZON, VerdictQuery
from lifecycles.builtin.heartbeats import SOURCE, subjects_for
from lifecycles.catalog import Catalog
from lifecycles.engine.head import END_OF_TIME
from lifecycles.engine.selection import Selection
from lifecycles.verdicts.policy import Probe
from schemas.keys import stream_key, stream_names
from schemas.times import HOUR

Query = tuple[str, dict[str, Any]]  # SQL, and its parameters
_MOST_OWNERS = 20  # whose sources are named one by one
_WIDENINGS = (24 * HOUR, 32 * 24 * HOUR, END_OF_TIME)
# Spells are few, and the engine's ways to share out FINAL cost more than they save.
_SETTINGS = """
    SETTINGS split_parts_ranges_into_intersecting_and_non_intersecting_final = 0,
        split_intersecting_parts_ranges_into_layers_final = 0
"""


class VerdictInterval(NamedTuple):
    stream: str
    kind: str
    fields: dict[str, Any]
    probe: Probe
    passed: bool
    status: str
    reason: str
    start: int
    end: int | None


def _source_prefixes(selection: Selection, streams: Collection[str] | None) -> list[str]:
    lifecycle, topic = selection.lifecycle, selection.lifecycle.topic or ""
    owners = {name for key in streams or [selection.prefix] for name in stream_names(key)[:1] if name}
    if not 0 < len(owners) <= _MOST_OWNERS:
        return [f"{stream_key(SOURCE.name, topic)}."]
    return sorted(
        {f"{stream_key(SOURCE.name, topic, each)}." for one in owners for each in subjects_for(lifecycle, one)}
    )


def _bears_on(retired: str, prefixes: Sequence[str]) -> bool:
    return any(prefix.startswith(f"{retired}.") or f"{retired}.".startswith(prefix) for prefix in prefixes)


def _query(
    catalog: Catalog,
    selection: Selection,
    probes: Sequence[Probe],
    span: tuple[int, int, int],
    streams: Collection[str] | None,
    retired: Collection[str] | None,
) -> tuple[VerdictQuery, dict[str, Any]]:
    where, sources = of_streams(selection), _source_prefixes(selection, streams)
    if streams is not None:
        where.add("stream IN {}", list(streams) or [""])
    of_sources = Filter([], where.parameters)
    of_sources.add(f"({' OR '.join(['startsWith(stream, {})'] * len(sources))})", *sources)
    own = streams if streams and len(streams) <= _MOST_OWNERS else [selection.prefix.removesuffix(".")]
    has_retired = (
        retired is None or any(_bears_on(each, prefixes) for each in retired)
        for prefixes in ([f"{each}." for each in own], sources)
    )
    start, end, now = span
    scope = Scope(where.sql, max(start, 0), min(end, END_OF_TIME), str(now), of_sources.sql, *has_retired)
    return VerdictQuery(catalog, selection.kind.name, scope, probes), where.parameters


def verdict_pieces(
    catalog: Catalog,
    selection: Selection,
    probes: Sequence[Probe],
    start: int,
    end: int,
    now: int,
    streams: Collection[str] | None = None,
    retired: Collection[str] | None = None,
) -> Query:
    """The verdicts of a selection's streams, cut to a range, with times as nanoseconds. Neighbours may be equal.

    `now` is the time up to which heartbeats are known. `streams` narrows the selection. `retired` is every id that has
    ever been retired, if the caller knows: the query is far simpler when none of them matters.
    """
    query, parameters = _query(catalog, selection, probes, (start, end, now), streams, retired)
    return query.pieces() + _SETTINGS, parameters


def verdict_intervals(
    catalog: Catalog,
    selection: Selection,
    probes: Sequence[Probe],
    start: int,
    end: int,
    now: int,
    streams: Collection[str] | None = None,
    retired: Collection[str] | None = None,
) -> Query:
    """As `verdict_pieces`, with equal neighbours as one."""
    query, parameters = _query(catalog, selection, probes, (start, end, now), streams, retired)
    return query.intervals() + _SETTINGS, parameters


def select_verdicts(
    database: Database,
    selection: Selection,
    probes: Sequence[Probe],
    start: int,
    end: int,
    now: int,
    streams: Collection[str],
    retired: Collection[str] | None = None,
) -> list[VerdictInterval]:
    """The intervals that overlap a range, uncut, in the order of stream, probe and start.

    It reads a little more than the range, and reads further only for the streams whose intervals go on beyond that.
    """
    found: dict[tuple[str, str], list[VerdictInterval]] = {}
    for margin in _WIDENINGS:
        first, last = max(0, start - margin), end + margin if end + margin < now else END_OF_TIME
        sql, parameters = verdict_intervals(database.catalog, selection, probes, first, last, now, streams, retired)
        rows = database.rows(f"SELECT * FROM ({sql}) WHERE start < {end} AND end > {start}", parameters)
        found |= {(row[0], row[3]): [] for row in rows}
        for stream, kind, fields, probe, *verdict, ended in rows:
            named = (stream, kind, msgspec.json.decode(fields), probe)
            found[stream, probe].append(
                VerdictInterval._make((*named, *verdict, None if ended == END_OF_TIME else ended))
            )
        if not (cut := [row for row in rows if row[7] == first or row[8] == last != END_OF_TIME]):
            break
        streams, probes = {row[0] for row in cut}, sorted({row[3] for row in cut})
    return [each for key in sorted(found) for each in sorted(found[key], key=lambda each: each.start)]


def last_changes(
    database: Database,
    kind: str,
    streams: Collection[str],
    probe: Probe,
    at: int | None,
    now: int,
    retired: Collection[str],
) -> dict[str, int]:
    """When `passed` last changed, now or at a past time. A stream is left out if retention has deleted that."""
    selection, end = Selection(*database.catalog.kinds[kind]), END_OF_TIME if at is None else at + 1
    changes = dict[str, int]()
    for margin in _WIDENINGS:
        start = max(0, min(end, now) - margin)
        pieces, parameters = verdict_pieces(database.catalog, selection, [probe], start, end, now, streams, retired)
        query = f"""
            SELECT stream, least(maxIf(end, passed), maxIf(end, NOT passed)) AS changed, min(start) AS first
            FROM ({pieces}) GROUP BY stream HAVING changed > 0 OR first > greatest({start}, {HORIZON})
        """
        changes |= {stream: changed or first for stream, changed, first in database.rows(query, parameters)}
        if not (streams := [stream for stream in streams if stream not in changes]):
            break
    return changes
