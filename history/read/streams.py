"""Read streams' heads and bases."""

import logging
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from history.database import Database
from lifecycles.catalog import Catalog
from lifecycles.engine.fold import Point, with_present_spells
from lifecycles.engine.head import REBUILDS_SHIFT, Head, decode_head
from lifecycles.engine.model import OF_SPELLS
from schemas.errors import Unavailable

_log = logging.getLogger(__name__)

# No FINAL: heads and bases are few, and taking the highest version here is quicker.
_NEWEST = """
    SELECT stream, max(version), argMax(log.snapshot, version) AS snapshot FROM phaseline.private_history AS log
    WHERE {where} GROUP BY stream HAVING {having} ORDER BY stream
"""
_KEY_BYTES_PER_QUERY = 4 << 20
_PREFIXES_PER_QUERY = 200
OF_REMOVED = "arrayExists(it -> startsWith(stream, it), CAST(%(removed)s, 'Array(String)'))"
_EVICTED = "bitAnd(max(version), 1) = 1"


class Damaged(Unavailable):
    """What history holds of these streams cannot be read."""

    def __init__(self, streams: Collection[str]) -> None:
        others = f" and of {len(streams) - 1} other streams" if len(streams) > 1 else ""
        super().__init__(f"the stored state of {min(streams)}{others} cannot be read; run `phaseline rebuild`")
        self.streams = streams


def readable_head(catalog: Catalog, stream: str, version: int, encoded: bytes) -> Head | None:
    head = decode_head(encoded)
    return head if head and head.version == version and catalog.readable_point(stream, head.point) else None


def _heads(
    database: Database, where: str, having: str = "true", **parameters: object
) -> tuple[dict[str, Head], list[str]]:
    """Those that can be read, and the streams of the others."""
    rows = database.rows(_NEWEST.format(where=f"role = 'head' AND {where}", having=having), parameters)
    heads = {stream: head for stream, *stored in rows if (head := readable_head(database.catalog, stream, *stored))}
    return heads, [stream for stream, *_ in rows if not (stream in heads or database.catalog.is_removed(stream))]


def _all_or_none(heads: dict[str, Head], damaged: list[str]) -> dict[str, Head]:
    if damaged:
        raise Damaged(damaged)
    return heads


def in_groups(streams: Iterable[str]) -> Iterator[list[str]]:
    """Keys can be long, and a query's text is limited. Too long a query would fail on every retry."""
    group, size = list[str](), 0
    for stream in streams:
        group.append(stream)
        size += len(stream)
        if size >= _KEY_BYTES_PER_QUERY:
            yield group
            group, size = [], 0
    if group:
        yield group


def named_heads(database: Database, streams: Collection[str]) -> tuple[dict[str, Head], list[str]]:
    """Those that can be read, and the streams of the others."""
    found = [_heads(database, "stream IN %(streams)s", streams=group) for group in in_groups(streams)]
    return {key: head for heads, _ in found for key, head in heads.items()}, [key for _, bad in found for key in bad]


def open_after_joins(database: Database, kind: str) -> list[str]:
    """The streams with an entity of a kind in `private_joined` that its join leaves open."""
    query = "SELECT DISTINCT stream FROM phaseline.private_joined WHERE kind = %(kind)s AND NOT closed"
    return [stream for (stream,) in database.rows(query, {"kind": kind})]


def readable_heads(database: Database, streams: Collection[str]) -> dict[str, Head]:
    return named_heads(database, streams)[0]


def heads_of(database: Database, streams: Collection[str]) -> dict[str, Head]:
    """Raises Damaged, so a stream that is left out is new."""
    return _all_or_none(*named_heads(database, streams))


def resident_heads(database: Database, prefix: str = "") -> dict[str, Head]:
    """The heads of all streams that belong in memory. Damaged ones must not stop the start that a rebuild needs."""
    heads, damaged = _heads(database, "startsWith(stream, %(prefix)s)", f"NOT ({_EVICTED})", prefix=prefix)
    if damaged:
        _log.error("%s", Damaged(damaged))
    return heads


def evicted_under(database: Database, keys: Sequence[str]) -> dict[str, Head]:
    """The evicted heads of the streams that have one of these keys, or a key that starts with one and a dot."""
    heads = dict[str, Head]()
    for first in range(0, len(keys), _PREFIXES_PER_QUERY):
        named = {f"key{number}": key for number, key in enumerate(keys[first : first + _PREFIXES_PER_QUERY])}
        under = " OR ".join(f"stream = %({key})s OR startsWith(stream, concat(%({key})s, '.'))" for key in named)
        heads |= _heads(database, f"({under})", _EVICTED, **named)[0]
    return heads


def evicted_versions(database: Database, prefix: str, start: str, limit: int) -> dict[str, int]:
    """The versions of up to `limit` evicted heads whose keys have a prefix, in key order from `start` on."""
    rows = database.rows(
        "SELECT stream, max(version) FROM phaseline.private_history WHERE role = 'head'"
        " AND startsWith(stream, %(prefix)s) AND stream >= %(start)s"
        f" GROUP BY stream HAVING {_EVICTED} ORDER BY stream LIMIT {limit}",
        {"prefix": prefix, "start": start},
    )
    return {stream: int(version) for stream, version in rows}


def bases_of(database: Database, streams: Collection[str]) -> dict[str, Point | None]:
    """Where those streams start that retention has cut. None if that cannot be read."""
    query = _NEWEST.format(where="role = 'base' AND stream IN %(streams)s", having="true")
    rows = [row for group in in_groups(streams) for row in database.rows(query, {"streams": group})]
    bases = {stream: database.catalog.readable_point(stream, snapshot) for stream, _, snapshot in rows}
    lifecycle_of = database.catalog.lifecycle_of
    return {stream: base and with_present_spells(lifecycle_of(stream), stream, base) for stream, base in bases.items()}


class Counts(NamedTuple):
    """The highest that any row of a stream has. They can be read whatever has become of its head."""

    rebuilds: int = 0
    changes: int = 0  # records and rewrites
    evicted: bool = False


def counts_of(database: Database, streams: Collection[str]) -> dict[str, Counts]:
    rows = database.rows(
        f"""
        SELECT stream, bitShiftRight(max(version), {REBUILDS_SHIFT}),
            bitShiftRight(max(bitAnd(version, {(1 << REBUILDS_SHIFT) - 1})), 1), {_EVICTED}
        FROM phaseline.private_history WHERE role IN ('head', 'event') AND stream IN %(streams)s GROUP BY stream
        """,
        {"streams": list(streams)},
    )
    return {stream: Counts(rebuilds, seen, bool(evicted)) for stream, rebuilds, seen, evicted in rows}


# A condition on the grouped rows of a head. A lifecycle that the catalog lacks has no rules to differ from.
_RULES = "toString(argMax(type, version))"
_OURS = f"transform(splitByChar('.', stream)[1], %(lifecycles)s, %(rules)s, {_RULES})"
_OUTDATED = f"{_RULES} != {_OURS} AND NOT {OF_REMOVED}"
_STATE_IS_OUTDATED = f"splitByChar('{OF_SPELLS}', {_RULES})[1] != splitByChar('{OF_SPELLS}', {_OURS})[1]"


def _rules(catalog: Catalog) -> dict[str, list[str]]:
    rules = [each.rules for each in catalog.lifecycles.values()]
    return {"lifecycles": list(catalog.lifecycles), "rules": rules, "removed": list(catalog.removed_keys)}


def outdated_streams(database: Database, after: str) -> list[tuple[str, int]]:
    """The next streams whose rows other rules made, and about how many events each has."""
    rows = database.rows(
        "SELECT stream, argMax(position, version) FROM phaseline.private_history WHERE role = 'head'"
        f" AND stream > %(after)s GROUP BY stream HAVING {_OUTDATED} ORDER BY stream LIMIT 100000",
        {"after": after, **_rules(database.catalog)},
    )
    return [(stream, size) for stream, size in rows]


def count_outdated(database: Database) -> dict[str, tuple[int, int, int]]:
    """For each lifecycle that has outdated streams: how many, out of how many, and how many have an outdated state.

    In the other outdated ones only the spells are, as after a change of policy.
    """
    rows = database.rows(
        f"""
        SELECT splitByChar('.', stream)[1] AS lifecycle, countIf(is_outdated) AS outdated, count(), sum(in_state) FROM
        (
            SELECT stream, {_OUTDATED} AS is_outdated, {_STATE_IS_OUTDATED} AS in_state FROM phaseline.private_history
            WHERE role = 'head' GROUP BY stream
        )
        GROUP BY lifecycle HAVING outdated > 0
        """,
        _rules(database.catalog),
    )
    return {lifecycle: (outdated, streams, in_state) for lifecycle, outdated, streams, in_state in rows}
