"""Since when a probe has passed or failed, as far as the spells in memory can tell."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from lifecycles.builtin.heartbeats import KEPT_SPELLS, Outages, Source, excused_until, last_word, speaker
from lifecycles.builtin.retirement import Retirement, Retirements
from lifecycles.engine.head import END_OF_TIME
from lifecycles.engine.spells import Spell
from schemas.times import SECOND


class Heard(NamedTuple):
    """One source."""

    spell: Spell
    retirements: Sequence[Retirement]  # of it, and of what it is under


class Losses(NamedTuple):
    """When an owner was unreachable or silent. Before `sure_from`, only history knows."""

    spans: tuple[tuple[int, int], ...] = ()  # in order, and apart
    sure_from: int = 0

    @property
    def lasts(self) -> bool:
        return bool(self.spans) and self.spans[-1][1] == END_OF_TIME


class Since(NamedTuple):
    time: int
    is_sure: bool


NO_LOSSES = Losses()
_MOST_UNDONE = 8  # Each costs a count of the members.


def _may_be_lost(spell: Spell, now: int) -> bool:
    is_doubted = any(each.flagged or each.state != "reachable" for each in spell.earlier)
    return bool(is_doubted or spell.since or spell.state != "reachable" or (spell.flagged and now > spell.due))


def _source_at(heard: Heard, time: int) -> Source | None:
    spell = next((each for each in (heard.spell, *reversed(heard.spell.earlier)) if each.start <= time), None)
    if not spell or any(not each.lifted and spell.heard <= each.time <= time for each in heard.retirements):
        return None
    ttl = (spell.due - spell.heard) // SECOND
    return Source(spell.state, last_heard=spell.heard, ttl=ttl, speaks_for_itself=spell.flagged)


def _is_lost(by_subject: Sequence[Sequence[Heard]], time: int, outages: Outages) -> bool:
    for heard in by_subject:
        if sources := [source for each in heard if (source := _source_at(each, time))]:
            return last_word(*speaker(sources, time, outages)) != "good"
    return False


def _turns(heard: Heard, outages: Outages) -> list[int]:
    turns = [each.time for each in heard.retirements]
    for spell in (*heard.spell.earlier, heard.spell):
        turns += [spell.start, spell.due + 1, excused_until(spell.heard, spell.due, outages) + 1]
    return turns


def _sure_from(heard: Heard, is_alone: bool, outages: Outages) -> int:
    spell = heard.spell
    # Of a retirement that was ended or repeated, memory has neither the whole span nor the heartbeat that ended it.
    unsure = [
        each.time
        if each.lifted or each.time >= spell.heard
        else spell.start
        if each.time < spell.start
        else spell.heard
        for each in heard.retirements
        if each.lifted or each.opened < each.time or each.time < spell.heard
    ]
    if not is_alone and len(spell.earlier) == KEPT_SPELLS:
        unsure.append(spell.earlier[0].start)
    if spell.since:
        is_loss = is_alone and not (spell.flagged and outages)
        unsure.append(spell.since - is_loss)
    return max(unsure, default=0)


def losses_of(by_subject: Sequence[Sequence[Heard]], now: int, outages: Outages) -> Losses:
    """From the sources of each subject that may speak for an owner, nearest first."""
    sources = [each for heard in by_subject for each in heard]
    if not any(_may_be_lost(each.spell, now) for each in sources):
        return NO_LOSSES
    forgotten = max(each.spell.since for each in sources)
    spans = [(forgotten - 1, forgotten)] if forgotten else []
    starts = {spell.start for each in sources for spell in (*each.spell.earlier, each.spell)}
    turns = sorted({turn for each in sources for turn in _turns(each, outages) if turn <= now} | starts)
    for start, end in zip(turns, [*turns[1:], END_OF_TIME], strict=True):
        if start >= forgotten and _is_lost(by_subject, start, outages):
            spans.append((spans.pop()[0] if spans and spans[-1][1] == start else start, end))
    return Losses(tuple(spans), max(_sure_from(each, len(sources) == 1, outages) for each in sources))


def since_of(is_met: bool, changed: int, opened: int, losses: Losses) -> Since:
    """For a probe that fails while contact is lost. Its own events have said `is_met` since `changed`."""
    start, end = losses.spans[-1] if losses.spans else (0, 0)
    if is_met and not losses.lasts:
        return Since(max(changed, end), max(changed, end) >= losses.sure_from)
    if not is_met:
        start = next((start for start, end in losses.spans if start < changed <= end), changed)
    # Failures can follow on from each other, further back than the fold remembers.
    is_whole = changed == opened or (changed < start if is_met else changed == start)
    since = max(start, opened)
    return Since(since, is_whole and (since > losses.sure_from or (since == opened and not is_met)))


def turned_by(retirements: Retirements, passes: Callable[[Retirements], bool]) -> int:
    """An estimate of when a retirement or a lift last turned a verdict, or 0. It undoes them, the latest first."""
    passed = passes(retirements)
    for time in sorted({each.time for each in retirements.values()}, reverse=True)[:_MOST_UNDONE]:
        before = {
            key: each if each.time < time else replace(each, lifted=not each.lifted)
            for key, each in retirements.items()
        }
        if passes(before) != passed:
            return time
    return 0
