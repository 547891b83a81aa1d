"""Since when a verdict has stood, and the last word behind it.

Memory nearly always knows. Where it cannot be sure, history is asked, and memory's estimate stands if that is slow.
"""

import asyncio
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any, NamedTuple

from history.read.past import points_at
from history.read.streams import heads_of
from history.read.verdicts import Verdicts
from lifecycles.builtin.heartbeats import SOURCE, Contact
from lifecycles.builtin.retirement import Retirements, lineage
from lifecycles.engine.fold import Point
from lifecycles.engine.head import END_OF_TIME
from lifecycles.engine.model import Lifecycle
from lifecycles.engine.selection import Selection
from lifecycles.verdicts.judge import Judge
from lifecycles.verdicts.outlook import PASSED
from lifecycles.verdicts.policy import PROBES, Probe
from lifecycles.verdicts.since import NO_LOSSES, Heard, Losses, Since, losses_of, since_of, turned_by
from query_api.event_loop import from_history
from query_api.state.live_view import LiveView
from query_api.state.reader import Reader
from schemas.keys import owner_of, stream_names
from schemas.times import SECOND


class Times(NamedTuple):
    since: int  # when `passed` last changed
    last_heard: int  # the latest event or heartbeat behind the verdict


class _Owner(NamedTuple):
    losses: Losses
    last_heard: int


async def _points(reader: Reader, streams: Collection[str], sources: Collection[str]) -> Mapping[str, Point]:
    present, wanted = reader.present or reader.view, (*streams, *sources)
    if reader.at is None:
        points = {stream: point for stream in wanted if (point := present.point(stream))}
        if missing := [stream for stream in streams if stream not in points]:
            heads = await asyncio.to_thread(heads_of, reader.database, missing)
            points |= {stream: present.catalog.decode_point(stream, head.point) for stream, head in heads.items()}
        return points
    heads = {stream: present.heads[stream] for stream in wanted if stream in present.heads}
    heads |= await from_history(heads_of, reader.database, [stream for stream in wanted if stream not in heads])
    return await from_history(points_at, reader.database, heads, reader.at)


def _owner(view: LiveView, lifecycle: Lifecycle[Any, Any], name: str, points: Mapping[str, Point], now: int) -> _Owner:
    def heard(stream: str) -> Heard:
        above = filter(None, map(view.retirements.get, lineage(stream))) if view.retirements else ()
        return Heard(points[stream].spells[0], list(above))

    by_subject = [
        [heard(stream) for stream in streams if stream in points and points[stream].spells]
        for streams in view.sources(lifecycle, name)
    ]
    source, _ = view.contact(lifecycle, name, now)
    return _Owner(losses_of(by_subject, now, view.outages), source.last_heard if source else 0)


def _from_memory(view: LiveView, judge: Judge[Any], stream: str, point: Point, probe: Probe, losses: Losses) -> Since:
    memo, state = view.memo(stream, point.state), point.state
    if "opened" not in memo:
        memo["opened"] = judge.subject(stream, state, judge.policy(stream, state)[0]).opened
        # While a stream waits to be folded under new policies, its spells are those of the old ones.
        memo["spells"] = judge.spells(stream, point.spells, state, point.time)
    opened, spell = memo["opened"], memo["spells"][PROBES.index(probe)]
    own = since_of(spell.state == PASSED, spell.since or opened, opened, losses)
    if not (near := view.retirements_near(stream)):
        return own
    if all(each.lifted and each.time < own.time for each in near.values()):
        return own
    passes = partial(_passes, judge, stream, state, probe, "silent" if losses.lasts else "good")
    return Since(max(own.time, turned_by(near, passes)), False)


def _passes(judge: Judge[Any], stream: str, state: Any, probe: Probe, contact: Contact, retired: Retirements) -> bool:
    return judge.verdict(stream, state, judge.policy(stream, state)[0], probe, contact, retired).passed


async def _times(reader: Reader, states: Mapping[str, Any], probe: Probe) -> tuple[dict[str, Times], bool]:
    """And whether memory was sure of them all."""
    view, now = reader.view, reader.view.freshness().as_of
    lifecycle = view.catalog.lifecycle_of(next(iter(states)))
    judge = next(view.catalog.judges[kind.name] for kind in lifecycle.kinds if kind.name in view.catalog.judges)
    names = {owner: stream_names(owner)[0] for owner in set(map(owner_of, states))}
    sources = {stream for name in names.values() for each in view.sources(lifecycle, name) for stream in each}
    points = await _points(reader, states, sources)
    owners = {key: _owner(view, lifecycle, name, points, now) for key, name in names.items()}

    # Until a refold is done, history has the verdicts of older policies or of fewer events, which must not be kept.
    are_sources_folded = not view.refolds.why_stale(f"{SOURCE.name}.")
    times, unsure, is_sure = {}, {}, True
    for stream, state in states.items():
        point = points.get(stream) or Point(0, 0, (), state)  # It may have been erased meanwhile.
        owner = owners[owner_of(stream)]
        losses = owner.losses if probe == "readyz" else NO_LOSSES
        since = _from_memory(view, judge, stream, point, probe, losses)
        times[stream] = Times(since.time, max(point.time, owner.last_heard))
        is_sure &= since.is_sure
        if not since.is_sure and are_sources_folded and not view.refolds.why_stale(stream, of_verdicts=True):
            unsure[stream] = (point.position, point.time, losses.spans, view.retirement_changes)
    if not unsure:
        return times, is_sure

    kind = judge.terms.kind
    verdicts = Verdicts(reader.database, Selection(*view.catalog.kinds[kind]), [probe], now, list(view.retirements))
    ask = partial(verdicts.last_changes, at=reader.at)
    changes = await (
        reader.recalled.get((kind, probe), unsure, ask) if reader.at is None else from_history(ask, unsure)
    )
    return times | {stream: times[stream]._replace(since=since) for stream, since in changes.items()}, False


async def times_of(reader: Reader, states: Mapping[str, Any], probe: Probe) -> dict[str, Times]:
    """For streams of one lifecycle that have a subject. Raises Unavailable only for the past, or for evicted ones."""
    return (await _times(reader, states, probe))[0]


async def times_of_one(reader: Reader, stream: str, state: Any, probe: Probe) -> Times:
    """As `times_of`. The answer is kept until the stream or a source changes, or a heartbeat runs out."""
    view, now = reader.view, reader.view.freshness().as_of
    sources = view.sources(view.catalog.lifecycle_of(stream), stream_names(stream)[0])
    versions = {each: view.heads[each].version for streams in sources for each in streams}
    memo: dict[Any, tuple[dict[str, int], int, Times]] = view.memo(stream, state)
    if (kept := memo.get(("times", probe))) and kept[0] == versions and now <= kept[1]:
        return kept[2]
    due = min((each.last_heard + each.ttl * SECOND for each in map(view.state, versions)), default=END_OF_TIME)
    times, is_sure = await _times(reader, {stream: state}, probe)
    if is_sure and now <= due:
        memo["times", probe] = (versions, due, times[stream])
    return times[stream]
