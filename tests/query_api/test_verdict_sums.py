"""On seeded sets of events, `/verdicts`, the view, the probes and `/availability` agree with a plain recount."""

from collections import Counter, defaultdict
from itertools import groupby, pairwise
from random import Random

import pytest

from lifecycles.engine.head import Head
from lifecycles.verdicts.policy import PROBES
from query_api.state.freshness import Freshness
from query_api.state.live_view import LiveView
from query_api.verdicts.answers import Answers
from schemas.keys import stream_names
from schemas.times import SECOND, format_time, parse_time
from tests.lifecycles.stores import STATES
from tests.support.inputs.events import START, at
from tests.support.inputs.mutation import FUZZ
from tests.support.inputs.verdicts import POLICIES, drawn_events
from tests.support.running.verdict_asker import NOW, SUMS, Asker, catalog_with, said

ROUNDS = 2 * FUZZ


def of_stores_and_gates(random):
    def seconds(count):
        return [random.randrange(0, 60, 2) for _ in range(count)]

    events = [said(second, random.choice(STATES), gate="g") for second in seconds(10)]
    events += [
        said(each, random.choice(STATES), region="r", store="s", till=random.choice("abc")) for each in seconds(15)
    ]
    for owner in ({"gate": "g"}, {"region": "r"}):
        word = {**owner, "source": random.choice(["", "collector"]), "ttl": 9}
        events += [said(second, "Heartbeat", **word, reachable=random.random() < 0.8) for second in seconds(6)]
    targets = ["gate.g", "store.r", "store.r.s.till.a"]
    return events + [
        said(each, "Retired", engine="e", attributes={"id": random.choice(targets)}) for each in seconds(4)
    ]


def verdict_of(body):
    return body["passed"], body["status"], body["reason"]


def judged_afresh(catalog, events):
    """By id and probe, (start, end, the probe's body) between each two instants at which a verdict could change."""
    by_stream, view, found = defaultdict(dict), LiveView(catalog), defaultdict(list)
    for event in events:
        by_stream[event.stream][event.event_id] = event
    points = [(key, each.point) for key, own in by_stream.items() for each in catalog.fold_stream(key, own.values())]
    edges = {each.time for each in events} | {each.time + each.record.ttl * SECOND + 1 for each in events}
    for start, end in pairwise(sorted({*edges, START + NOW * SECOND})):
        view.freshness = lambda start=start: Freshness(start)
        view.apply(
            {key: Head(0, each.position, False, False, each.encode()) for key, each in points if each.time == start}
        )
        for stream in view.heads:
            judge, state = catalog.judges.get(stream.partition(".")[0]), view.state(stream)
            for probe in PROBES if judge and judge.has_subject(state) else ():
                found[stream, probe].append((start, end, Answers(view, judge, probe).of_one(stream, state)))
    return dict(sorted(found.items()))


def intervals_of(pieces):
    starts = [
        (format_time(next(run)[0]), verdict) for verdict, run in groupby(pieces, lambda each: verdict_of(each[2]))
    ]
    return [(start, end, verdict) for (start, verdict), (end, _) in pairwise([*starts, (None, None)])]


def recount(pieces, start, end):
    cut = [
        (body["counts"]["active"] > 0 and body["status"], min(end, last) - max(start, first))
        for first, last, body in pieces
        if first < end and last > start
    ]
    runs = [(status, sum(length for _, length in run)) for status, run in groupby(cut, lambda each: each[0])]
    totals, outages = Counter(), [length for status, length in runs if status == "failed"]
    for status, length in runs:
        totals[status] += length
    mean = sum(outages) // len(outages) if outages else None
    return [totals["ok"], totals["failed"], totals["unknown"], len(outages), mean, max(outages, default=None)]


def flat(rows):
    return [(row["id"], row["probe"], row["start"], row["end"], verdict_of(row)) for row in rows]


@pytest.fixture
def drawn(database, monkeypatch, seed):
    """An asker that was sent the events late and repeated, and what the probes say when they come in order."""
    random = Random(seed)
    monkeypatch.setattr(database, "catalog", catalog_with(random.choice(POLICIES)))
    asker, events = Asker(database), drawn_events(seed) + of_stores_and_gates(random)
    for batch in (events[::3], events[1::3], events[2::3], events[::4]):
        asker.send(*batch)
        asker.evict()
    return asker, judged_afresh(database.catalog, list(map(asker.read, events)))


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.system) for seed in range(2, ROUNDS + 1))])
def test_intervals_and_sums_match_a_recount(drawn, database):
    asker, pieces = drawn
    expected = [(*key, *interval) for key, own in pieces.items() for interval in intervals_of(own)]
    assert flat(asker.items("verdicts")) == expected
    assert [(*row[:2], format_time(row[2]), row[3] and format_time(row[3]), row[4:]) for row in database.rows(
        "SELECT id, probe, toUnixTimestamp64Nano(start), toUnixTimestamp64Nano(end), passed, status, reason"
        " FROM phaseline.verdict_intervals ORDER BY id, probe, start"
    )] == [row for row in expected if row[0].startswith("pipeline.")]  # fmt: skip
    within = [row for row in expected if row[2] < at(31) and (row[3] or "z") > at(18)]
    assert flat(asker.items("verdicts", 18, 31, limit=len(within) // 2)) == within

    for first, last, step in ((-5, 200, 205), (7, 90, 13)):
        bounds = [START + second * SECOND for second in (*range(first, last, step), last)]
        summed = asker.items("availability", first, last, probe=PROBES, step=f"{step}s", limit=45)
        assert [
            (row["id"], row["probe"], *map(parse_time, (row["start"], row["end"])), [*map(row.get, SUMS)])
            for row in summed
        ] == [
            (*key, *part, recount(own, *part))
            for key, own in pieces.items()
            if any(recount(own, bounds[0], bounds[-1])[:3])
            for part in pairwise(bounds)
        ]


@pytest.mark.system
@pytest.mark.parametrize("seed", [5])
def test_the_probes_agree_on_both_sides_of_every_boundary(drawn):
    asker, _ = drawn
    intervals = asker.items("verdicts", id=["gate.g", "pipeline.a.g.q"])  # Each look into the past takes queries.
    assert len(intervals) > 10
    for (stream, probe), rows in groupby(intervals, lambda row: (row["id"], row["probe"])):
        kind, before, since = stream.partition(".")[0], None, None
        names = dict(zip(asker.view.catalog.judges[kind].terms.names, stream_names(stream), strict=True))
        for row in rows:
            earlier = asker.probed(probe, kind=kind, at=format_time(parse_time(row["start"]) - 1), **names)
            assert (verdict_of(earlier) if "passed" in earlier else None) == (before and verdict_of(before)), row
            since = since if before and before["passed"] == row["passed"] else row["start"]
            before = asker.probed(probe, kind=kind, at=row["start"], **names)
            assert (verdict_of(before), before["since"]) == (verdict_of(row), since), row
