"""Answer a list that is ordered by time, narrowed or counted, which a walk through its first streams cannot."""

from collections import Counter
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, field, replace

from history.read.entities import Days, forms_at
from history.read.ranked import StoredForms
from lifecycles.engine.model import Entity
from lifecycles.engine.order import BY_STREAM, Order, Place
from lifecycles.engine.selection import Selection
from query_api.event_loop import from_history, without_blocking
from query_api.state.freshness import Freshness
from query_api.state.joins import joined
from query_api.state.reader import ONLY_MEMORY, Reader
from schemas.errors import Unavailable

Found = tuple[str, Entity]  # with its stream


@dataclass(frozen=True)
class Asked:
    selection: Selection
    limit: int
    order: Order = BY_STREAM
    after: Place | None = None
    with_totals: bool = False
    candidates: Days | None = None  # If given, no other entity has a stored form that fits


@dataclass
class Listing:
    """It keeps only what may yet be on the page, however much it is offered."""

    asked: Asked
    freshness: Freshness
    found: list[Found] = field(default_factory=list)
    totals: Counter[str] = field(default_factory=Counter)  # by state, for all pages

    def offer(self, stream: str, entity: Entity) -> None:
        order = self.asked.order
        if order.follows(order.place(stream, entity), self.asked.after):
            self.found.append((stream, entity))
            if len(self.found) > 4 * self.asked.limit:
                self.cut()

    def cut(self) -> None:
        order = self.asked.order
        self.found.sort(key=lambda pair: order.place(*pair), reverse=order.descending)
        del self.found[self.asked.limit :]


async def _wanted(reader: Reader, listing: Listing, entities: Iterable[Found]) -> AsyncIterator[Found]:
    async for stream, alone in without_blocking(entities):
        if listing.asked.selection.wants(stream, entity := joined(alone, reader.view, listing.freshness.as_of)):
            yield stream, entity


async def _from_states(reader: Reader, listing: Listing, with_evicted: bool) -> None:
    selection, view, now = listing.asked.selection, reader.view, listing.freshness.as_of
    entities = reader.entities_for(selection)
    async for stream, state in reader.states(selection, with_evicted):
        for alone in entities(stream, state):
            if alone.kind == selection.kind.name and selection.wants(stream, entity := joined(alone, view, now)):
                listing.totals[entity.state] += 1
                listing.offer(stream, entity)


async def _provisional(reader: Reader, forms: StoredForms) -> Iterable[Found]:
    """As they were at the reader's time."""
    view, kind, lifecycle = reader.view, forms.selection.kind, forms.selection.lifecycle
    found: list[Found] = []
    in_memory = set[str]()
    if kind.join and reader.at is None:  # These are the open ones, most of which memory has.
        async for stream in without_blocking(forms.selection.among(list(view.heads))):
            if entities := view.entities(stream):
                in_memory.add(stream)
                found += [(stream, each) for each in entities if not each.closed and each.kind == kind.name]
    rows = await from_history(forms.provisional, in_memory)
    if reader.at is None or not lifecycle.in_hindsight:
        return found + await from_history(lambda: list(forms_at(reader.database, rows, reader.at)))
    ids, states = {row[5] for row in rows}, await reader.states_of(sorted({row[0] for row in rows}))
    return ((stream, each) for stream, state in states for each in lifecycle.entities(stream, state) if each.id in ids)


async def _from_rows(reader: Reader, listing: Listing) -> None:
    asked = listing.asked
    forms = StoredForms(reader.database, asked.selection, reader.at)
    # These come first, so an entity that closes meanwhile is met twice rather than never.
    others = {pair[1].id: pair async for pair in _wanted(reader, listing, await _provisional(reader, forms))}
    if asked.candidates is None:
        final = await from_history(forms.first, asked.order, asked.after, asked.limit)
    else:
        final = await from_history(forms.final_among, asked.candidates)
    others_and_final = others | {pair[1].id: pair async for pair in _wanted(reader, listing, final)}
    async for pair in without_blocking(others_and_final.values()):
        listing.offer(*pair)
    if asked.candidates is not None:
        listing.totals.update(entity.state for _, entity in others_and_final.values())
    elif asked.with_totals:
        listing.totals, uncounted = await from_history(forms.count)
        listing.totals.update(others[each][1].state for each in others.keys() & uncounted)


def _is_in_rows(reader: Reader, selection: Selection) -> bool:
    """Of a kind that does not pile up, rows have only the present."""
    if reader.needs_verdicts(selection) or selection.lifecycle.in_background or selection.narrowing.failing is not None:
        return False
    return selection.kind.listed_from_history or reader.at is None


async def list_of(reader: Reader, asked: Asked) -> Listing:
    """One page, in order. Its `totals` hold only if they were asked for."""
    selection, view = asked.selection, reader.view
    if asked.order == BY_STREAM and not (selection.narrowing or asked.with_totals):
        rest = replace(selection, after=asked.after[1:]) if asked.after else selection
        found, freshness = await reader.select(rest, asked.limit)
        return Listing(asked, freshness, found)
    listing = Listing(asked, view.freshness())
    try:
        await (_from_rows(reader, listing) if _is_in_rows(reader, selection) else _from_states(reader, listing, True))
    except Unavailable:
        if reader.at is not None:
            raise
        listing = Listing(asked, replace(listing.freshness, stale_because=ONLY_MEMORY))
        await _from_states(reader, listing, with_evicted=False)
    listing.cut()
    freshness = reader.freshness_of(selection, listing.found, listing.freshness)
    listing.found, listing.freshness = await reader.in_full(listing.found, freshness)
    return listing
