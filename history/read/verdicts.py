"""Read the history of verdicts."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from history.database import Database
from history.read.filters import PLAIN_FINAL, Filter, of_streams
from history.schema.views.spells import Scope
from history.schema.views.verdicts import HORIZON, VerdictQuery
from lifecycles.builtin.heartbeats import SOURCE, subjects_for
from lifecycles.engine.head import END_OF_TIME
from lifecycles.engine.model import Lifecycle
from lifecycles.engine.selection import Selection
from lifecycles.verdicts.policy import Probe
from schemas.keys import stream_key, stream_names
from schemas.times import HOUR

Query = tuple[str, dict[str, Any]]  # SQL, and its parameters
_MOST_OWNERS = 20  # whose sources are named one by one
_WIDENINGS = (24 * HOUR, 32 * 24 * HOUR, END_OF_TIME)
_SETTINGS = f" SETTINGS {PLAIN_FINAL}"


class Stood(NamedTuple):
    stream: str
    probe: str
    start: int
    end: int  # END_OF_TIME while it lasts
    passed: bool
    status: str
    reason: str


def _source_prefixes(lifecycle: Lifecycle[Any, Any], streams: Collection[str]) -> list[str]:
    topic, owners = lifecycle.topic or "", {stream_names(stream)[0] for stream in streams}
    if len(owners) > _MOST_OWNERS:
        return [f"{stream_key(SOURCE.name, topic)}."]
    return sorted(
        {f"{stream_key(SOURCE.name, topic, each)}." for one in owners for each in subjects_for(lifecycle, one)}
    )


def _bears_on(retired: str, prefixes: Sequence[str]) -> bool:
    return any(prefix.startswith(f"{retired}.") or f"{retired}.".startswith(prefix) for prefix in prefixes)


@dataclass(frozen=True)
class Verdicts:
    """The history of some of a selection's streams. Times are nanoseconds."""

    database: Database
    selection: Selection
    probes: Sequence[Probe]
    now: int  # the time up to which heartbeats are known
    retired: Collection[str]  # every id that has ever been retired. A query is far simpler if none of them matters

    def _query(self, streams: Collection[str], start: int, end: int) -> tuple[VerdictQuery, dict[str, Any]]:
        where, sources = of_streams(self.selection), _source_prefixes(self.selection.lifecycle, streams)
        where.add("stream IN {}", list(streams))
        of_sources = Filter([], where.parameters)
        of_sources.add(f"({' OR '.join(['startsWith(stream, {})'] * len(sources))})", *sources)
        own = streams if len(streams) <= _MOST_OWNERS else [self.selection.prefix.removesuffix(".")]
        has_retired = (
            any(_bears_on(each, prefixes) for each in self.retired)
            for prefixes in ([f"{each}." for each in own], sources)
        )
        scope = Scope(where.sql, max(start, 0), min(end, END_OF_TIME), str(self.now), of_sources.sql, *has_retired)
        return VerdictQuery(self.database.catalog, [self.selection.kind.name], scope, self.probes), where.parameters

    def pieces(self, streams: Collection[str], start: int, end: int) -> Query:
        """Cut to a range. Neighbours may be equal."""
        query, parameters = self._query(streams, start, end)
        return query.pieces() + _SETTINGS, parameters

    def intervals(self, streams: Collection[str], start: int, end: int) -> Query:
        """Cut to a range, with the columns of `Stood`."""
        query, parameters = self._query(streams, start, end)
        columns = "stream, toString(probe) AS which, start, end, passed, toString(status), reason"
        return f"SELECT {columns} FROM ({query.intervals()}{_SETTINGS})", parameters

    def covering(self, streams: Collection[str], instant: int) -> dict[tuple[str, str], Stood]:
        """By stream and probe, the whole interval. It reads further only for those that go on beyond what was read."""
        found: dict[tuple[str, str], Stood] = {}
        for margin in _WIDENINGS:
            if not streams:
                break
            first, last = max(0, instant - margin), instant + margin if instant + margin < self.now else END_OF_TIME
            sql, parameters = self.intervals(streams, first, last)
            query = f"{sql} WHERE start <= {instant} AND end > {instant}"
            rows = [Stood(*row) for row in self.database.rows(query, parameters)]
            found |= {(row.stream, row.probe): row for row in rows}
            streams = {row.stream for row in rows if row.start == first or row.end == last != END_OF_TIME}
        return found

    def last_changes(self, streams: Collection[str], at: int | None) -> dict[str, int]:
        """When `passed` of the one probe last changed, now or at a past time, unless retention has deleted that."""
        changes, end = dict[str, int](), END_OF_TIME if at is None else at + 1
        for margin in _WIDENINGS:
            start = max(0, min(end, self.now) - margin)
            pieces, parameters = self.pieces(streams, start, end)
            query = f"""
                SELECT stream, least(maxIf(end, passed), maxIf(end, NOT passed)) AS changed, min(start) AS first
                FROM ({pieces}) GROUP BY stream HAVING changed > 0 OR first > greatest({start}, {HORIZON})
            """
            changes |= {stream: changed or first for stream, changed, first in self.database.rows(query, parameters)}
            if not (streams := [stream for stream in streams if stream not in changes]):
                break
        return changes
