"""Decide what one receiver is owed. Pure: `advanced` takes a look, `owed` gives the news, `delivered` records it."""

from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from phaseline.notify.causes import folded
from phaseline.notify.routes import Route, patience
from phaseline.notify.troubles import CANNOT_SEE, Look, Sighting, Trouble
from schemas.times import HOUR, MINUTE, SECOND

# How long before the last look a trouble may have stirred, and still be news rather than history.
RECENT = 24 * HOUR
RECENT_IF_WATCHED = 30 * RECENT
SETTLE = 2 * SECOND  # from first sight, so that a second look finds what came with it
GATHER = 30 * SECOND  # the longest that news waits for more
LONGEST_RECOVERY = MINUTE
MAX_ENDED = 10_000  # that wait for a receiver which is down


class Entry(Struct, frozen=True, omit_defaults=True):
    trouble: Trouble
    seen: int  # first
    stood: bool = False  # for `after`, on fresh data
    told: bool = False
    gone: int | None = None  # when it was first missed
    over: bool = False  # it has stayed away
    retired: bool = False
    held: bool = False  # silenced, or not yet certain
    folded: int = 0  # when another trouble last stood for it. Its `after` begins anew from then

    @property
    def is_owed(self) -> bool:
        return not self.held and (self.over or (self.stood and not self.told and self.gone is None))


class Ledger(Struct, frozen=True, omit_defaults=True):
    entries: dict[str, Entry] = {}  # by the trouble's key
    looked: int | None = None  # the time of the last look that was not blind
    forgotten: int = 0  # ended troubles beyond MAX_ENDED


class News(Struct, frozen=True):
    entries: Sequence[Entry]
    forgotten: int = 0


def _is_news(sighting: Sighting, looked: int) -> bool:
    return sighting.stirred >= looked - (RECENT_IF_WATCHED if sighting.is_watched else RECENT)


def _due(entry: Entry, after: int) -> int:
    """When its beginning, or its end if it has gone, may be told."""
    if entry.gone is None:
        return max(max(entry.trouble.raised, entry.folded) + after, entry.seen + SETTLE)
    # What comes back sooner is flapping, and stays one trouble.
    return max(entry.gone + min(after, LONGEST_RECOVERY), max(entry.gone, entry.seen) + SETTLE)


def _sighted(entry: Entry | None, sighting: Sighting, look: Look, looked: int, after: int) -> Entry | None:
    trouble = sighting.trouble
    if sighting.ended is not None:
        if entry and entry.stood:
            return _missed(replace(entry, gone=entry.gone or sighting.ended), look, after)
        is_owed = sighting.ended > max(looked, trouble.raised + after) and not look.is_silenced(trouble)
        return Entry(trouble, look.time, stood=True, gone=sighting.ended, over=True) if is_owed else None
    if entry is None and not _is_news(sighting, looked):
        return None
    began_anew = trouble.since > looked and trouble.rule != CANNOT_SEE
    if entry is None or (began_anew and not entry.stood):
        entry = Entry(trouble, look.time)
    trouble = replace(trouble, since=entry.trouble.since, raised=min(trouble.raised, entry.trouble.raised))
    if sighting.is_folded:
        return Entry(trouble, look.time, held=True, folded=look.time)
    last_folded = look.time if entry.folded and entry.held else entry.folded
    entry = Entry(trouble, entry.seen, entry.stood, entry.told, folded=last_folded)
    if look.is_silenced(trouble):
        return replace(entry, stood=entry.told, held=True)
    if not (sighting.is_fresh or entry.stood):
        return replace(entry, held=True)
    return replace(entry, stood=entry.stood or look.time >= _due(entry, after))


def _missed(entry: Entry, look: Look, after: int) -> Entry | None:
    retired = look.is_retired(entry.trouble)
    if look.is_hidden(entry.trouble) and not retired:
        return entry if entry.over or (entry.stood and entry.gone is None) else replace(entry, held=True)
    if not entry.stood:
        return None
    entry = replace(entry, gone=entry.gone or look.time, retired=retired, held=look.is_silenced(entry.trouble))
    if entry.held and not entry.told:
        return None
    return replace(entry, over=entry.over or look.time >= _due(entry, after))


def advanced(ledger: Ledger, look: Look, routes: Sequence[Route]) -> Ledger:
    """The ledger after a look. `routes` are those that lead to this receiver."""
    told = {key: entry.seen for key, entry in ledger.entries.items() if entry.told}
    were_folded = {key for key, entry in ledger.entries.items() if entry.folded and not entry.told}
    look = folded(look, {key: entry.trouble for key, entry in ledger.entries.items()}, told, were_folded, routes)
    looked, entries = ledger.looked or look.time, dict[str, Entry]()
    for key in {**ledger.entries, **look.sightings}:
        sighting, entry = look.sightings.get(key), ledger.entries.get(key)
        after = patience(routes, (sighting or ledger.entries[key]).trouble)
        if after is None:
            continue
        entry = _sighted(entry, sighting, look, looked, after) if sighting else entry and _missed(entry, look, after)
        if entry:
            entries[key] = entry
    ended = sorted((entry.gone, key) for key, entry in entries.items() if entry.over and not entry.told)
    for _, key in ended[:-MAX_ENDED]:
        del entries[key]
    forgotten = ledger.forgotten + len(ended[:-MAX_ENDED])
    return Ledger(entries, ledger.looked if look.blind_because else look.time, forgotten)


def owed(ledger: Ledger, now: int, routes: Sequence[Route]) -> News | None:
    """All that is due, unless more will be within GATHER of the first."""
    ready, coming = list[tuple[int, Entry]](), list[int]()
    for _, entry in sorted(ledger.entries.items()):
        due = _due(entry, patience(routes, entry.trouble) or 0)
        if entry.is_owed:
            ready.append((due, entry))
        elif not entry.held and (not entry.stood or entry.gone is not None):
            coming.append(due)
    if not ready:
        return None
    deadline = min(due for due, _ in ready) + GATHER
    if any(now < due <= deadline for due in coming):
        return None
    return News([entry for _, entry in ready], ledger.forgotten)


def delivered(ledger: Ledger, news: News) -> Ledger:
    entries = dict(ledger.entries)
    for entry in news.entries:
        if entry.over:
            del entries[entry.trouble.key]
        else:
            entries[entry.trouble.key] = replace(entry, told=True)
    return Ledger(entries, ledger.looked)


def first_ledger(others: Iterable[Ledger]) -> Ledger:
    """For a new receiver. What was news to another and still stands is news to this one, however old it is by now."""
    standing = (entry for other in others for entry in other.entries.values() if not entry.over)
    return Ledger({entry.trouble.key: Entry(entry.trouble, entry.seen) for entry in standing})
