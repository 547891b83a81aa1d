"""The view `verdict_intervals`, `since` and the probes tell one story."""

import asyncio
import os
from collections import defaultdict
from itertools import pairwise
from random import Random

import httpx
import pytest
from prometheus_client import CollectorRegistry

from history.outages import record_outage, stored_outages
from history.read.verdicts import select_verdicts
from lifecycles.catalog import Catalog
from lifecycles.engine.head import END_OF_TIME, Head
from lifecycles.engine.selection import Selection
from lifecycles.findings.config import read_findings
from lifecycles.shipped import shipped_domains
from lifecycles.verdicts.policy import PROBES
from query_api.app import query_app
from query_api.state import recalled
from query_api.state.freshness import Freshness
from query_api.state.live_view import LiveView
from query_api.state.reader import Reader
from query_api.state.verdict_times import times_of
from schemas.times import HOUR, SECOND, format_time
from tests.support.inputs.events import START, admitted
from tests.support.inputs.verdicts import PIPELINES, POLICIES, SECONDS, drawn_events, drawn_outages
from tests.support.running.in_process import Keeper

ROUNDS = 6 * int(os.environ.get("PHASELINE_FUZZ", "1"))
STREAMS = {f"pipeline.{engine}.g.{name}": f"/api/v1/pipelines/{engine}/g/{name}" for engine, name in PIPELINES}
STREAM = "pipeline.e.g.p"


def intervals(database):
    """By id and probe: start, end, and the verdict."""
    found = defaultdict(list)
    for id_, probe, start, end, duration, *verdict in database.rows(
        "SELECT id, probe, toUnixTimestamp64Nano(start), toUnixTimestamp64Nano(end), duration_ns,"
        " passed, status, reason FROM phaseline.verdict_intervals ORDER BY start"
    ):
        assert duration == (end and end - start)
        found[id_, probe].append((start, end or END_OF_TIME, tuple(verdict)))
    return found


def covering(stays, time):
    return next((verdict for start, end, verdict in stays if start <= time < end), None)


def last_change(stays, time):
    so_far = [(start, verdict[0]) for start, _, verdict in stays if start <= time]
    return max([so_far[0][0], *(start for (_, was), (start, passed) in pairwise(so_far) if passed != was)])


class NoHistory:
    """Notes for which streams memory is not sure."""

    def __init__(self):
        self.asked = set()

    async def get(self, question, stamps, _):
        self.asked |= {(stream, question[1]) for stream in stamps}
        return {}


class Asker:
    def __init__(self, reader):
        self.reader, catalog = reader, reader.view.catalog
        app = query_app(reader, read_findings(catalog, None), asyncio.Event(), CollectorRegistry())
        self.client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://test")

    async def verdict(self, stream, probe, **parameters):
        body = (await self.client.get(f"{STREAMS[stream]}/{probe}", params=parameters)).json()
        return (body["passed"], body["status"], body["reason"]) if "passed" in body else None


async def agrees_as_events_come(database, events, stays, times):
    """Memory is given the events up to each time, and asked then."""
    catalog, by_stream, history = database.catalog, defaultdict(dict), NoHistory()
    for event in map(admitted, events):
        by_stream[event.stream][event.event_id] = event
    folds = {stream: catalog.fold_stream(stream, each.values()) for stream, each in by_stream.items()}
    view = LiveView(catalog)
    view.outages, asker = stored_outages(database), Asker(Reader(view, database, recalled=history))
    for time in times:
        view.freshness = lambda time=time: Freshness(time)
        for stream, folded in folds.items():
            for point in [each.point for each in folded if each.point.time <= time][-1:]:
                view.apply({stream: Head(0, point.position, False, False, point.encode())})
        for stream, probe in ((stream, probe) for stream in STREAMS if stream in view.heads for probe in PROBES):
            history.asked.clear()
            verdict = await asker.verdict(stream, probe)
            assert verdict == covering(stays[stream, probe], time), (stream, probe, time - START)
            if verdict:
                since = (await times_of(asker.reader, {stream: view.state(stream)}, probe))[stream].since
                assert history.asked or since == last_change(stays[stream, probe], time), (stream, probe, time - START)


async def agrees_in_the_past(reader, stays, times):
    asker = Asker(reader)
    for time, (stream, probe) in zip(times, sorted(stays), strict=False):
        verdict = await asker.verdict(stream, probe, at=format_time(time))
        assert verdict == covering(stays[stream, probe], time), (stream, probe, time - START)
        for asked, until in ((await reader.as_at(time), time), (reader, END_OF_TIME)) if verdict else ():
            since = (await times_of(asked, {stream: await asked.state(stream)}, probe))[stream].since
            assert since == last_change(stays[stream, probe], until), (stream, probe, until - START)


@pytest.fixture
def with_policies(database, monkeypatch):
    monkeypatch.setattr(recalled, "PATIENCE_SECONDS", 60)
    return lambda policies: monkeypatch.setattr(database, "catalog", Catalog(shipped_domains(policies)))


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_at_any_instant_the_interval_is_the_probes_answer(database, with_policies, seed):
    events, random = drawn_events(seed), Random(seed)
    with_policies(random.choice(POLICIES))
    keeper = Keeper(database)
    for part in range(3):
        keeper.commit(*events[part::3])
    if seed % 2:  # The config file changes.
        with_policies(random.choice(POLICIES))
        keeper = Keeper(database)
        keeper.catch_up()
    for outage in drawn_outages(seed):
        record_outage(database, *outage)
    keeper.view.outages, stays = stored_outages(database), intervals(database)

    for each in stays.values():
        assert all(one[0] < one[1] == other[0] and one[2] != other[2] for one, other in pairwise(each))
    edges = {start for each in stays.values() for start, _, _ in each}
    seconds = range(START, START + (SECONDS + 10) * SECOND, SECOND)
    times = sorted({*edges, *(edge - 1 for edge in edges), *seconds})
    asyncio.run(agrees_as_events_come(database, events, stays, times))
    asyncio.run(
        agrees_in_the_past(Reader(keeper.view, database), stays, random.sample(sorted(edges), min(4, len(edges))))
    )

    start, end = sorted(random.sample(times, 2))
    selection, retired = Selection(*database.catalog.kinds["pipeline"]), list(keeper.view.retirements)
    read = select_verdicts(database, selection, PROBES, start, end, START + HOUR, list(STREAMS), retired)
    assert [(each.stream, each.probe, each.start, each.end or END_OF_TIME, each[4:7]) for each in read] == [
        (*key, *stay) for key in sorted(stays) for stay in stays[key] if stay[0] < end and stay[1] > start
    ]
    assert keeper.differences() == []
