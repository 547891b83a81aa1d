"""Fold streams again from their stored events, a page at a time, for late events, new rules and rebuilds.

A page's rows and its streams' heads go into one insert, and a head says where its refold goes on. So commits may come
between pages, and a crash loses at most one page's work.
"""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from history.database import Database
from history.read import streams as stored
from history.read.chunks import StoredEvent, derived_keys
from history.read.events import snapshot_at, snapshot_before
from history.rows import OF_EVENTS, Rows, event_key
from lifecycles.catalog import Catalog
from lifecycles.engine import fold
from lifecycles.engine.fold import Folded, Point
from lifecycles.engine.head import END_OF_TIME, UNSEEN, Head, Pending
from processors.fold import pages
from processors.fold.pages import Reached, Start, Step, event_in, fold_page
from schemas.dead_letters import FROM_HISTORY, DeadLetter, letter_id
from schemas.keys import lifecycle_name

FIRST_PAGE_EVENTS = 500  # Most late events change little, and their refold stops within these.
WORTH_STOPPING = 64  # events. With fewer left, rewriting them costs less than a shift that every query must apply
MAX_SHIFTS = 256


@dataclass
class Refolded:
    """One page, ready to be stored."""

    rows: Rows = field(default_factory=Rows)
    heads: dict[str, Head] = field(default_factory=dict)  # One with no point has nothing left in history.
    letters: list[DeadLetter] = field(default_factory=list)
    unannounced: list[Folded] = field(default_factory=list)
    hopeless: set[str] = field(default_factory=set)  # streams whose base cannot be read

    @property
    def begun(self) -> dict[str, Head]:
        """The heads of all but the streams in which the page found only strays, and which have more to come."""
        return {stream: head for stream, head in self.heads.items() if head.point or not head.pending}


def _set_aside(catalog: Catalog, row: StoredEvent, rebuilds: int) -> DeadLetter:
    origin = f"{FROM_HISTORY}stream {row.stream}, event_id {row.event_id}"
    letter = letter_id(origin, row.time, rebuilds)
    if event := event_in(catalog, row, row.topic):
        cause = "misfiled: a rebuild found this record under another stream, time or event_id than its own"
        return DeadLetter(letter, time.time_ns(), row.topic, origin, cause, event.to_json().decode())
    cause = "unreadable: a rebuild found a stored record that is not a valid event"
    return DeadLetter(letter, time.time_ns(), row.topic, origin, cause, raw=row.record)


def rules_of(catalog: Catalog, stream: str) -> str:
    lifecycle = catalog.lifecycles.get(lifecycle_name(stream))
    return lifecycle.rules if lifecycle else ""


def from_the_start(head: Head | None, rules: str, counts: stored.Counts, rebuilds: int) -> Head:
    """A head that has all its stream's events pending. It outranks every row that has these counts."""
    was = head.pending if head else None
    pending = Pending(0, END_OF_TIME, rules, was.unannounced if was else END_OF_TIME, was.ahead if was else not head)
    head = head or replace(UNSEEN, seen=counts.changes, evicted=counts.evicted)
    rebuilds, rewrites = max(rebuilds, head.rebuilds, counts.rebuilds), max(head.rewrites, counts.changes - head.seen)
    return replace(head, rebuilds=rebuilds, rewrites=rewrites, pending=pending)


class _Refold:
    def __init__(self, database: Database, heads: Mapping[str, Head], announce: bool) -> None:
        self._database, self._catalog, self._announce = database, database.catalog, announce
        self._heads = {key: replace(head, rewrites=head.rewrites + 1, evicted=False) for key, head in heads.items()}
        self._evicted = {stream for stream, head in heads.items() if head.evicted}
        self._pending = {stream: head.pending for stream, head in heads.items() if head.pending}
        self._starts: dict[str, Start] = {}
        self._heaviest: dict[str, int] = {}
        self._met_at: int | None = None  # the stored position of the event after which nothing changes
        self._may_stop, self._last_position = False, 0
        self._result = Refolded()

    def _last_point(self, stream: str) -> Point | None:
        encoded = self._heads[stream].point
        return self._catalog.readable_point(stream, encoded) if encoded else None

    def _from_snapshot(self, stream: str, base: Point | None) -> Start | None:
        pending, last = self._pending[stream], self._last_point(stream)
        row = snapshot_at(self._database, stream, pending.start, pending.after_event) if pending.after_event else None
        row = row or (snapshot_before(self._database, stream, pending.start) if pending.start else None)
        point = row and self._catalog.readable_point(stream, row.snapshot)
        if not (row and point and last) or (base and row.time <= base.time):
            return None
        return Start(fold.with_beginnings(self._catalog.lifecycle_of(stream), point, last), row.event_id)

    def _has_met(self, step: Step) -> bool:
        row, point = step.stored, step.folded.point
        if not (row.snapshot and step.ends_instant and row.time > self._pending[row.stream].until):
            return False
        old = self._catalog.readable_point(row.stream, row.snapshot)
        # A position is lower than before only where strays have gone, and a shift cannot say that.
        if not old or point.position < row.position or self._last_position - row.position <= WORTH_STOPPING:
            return False
        return fold.lead_to_the_same(fold.with_beginnings(step.lifecycle, old, point), point)

    def _visit(self, step: Step) -> bool:
        rows, stream, point = self._result.rows, step.stored.stream, step.folded.point
        if self._may_stop and self._has_met(step):
            self._met_at = step.stored.position
        stops = self._met_at is not None or rows.weight >= pages.PAGE_BYTES
        # The next page, or the next late event, starts from the snapshot at which this page stops.
        snapshot = point.encode() if point.is_snapshot or step.left is None or (stops and step.left) else b""
        rows.version = self._version(stream)
        rows.add_folded(step.lifecycle, step.folded, step.stored.record, snapshot)
        self._heaviest[stream] = max(self._heaviest.get(stream, 0), len(step.stored.record))
        if self._announce and point.time >= self._pending[stream].unannounced:
            self._result.unannounced.append(step.folded)
        return stops

    def _version(self, stream: str) -> int:
        return self._heads[stream].version

    def _next_head(self, stream: str, reached: Reached) -> tuple[Head, Point | None]:
        head, pending, start = self._heads[stream], self._pending[stream], self._starts.get(stream)
        end, last = reached.end.point, self._last_point(stream)
        if not end.position:  # If nothing is left of it, readers must let it go.
            return (replace(head, evicted=True, point=b"", pending=None) if reached.is_whole else head), None
        lifecycle = self._catalog.lifecycle_of(stream)
        # The page's positions follow on from its start, so the shifts within it have been taken in.
        earlier = tuple(each for each in head.shifts if start and start.event_id and each[0] < start.point.time)
        later = tuple(each for each in head.shifts if each[0] > end.time)
        is_adopted = reached.is_whole or not last or (end.time >= last.time)
        point = fold.with_beginnings(lifecycle, last, end) if last and not is_adopted else end
        if reached.is_whole:
            head = replace(head, shifts=earlier, pending=None, rules=pending.rules)
        elif self._met_at is not None:
            head = replace(head, shifts=(*earlier, (end.time, end.position - self._met_at), *later), pending=None)
        else:
            ahead = pending.ahead or is_adopted
            until = END_OF_TIME if ahead else max(pending.until, end.time)
            unannounced = max(pending.unannounced, end.time)
            pending = Pending(reached.end.time, until, pending.rules, unannounced, ahead, reached.end.event_id)
            head = replace(head, shifts=earlier if is_adopted else earlier + later, pending=pending)
        closed, heaviest = lifecycle.closed(point.state), max(head.heaviest, self._heaviest.get(stream, 0))
        evicted = stream in self._evicted and closed and not head.pending
        return replace(head, point=point.encode(), closed=closed, evicted=evicted, heaviest=heaviest), point

    def page(self) -> Refolded:
        result, rows, streams = self._result, self._result.rows, sorted(self._heads)
        bases = stored.bases_of(self._database, streams)
        self._starts = {stream: Start(base) for stream, base in bases.items() if base}
        most = None
        if len(streams) == 1 and (start := self._from_snapshot(streams[0], bases.get(streams[0]))):
            self._starts[streams[0]] = start
        # Folding without the base would replace a state that may be right with one that is wrong.
        result.hopeless = bases.keys() - self._starts.keys()
        if not (streams := [stream for stream in streams if stream not in result.hopeless]):
            return result
        if len(streams) == 1 and (pending := self._pending[streams[0]]).until != END_OF_TIME:
            # Transitions in slots record their positions, so those streams never meet their stored state.
            is_slotted = self._catalog.lifecycle_of(streams[0]).in_hindsight
            self._may_stop = not is_slotted and len(self._heads[streams[0]].shifts) < MAX_SHIFTS
            self._last_position = last.position if (last := self._last_point(streams[0])) else 0
            most = FIRST_PAGE_EVENTS if pending.until == pending.start and not pending.after_event else None
        page = fold_page(self._database, streams, self._starts, self._visit, most=most)

        for stream, reached in page.reached.items():
            result.heads[stream], point = self._next_head(stream, reached)
            rows.version = self._version(stream)
            if point:
                rows.add_state(self._catalog.lifecycle_of(stream), stream, point, result.heads[stream].shifts)
            if point or reached.is_whole:
                page.extent.restated.append(stream)
            if result.heads[stream].point:
                rows.add_head(stream, result.heads[stream])
        outdated = derived_keys(self._database, page.extent) - rows.derived_keys()
        outdated |= {event_key(row.stream, row.time, row.event_id) for row in page.strays}
        for key in outdated:
            role, stream, time = key[0], key[4], key[5]
            if not (role in OF_EVENTS and (base := bases.get(stream)) and time <= base.time):  # Retention kept those.
                rows.version = self._version(stream)
                rows.retract([key])
        result.letters = [_set_aside(self._catalog, row, self._heads[row.stream].rebuilds) for row in page.strays]
        return result


def refold_page(database: Database, heads: Mapping[str, Head], announce: bool) -> Refolded:
    """The next page for pending streams. Several are all folded from their starts, and may not all be reached."""
    return _Refold(database, heads, announce).page()
