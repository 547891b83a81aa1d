"""Order, search and count the stored forms of a selection.

A form is final if the list shows it just as it is stored. The others are provisional: a join may yet change them, or
they have changed since the time that is asked about. SQL ranks and counts the final ones, and the caller the others.
"""

from collections import Counter
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

from history.database import Database
from history.read.entities import FORMS, Days, forms_at, last_forms, of_last_forms
from history.read.filters import PLAIN_FINAL, Filter, instant, of_streams
from history.read.stream_windows import in_stream_order
from history.rows import DAY
from lifecycles.engine.head import END_OF_TIME
from lifecycles.engine.model import Entity
from lifecycles.engine.order import Order, Place
from lifecycles.engine.selection import Selection

_TIMES = {None: "toInt64(0)", "since": "toUnixTimestamp64Nano(since)", "opened": "opened"}
_GROWTH = 4
_MAX_CANDIDATES = 20_000
_WINDOW_DAYS = (1, 2, 8, 64)
_BY_STREAM = "{window}"  # which `in_stream_order` fills in


@dataclass(frozen=True)
class StoredForms:
    database: Database
    selection: Selection
    at: int | None = None

    @property
    def _final(self) -> str:
        terms = ["closed"] if self.selection.kind.join else []
        if self.at is not None:
            terms.append(f"touched <= {self.at} AND since <= {instant(self.at)}")
        return " AND ".join(terms) or "true"

    @property
    def _begun(self) -> str:
        roles = "role IN ('form', 'forgotten')" if self.selection.kind.listed_from_history else "role = 'form'"
        return roles if self.at is None else f"{roles} AND opened <= {self.at}"

    def _possible(self) -> Filter:
        """The terms that hold for a wanted entity's form, be it final or not."""
        where = of_streams(self.selection)
        where.add(f"{self._begun} AND kind = {{}}", self.selection.kind.name)
        if self.selection.end is not None:
            where.add("opened < {}", self.selection.end)
        return where

    def provisional(self, but_for: Set[str] = frozenset()) -> Sequence[Sequence[Any]]:
        """The provisional forms, wanted or not, as rows of FORMS. Those of the streams in `but_for` are left out."""
        if self._final == "true":
            return []
        where = self._possible()
        where.add(f"NOT ({self._final})")
        if but_for:
            named = f"SELECT DISTINCT stream FROM phaseline.private_history FINAL WHERE {where.sql}"
            rows = self.database.rows(f"{named} SETTINGS {PLAIN_FINAL}", where.parameters)
            if not (streams := {stream for (stream,) in rows} - but_for):
                return []
            where.add("stream IN {}", sorted(streams))
        return self.database.rows(f"{FORMS} AND {where.sql}", where.parameters)

    def _windows(self, order: Order, after: Place | None) -> Iterator[str]:
        """Terms that cut the order into ever longer parts, so that the first pages read only their own days."""
        if not order.by and self.selection.start is None:  # With a start, the table's key spares the older days.
            yield _BY_STREAM
            return
        if not order.by or (order.by == "opened" and not order.descending):
            yield "true"
            return
        sign, way = (-1, "DESC") if order.descending else (1, "ASC")
        edges = [after] if after else self.database.rows(
            "SELECT toUnixTimestamp64Nano(since) FROM phaseline.private_history WHERE role = 'form' AND closed"
            f" AND startsWith(stream, %(prefix)s) ORDER BY role {way}, closed {way}, toDate32(since) {way} LIMIT 1",
            {"prefix": self.selection.prefix},
        )  # fmt: skip
        for edge, *_ in edges:
            for days in _WINDOW_DAYS:
                bound = min(max(0, (edge // DAY + order.descending + sign * days) * DAY), END_OF_TIME)
                # Nothing is opened after its last stay began, so the table's key serves that order too.
                term = f"since {'>=' if order.descending else '<'} {instant(bound)}"
                yield term if order.by == "since" else f"{term} AND opened >= {bound}"
        yield "true"

    def _candidates(self, order: Order, after: Place | None, window: str, limit: int) -> Sequence[Sequence[Any]]:
        """The places and days of the first rows that fit. Without FINAL it is quick, and names replaced rows too."""
        where, place = self._possible(), f"{_TIMES[order.by]} AS rank, stream, id"
        where.add(of_last_forms(self.selection, where))
        if after:
            where.add(f"(rank, stream, id) {'<' if order.descending else '>'} {{}}", after)
            if not order.by:
                where.add("stream >= {}", after[1])
            elif order.by == "since":
                where.add(f"since {'<=' if order.descending else '>='} {instant(after[0])}")
        way = "DESC" if order.descending else "ASC"
        query = (
            f"SELECT {place}, toInt32(toDate32(since)) FROM phaseline.private_history"
            f" WHERE {where.sql} AND {self._final} AND {window} ORDER BY rank {way}, stream {way}, id {way}"
        )
        if window != _BY_STREAM:
            return self.database.rows(f"{query} LIMIT {limit}", where.parameters)
        rest = replace(self.selection, after=after[1:]) if after else self.selection
        return in_stream_order(self.database, rest, query, where.parameters, limit)

    def final_among(self, days: Days) -> list[tuple[str, Entity]]:
        """The final forms of some entities, wanted or not."""
        rows = last_forms(self.database, days, f"{self._begun} AND {self._final}")
        return list(forms_at(self.database, rows, self.at))

    def first(self, order: Order, after: Place | None, limit: int) -> list[tuple[str, Entity]]:
        """At least the first `limit` of the wanted final forms that follow a place, in no order."""
        found: dict[str, tuple[str, Entity]] = {}
        size = limit + limit // 2  # Some will be replaced rows.
        for window in self._windows(order, after):
            while len(found) < limit and (candidates := self._candidates(order, after, window, size)):
                days = {(stream, entity_id): day for _, stream, entity_id, day in candidates}
                last: Place = tuple(candidates[-1][:3])
                for stream, entity in self.final_among(days):
                    place = order.place(stream, entity)
                    is_due = order.follows(place, after) and not order.follows(place, last)
                    if is_due and self.selection.wants(stream, entity):
                        found[entity.id] = stream, entity
                after = last
                if len(candidates) < size:
                    break
                size = min(size * _GROWTH, _MAX_CANDIDATES)
        return list(found.values())

    def count(self) -> tuple[Counter[str], set[str]]:
        """The wanted final forms by state, and the ids that were provisional at that same moment."""
        where = self._possible()
        wanted = of_last_forms(self.selection, where)
        if self.selection.start is not None and self.at is None:
            where.add(f"(NOT closed OR since >= {instant(self.selection.start)})")
        if self.selection.closed is False and self.at is None:
            where.add("NOT closed")
        # Of an id that came back after its stream had forgotten it, the latest life stands.
        rows = self.database.rows(
            f"""
            SELECT life.1, countIf(life.2 AND life.3), groupArrayIf(id, NOT life.2) FROM
            (
                SELECT id, argMax((toString(state), {self._final}, {wanted}), (role = 'form', time)) AS life
                FROM phaseline.private_history FINAL WHERE {where.sql} GROUP BY id
            )
            GROUP BY life.1
            """,
            where.parameters,
        )
        return Counter({state: count for state, count, _ in rows}), {each for *_, ids in rows for each in ids}
