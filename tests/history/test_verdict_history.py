"""The view `verdict_intervals`, `since` and the probes tell one story."""

import asyncio
from collections import defaultdict
from itertools import pairwise
from random import Random
from time import time_ns

import httpx
import pytest
from prometheus_client import CollectorRegistry

from history.outages import record_outage, stored_outages
from history.read.verdicts import Verdicts
from history.schema.views.verdicts import HORIZON
from lifecycles.catalog import Catalog
from lifecycles.engine.head import END_OF_TIME, Head
from lifecycles.engine.selection import Selection
from lifecycles.findings.config import read_findings
from lifecycles.pipeline.policy import DEFAULT_POLICY
from lifecycles.shipped import shipped_domains
from lifecycles.verdicts.policy import PROBES
from phaseline.runtime.data_folder import last_served, set_last_served
from query_api.app import query_app
from query_api.state import recalled
from query_api.state.freshness import Freshness
from query_api.state.live_view import LiveView
from query_api.state.reader import Reader
from query_api.state.verdict_times import times_of
from schemas.errors import Unavailable
from schemas.keys import stream_names
from schemas.times import HOUR, SECOND, format_time
from tests.processors.test_erasing import erase
from tests.processors.test_retention import keeping_after
from tests.support.inputs import workload_lives
from tests.support.inputs.events import START, admitted, at, core_event
from tests.support.inputs.mutation import FUZZ
from tests.support.inputs.verdicts import PIPELINES, POLICIES, SECONDS, drawn_events, drawn_outages
from tests.support.running.in_process import Keeper, plant
from tests.support.running.servers import command

ROUNDS = 2 * FUZZ
STREAMS = {
    "pipeline": [f"pipeline.{engine}.g.{name}" for engine, name in PIPELINES],
    "workload": workload_lives.STREAMS,
}
JUDGED = [stream for streams in STREAMS.values() for stream in streams]
DRAWN = {"pipeline": (drawn_events, POLICIES), "workload": (workload_lives.drawn_events, workload_lives.POLICIES)}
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
        lifecycle = self.reader.view.catalog.lifecycle_of(stream)
        names = dict(zip(lifecycle.names, stream_names(stream), strict=True))
        names = {name: value for name, value in names.items() if name not in ("controller", "uid")}
        body = (
            await self.client.get(f"/api/v1/{probe}", params={"kind": lifecycle.name, **names, **parameters})
        ).json()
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
        for stream, probe in ((stream, probe) for stream in JUDGED if stream in view.heads for probe in PROBES):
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


@pytest.mark.parametrize("kind", DRAWN)
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.system) for seed in range(1, ROUNDS))])
def test_at_any_instant_the_interval_is_the_probes_answer(database, with_policies, seed, kind):
    draw, policies = DRAWN[kind]
    events, random = draw(seed), Random(seed)
    with_policies(random.choice(policies))
    keeper = Keeper(database)
    for part in range(3):
        keeper.commit(*events[part::3])
    if seed % 2:  # The config file changes.
        with_policies(random.choice(policies))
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

    selection, time = Selection(*database.catalog.kinds[kind]), random.choice(times)
    verdicts = Verdicts(database, selection, PROBES, START + HOUR, list(keeper.view.retirements))
    read = verdicts.covering(STREAMS[kind], time)
    assert {key: (each.start, each.end, each[4:]) for key, each in read.items()} == {
        key: stay for key, own in stays.items() for stay in own if stay[0] <= time < stay[1]
    }
    assert keeper.differences() == []


@pytest.mark.parametrize("seed", range(1, ROUNDS))
def test_retention_changes_no_later_verdict(database, seed):
    keeper = Keeper(database)
    keeper.commit(*drawn_events(seed))
    before = intervals(database)
    keeper.catch_up(keeping_after(Random(seed).randrange(10, 30)))
    [(horizon,)] = database.rows(f"SELECT {HORIZON}")
    assert horizon > START
    assert intervals(database) == {
        key: [(max(start, horizon), end, verdict) for start, end, verdict in stays if end > horizon]
        for key, stays in before.items()
    }


def ready_then_failed():
    steps = [(0, "Admitted"), (1, "Ready"), (20, "RuntimeError"), (21, "StartRequested"), (22, "RuntimeError")]
    return [core_event(second, event_type) for second, event_type in steps]


def beat(second, ttl=5, **word):
    return {"time": at(second), "type": "Heartbeat", "engine": "e", "ttl": ttl, **word}


def readiness(database):
    """From which second on, with what status and reason."""
    stays = intervals(database)[STREAM, "readyz"]
    return [(round((start - START) / SECOND), status, reason) for start, _, (_, status, reason) in stays]


def since(reader, probe="readyz"):
    times = asyncio.run(times_of(reader, {STREAM: reader.view.state(STREAM)}, probe))[STREAM]
    return [round((time - START) / SECOND) for time in times]


def test_every_gap_of_an_observer_is_unknown_time(database):
    Keeper(database).commit(*ready_then_failed()[:2], *(beat(second, source="watcher") for second in range(0, 70, 10)))
    gaps = [(second, "unknown" if second % 10 else "ok", "QuorumMet") for second in range(5, 70, 5)]
    assert readiness(database) == [(0, "failed", "QuorumNotMet"), (1, "ok", "QuorumMet"), *gaps]


def test_restarts_in_a_row_are_not_an_engines_silence(database):
    keeper = Keeper(database)
    keeper.commit(*ready_then_failed()[:2], beat(2))
    for first, last in ((4, 20), (22, 100), (110, 200)):  # Only before the last was there time for a heartbeat.
        record_outage(database, START + first * SECOND, START + last * SECOND)
    assert readiness(database)[2:] == [(7, "unknown", "QuorumMet"), (105, "failed", "EngineSilent")]
    keeper.view.outages = stored_outages(database)
    assert since(Reader(keeper.view, None)) == [105, 2]


def test_a_retry_or_a_silence_does_not_restart_since(database):
    keeper = Keeper(database)
    keeper.commit(*ready_then_failed(), beat(0, ttl=30))
    reader = Reader(keeper.view, None)  # Memory is enough.
    assert (since(reader), since(reader, "livez")) == ([20, 22], [0, 22])
    keeper.commit(beat(50, ttl=2**30), *(core_event(40, each) for each in ("StartRequested", "Admitted", "Ready")))
    assert since(reader) == [50, 50]


def test_since_is_estimated_while_history_is_down_and_asked_for_once(database, with_policies, monkeypatch):
    def fail(*_):
        raise Unavailable("down")

    keeper, other = Keeper(database), [core_event(0, "Admitted", 1), core_event(1, "Ready", 1)]
    retired = retirement(25, "Retired", f"{STREAM}.core.0")
    again = [core_event(30, "RuntimeError", 1), *(core_event(35, each, 1) for each in ("StartRequested", "Admitted"))]
    keeper.commit(*ready_then_failed(), *other, retired, *again, core_event(36, "Ready", 1))
    reader, answers = Reader(keeper.view, database), []
    for rows in (fail, database.rows, fail):
        monkeypatch.setattr(database, "rows", rows)
        answers.append(since(reader)[0])
    assert answers == [25, 36, 36]


def retirement(second, event_type, entity_id=STREAM):
    return {"time": at(second), "type": event_type, "engine": "e", "attributes": {"id": entity_id}}


@pytest.mark.parametrize(
    ("events", "second"),
    [
        ([retirement(10, "Retired")], 10),
        ([retirement(10, "Retired"), retirement(20, "RetirementLifted")], 20),
        ([retirement(10, "Retired", "pipeline.e"), retirement(20, "Retired")], 10),
        ([beat(2), retirement(10, "Retired")], 7),
        ([beat(2), retirement(10, "Retired"), retirement(20, "RetirementLifted")], 7),
        ([core_event(5, "RuntimeError"), retirement(10, "Retired"), retirement(20, "RetirementLifted")], 5),
    ],
)
@pytest.mark.system
def test_since_follows_a_retirement_or_a_lift_without_history(database, events, second):
    keeper = Keeper(database)
    keeper.commit(*ready_then_failed()[:2], *events)
    assert since(Reader(keeper.view, database, recalled=NoHistory()))[0] == second
    assert round((last_change(intervals(database)[STREAM, "readyz"], END_OF_TIME) - START) / SECOND) == second


def test_since_does_not_keep_what_history_said_under_the_old_policies(database, with_policies):
    Keeper(database).commit(*ready_then_failed()[:3], retirement(50, "Retired"))
    with_policies([DEFAULT_POLICY.overridden({"ready_if": "Failed"})])
    keeper = Keeper(database)
    reader = Reader(keeper.view, database)
    asyncio.run(keeper.view.refolds.count(database))
    assert since(reader)[0] == 50
    keeper.catch_up()
    asyncio.run(keeper.view.refolds.count(database))
    assert since(reader)[0] == 50


def test_new_policies_outdate_only_the_history_of_verdicts_even_if_they_are_taken_back(database, with_policies):
    Keeper(database).commit(*ready_then_failed()[:2])
    with_policies([DEFAULT_POLICY.overridden({"ready_if": "Failed"})])
    keeper = Keeper(database)
    keeper.commit(*ready_then_failed())
    asyncio.run(keeper.view.refolds.count(database))
    assert keeper.view.refolds.why_stale(STREAM) is None
    assert "policies have changed" in keeper.view.refolds.why_stale(STREAM, of_verdicts=True)
    with_policies([])
    Keeper(database).catch_up()
    assert [each[:2] for each in readiness(database)] == [(0, "failed"), (1, "ok"), (20, "failed")]


def test_retention_cuts_the_history_and_new_policies_apply_to_the_rest(database, with_policies):
    keeper = Keeper(database)
    keeper.commit(*ready_then_failed(), beat(2), beat(10, ttl=2**30))
    keeper.catch_up(keeping_after(15))
    assert readiness(database) == [(10, "ok", "QuorumMet"), (20, "failed", "QuorumNotMet")]
    assert database.rows("SELECT min(time) FROM phaseline.private_history WHERE role = 'spell'") == [
        (START + 20 * SECOND,)
    ]
    with_policies([DEFAULT_POLICY.overridden({"ready_if": "Failed"})])
    keeper = Keeper(database)
    keeper.catch_up()
    assert [each[:2] for each in readiness(database)] == [(10, "failed"), (20, "ok"), (21, "failed"), (22, "ok")]
    assert keeper.differences() == []


def test_erasing_a_source_or_a_pipeline_takes_it_out_of_the_history(database):
    keeper = Keeper(database)
    keeper.commit(*ready_then_failed(), beat(2))
    assert readiness(database)[-1] == (7, "failed", "EngineSilent")
    erase(keeper, "source.pipeline.e.")
    assert readiness(database)[-1] == (20, "failed", "QuorumNotMet")
    erase(keeper, STREAM)
    assert not intervals(database)


def test_an_interval_is_whole_however_far_it_goes_beyond_the_range(database):
    day = 24 * 3600
    Keeper(database).commit(*ready_then_failed()[:2], core_event(90 * day, "RuntimeError"))
    verdicts = Verdicts(database, Selection(*database.catalog.kinds["pipeline"]), PROBES, time_ns(), [])
    assert [each[1:4] for _, each in sorted(verdicts.covering([STREAM], START + 45 * day * SECOND).items())] == [
        ("livez", START, END_OF_TIME),
        ("readyz", START + SECOND, START + 90 * day * SECOND),
    ]


@pytest.mark.parametrize("role", ["spell", "last_spell"])
def test_verify_finds_a_wrong_spell_and_a_rebuild_mends_it(database, role):
    keeper = Keeper(database)
    keeper.commit(*ready_then_failed())
    plant(database, "'Wrong' AS reason", f"role = '{role}'")
    assert keeper.differing() == {STREAM}
    keeper.rebuild()
    assert keeper.differences() == []


@pytest.mark.system
def test_each_of_our_own_outages_is_remembered(launch):
    launch("up", "--data-dir", "data").stop()
    heard = time_ns()  # during the first of two
    launch("up", "--data-dir", "data").stop()
    server = launch("up", "--data-dir", "data")
    server.post(*ready_then_failed()[:2], beat(0, ttl=1) | {"time": format_time(heard)})
    excused = server.get("pipelines/e/g/p/readyz", at=format_time(heard + SECOND + 1)).json()
    assert (excused["passed"], excused["status"]) == (True, "unknown")
    assert ("unknown",) in server.sql("SELECT status FROM verdict_intervals WHERE probe = 'readyz'")


@pytest.mark.system
def test_the_time_since_a_backup_is_not_an_engines_silence(launch, tmp_path):
    server = launch("up", "--data-dir", "data")
    server.post(*ready_then_failed()[:2], beat(0, ttl=600) | {"time": format_time(time_ns() - HOUR)})
    server.stop()
    set_last_served(tmp_path / "data", time_ns() - HOUR)
    for verb, folder in (("backup", "data"), ("restore", "copy")):
        assert command(verb, tmp_path / "file", "--data-dir", tmp_path / folder).returncode == 0
    assert time_ns() - HOUR < last_served(tmp_path / "copy") < (tmp_path / "file").stat().st_mtime_ns
    server = launch("up", "--data-dir", "copy")
    [summed] = server.items("availability")
    assert summed["failed_ns"] == 0 < summed["unknown_ns"]
