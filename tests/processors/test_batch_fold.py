"""Promise 1 against the real engine: state is a function of the set of events."""

import asyncio
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from history.read import chunks, streams
from history.writer import Writer
from lifecycles.engine import fold as folding
from lifecycles.shipped import SHIPPED
from processors.commit import Committer, Delivery
from processors.fold import batch as batch_module
from processors.fold import inserts, late_events, pages, refolding, tail
from processors.fold.batch import BatchFold
from processors.fold.share import EVERYTHING, Share
from schemas.errors import Unavailable, UserError
from tests.support.inputs import pods
from tests.support.inputs.events import admitted, at, core_event, fold, in_full, plugin_event, unique
from tests.support.inputs.mutation import FUZZ
from tests.support.inputs.streams import STREAMS
from tests.support.running.in_process import Keeper, plant, shown
from tests.support.running.servers import until


@pytest.fixture
def short_memory(monkeypatch):
    """Small streams then take the paths that long ones do."""
    monkeypatch.setattr(tail, "TAIL_EVENTS", 2)
    monkeypatch.setattr(folding, "SNAPSHOT_EVERY", 2)
    monkeypatch.setattr(late_events, "MAX_LOADED_EVENTS", 8)
    monkeypatch.setattr(batch_module, "SHORT_STREAM_EVENTS", 0)
    monkeypatch.setattr(refolding, "WORTH_STOPPING", 0)
    monkeypatch.setattr(chunks, "CHUNK_EVENTS", 16)


def story(database, name):
    """All that SQL says of one engine or node."""
    where = f"WHERE splitByChar('.', stream)[2] = '{name}'"
    views = ["entities", "transitions", "events", "intervals", f"state_at(t = '{at(12)}')"]
    queries = [f"SELECT * FROM phaseline.{view} {where}" for view in views]
    queries.append(f"SELECT content FROM phaseline.dead_letters WHERE origin LIKE '%.{name}.%'")
    return [sorted(map(repr, database.rows(query))) for query in queries]


def check_intervals_against_transitions(database):
    """Each transition begins a stay, which the entity's next one ends."""
    starts = defaultdict(list)
    for entity, *start in database.rows(
        "SELECT id, toUnixTimestamp64Nano(time), state, reason, estimated FROM phaseline.transitions"
        " ORDER BY time, position, indexOf(['scheduled', 'initializing', 'running'], state) = 0, state = 'running',"
        " state = 'initializing'"
    ):
        starts[entity].append(start)
    stays = database.rows(
        "SELECT id, toUnixTimestamp64Nano(start), state, reason, estimated, toUnixTimestamp64Nano(end)"
        " FROM phaseline.intervals"
    )
    assert Counter(stay[:5] for stay in stays) == Counter(
        (entity, *each) for entity in starts for each in starts[entity]
    )
    ends = Counter((entity, each[0]) for entity in starts for each in starts[entity][1:])
    assert Counter((stay[0], stay[5]) for stay in stays if stay[5]) <= ends


def wipe(database):
    for table in ("private_history", "private_dead_letters"):
        database.command(f"TRUNCATE phaseline.{table}")


def with_wrong_clocks(events, random):
    """A coarse clock, so that many times are tied, and one that runs ahead at some of those times."""
    tick, share_ahead = random.choice([1, 1, 6]), random.choice([0, 0.3, 1])
    leads = [random.choice([1, 9, 1800]) if random.random() < share_ahead else -1 for _ in range(60)]
    seconds = [int(event["time"][17:19]) // tick * tick for event in events]
    return [
        {**event, "time": at(second), "received": second - leads[second] + (1 + second) / 1000}
        for event, second in zip(events, seconds, strict=True)
    ]


def with_later_repeats(events, random):
    seen = set()
    for fields in events:
        event = admitted(fields)
        key = (event.record.time, event.event_id, event.digest)
        yield {**fields, "received": fields["received"] + random.choice([0, 0.5, 4000])} if key in seen else fields
        seen.add(key)


@pytest.mark.parametrize(
    ("events", "name"),
    [
        pytest.param(*each, id=key, marks=[] if key == "pipeline" else pytest.mark.system)
        for key, each in STREAMS.items()
    ],
)
def test_any_shuffle_repeats_batches_and_restarts_give_the_same_history(
    database, short_memory, monkeypatch, events, name
):
    @settings(max_examples=3 * FUZZ)
    @given(st.lists(events, min_size=20, max_size=45), st.integers(0, 10**6))
    def check(sent, seed):
        wipe(database)
        random = Random(seed)
        sent = with_wrong_clocks(sent, random)
        Keeper(database).commit(*sorted(sent, key=lambda event: event["time"]))
        expected = story(database, name)
        assert expected[2]
        check_intervals_against_transitions(database)

        wipe(database)
        node = Keeper(database)
        disorder = random.choice([2, 8, 100])
        arrivals = sent + random.choices(sent, k=len(sent) // 3)
        arrivals.sort(key=lambda event: int(event["time"][17:19]) + random.uniform(0, disorder))
        arrivals = list(with_later_repeats(arrivals, random))
        with monkeypatch.context() as patch:
            if random.random() < 0.3:  # Commits and pages are then cut short, within an instant too.
                patch.setattr(inserts, "BYTES_PER_EVENT", 0)
                patch.setattr(inserts, "SLACK_BYTES", 8_000)
                patch.setattr(pages, "PAGE_BYTES", 12_000)
            while arrivals:
                size = random.randint(1, 12)
                node.store(*arrivals[:size])
                del arrivals[:size]
                if random.random() < 0.7:
                    node.refold_a_page()
                if random.random() < 0.15:
                    node = Keeper(database)
                elif random.random() < 0.2:
                    node.evict()
            node.refold()
            assert node.differences() == []
        assert story(database, name) == expected

    check()


@pytest.mark.parametrize("events", [events for events, _ in STREAMS.values()], ids=STREAMS)
def test_the_rules_never_raise_and_their_state_survives_storage(events):
    @settings(max_examples=60)
    @given(st.lists(events, min_size=10, max_size=40))
    def check(sent):
        folded, stream = fold(*sent), admitted(sent[0]).stream
        assert all(SHIPPED.decode_point(stream, each.point.encode()) == each.point for each in folded)
        reported = {entity.id: in_full(entity) for each in folded for entity in each.effects.entities}
        held = {each.id: each for each in SHIPPED.lifecycle_of(stream).entities(stream, folded[-1].point.state)}
        assert {entity.id: in_full(entity) for each in folded for entity in each.effects.forgotten} | held == reported

    check()


def churn(count, **fields):
    return [core_event(n, "UpdateAdmitted" if n % 2 else "UpdateApplied", **fields) for n in range(count)]


def test_a_late_event_retracts_the_run_that_it_outdates(database):
    node = Keeper(database)
    node.commit(plugin_event(5, "scheduled", "r"), plugin_event(9, "failed"))
    node.commit(plugin_event(4, "selected"))
    assert database.rows("SELECT run, state FROM phaseline.entities WHERE kind = 'plugin_run'") == [("r", "failed")]


def test_the_cost_of_a_late_event_follows_its_lateness(database, monkeypatch):
    node, read = Keeper(database), []
    node.commit(*churn(5000))
    events_from = late_events.events_from

    def counted(*arguments):
        found = events_from(*arguments)
        read.extend(map(len, found.values()))
        return found

    monkeypatch.setattr(late_events, "events_from", counted)
    node.store(core_event(4990.5, "Ready"), *churn(5000)[-10:])
    assert read == []
    node.store(core_event(4800.5, "Ready"))
    assert len(read) == 1 and 200 <= read[0] < 600
    assert node.differences() == []


def test_a_batch_of_very_long_keys_fits_its_queries(database, monkeypatch):
    monkeypatch.setattr(streams, "_KEY_BYTES_PER_QUERY", 5000)
    sizes, rows = [], database.rows
    monkeypatch.setattr(database, "rows", lambda *query: sizes.append(len(repr(query))) or rows(*query))
    names = ["€" * 250 + str(number) for number in range(12)]
    for second, event_type in [(1, "Ready"), (0, "Admitted")]:
        (node := Keeper(database)).commit(*(core_event(second, event_type, engine=name) for name in names))
    assert max(sizes) < 16_000
    assert [state.aggregate.phase for state in map(node.view.state, node.view.heads)] == ["RunningAll"] * 12


def test_a_former_owner_that_is_overtaken_while_it_prepares_writes_nothing(database, monkeypatch):
    Keeper(database).commit(*churn(20))
    former, events_from = Keeper(database), late_events.events_from

    def overtaken(*arguments):
        monkeypatch.setattr(late_events, "events_from", events_from)
        Keeper(database).commit(*(core_event(n + 0.5, "Ready") for n in range(12)))  # which moves every snapshot
        return events_from(*arguments)

    monkeypatch.setattr(late_events, "events_from", overtaken)
    with pytest.raises(Unavailable):
        former.commit(core_event(17.5, "Ready"))
    assert database.rows("SELECT count() FROM phaseline.events") == [(32,)]
    former.commit(core_event(17.5, "Ready"))
    assert database.rows("SELECT count() FROM phaseline.events") == [(33,)]
    assert former.differences() == []


def test_a_repeat_writes_nothing(database):
    Keeper(database).commit(*churn(100))
    assert Keeper(database).batch_fold.commit(map(admitted, churn(100)), [], 0) == {}


def test_of_two_bodies_with_one_identity_the_lower_hash_stands(database):
    bodies = sorted(
        (core_event(0, t, event_id="same") for t in ("Admitted", "Ready")), key=lambda e: admitted(e).digest
    )
    for order in (bodies, bodies[::-1]):
        wipe(database)
        node = Keeper(database)
        for body in order * 2:
            node.commit(body)
        assert database.rows("SELECT type FROM phaseline.events") == [(bodies[0]["type"],)]
        [(cause, content)] = database.rows("SELECT cause, content FROM phaseline.dead_letters")
        assert cause.startswith("conflict") and bodies[1]["type"] in content


def test_an_evicted_stream_carries_on_where_it_stopped(database):
    node = Keeper(database)
    node.commit(plugin_event(0, "failed", "a"), plugin_event(0, "running", "b", node="N2"))
    node.evict()
    assert list(node.view.heads) == ["plugin.N2.g.p"]
    node = Keeper(database)
    assert list(node.view.heads) == ["plugin.N2.g.p"]
    node.commit(plugin_event(0, "failed", "a"))
    assert "plugin.N1.g.p" not in node.view.heads
    node.commit(plugin_event(9, "failed", "c"))
    assert node.view.state("plugin.N1.g.p").summary.consecutive_failures == 2


def test_a_batch_that_fails_between_its_parts_reaches_readers_when_it_is_sent_again(database, monkeypatch):
    monkeypatch.setattr(inserts, "INSERT_BYTES", 1)
    node, write, writes = Keeper(database), Writer.write, []
    batch = [core_event(n, name, engine=each) for each in "abc" for n, name in enumerate(["Admitted", "Ready"])]

    def failing_once(*arguments):
        writes.append(arguments)
        if len(writes) == 2:
            raise Unavailable("the connection broke")
        write(*arguments)

    monkeypatch.setattr(Writer, "write", failing_once)
    with pytest.raises(Unavailable):
        node.commit(*batch)
    assert database.rows("SELECT engine, count() FROM phaseline.events GROUP BY engine") == [("a", 2)]
    node.commit(*batch)
    assert (len(node.view.heads), node.differences()) == (3, [])


@pytest.mark.parametrize("stored", [False, True])
def test_a_failed_insert_can_be_sent_again(database, monkeypatch, stored):
    node, write = Keeper(database), Writer.write
    node.commit(core_event(0, "Admitted"))

    def failing(*arguments):
        if stored:
            write(*arguments)
        raise Unavailable("the connection broke")

    with monkeypatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr(Writer, "write", failing)
        node.commit(core_event(1, "Ready"))
    node.commit(core_event(1, "Ready"))
    assert node.view.state("pipeline.e.g.p").aggregate.phase == "RunningAll"
    assert node.differences() == []


def test_a_takeover_shuts_out_only_the_writers_of_its_partitions(database):
    def worker(*owned):
        batch_fold = BatchFold(database, {}, 0)
        batch_fold.reconcile(Share(owned, 3, lambda stream: int(stream[9]), lambda: True), 0)
        return lambda engine: batch_fold.commit([admitted(core_event(0, "Admitted", engine=engine))], [], 0)

    first, second = worker(0, 1), worker(2)
    third = worker(1)
    assert second("2") and third("1")
    with pytest.raises(Unavailable):
        first("0")


class Receipts:
    """A driver that notes what became of each delivery."""

    def __init__(self):
        self.acknowledged, self.abandoned = [], []
        self.acknowledge, self.abandon = self.acknowledged.extend, self.abandoned.extend

    async def publish(self, *_):
        return True

    announce = checkpoint = history_failed = publish


def test_a_worker_neither_starts_nor_retries_by_shutting_out_a_rightful_owner(database):
    async def scenario():
        owner, driver, is_current = BatchFold(database, {}, 0), Receipts(), [True]
        worker = Committer(BatchFold(database, {}, 0), driver)
        owner.reconcile(Share({1}, 2, lambda _: 1, lambda: True), 0)
        await worker.take_over(share := Share({0}, 2, lambda _: 0, lambda: is_current[0]))
        owner.commit([admitted(core_event(0, "Admitted"))], [], 0)

        owner.reconcile(EVERYTHING, 0)
        is_current[0] = False
        worker.submit(Delivery("fenced", [admitted(core_event(0, "Admitted", engine="x"))], share=share))
        await worker.flush()
        owner.commit([admitted(core_event(1, "Ready"))], [], 0)

        await worker.take_over(EVERYTHING)
        worker.submit(Delivery("overdue", [admitted(core_event(0, "Admitted", engine="y"))], share=share))
        worker.submit(Delivery("new", [], share=EVERYTHING))
        await worker.flush()
        return driver.abandoned, driver.acknowledged

    assert asyncio.run(scenario()) == (["fenced", "overdue"], ["new"])
    assert database.rows("SELECT DISTINCT engine FROM phaseline.events") == [("e",)]


def test_a_tail_that_the_batch_itself_pushes_out_of_memory_still_knows_its_repeats(database, monkeypatch):
    node = Keeper(database)
    node.commit(*churn(3, engine="a"), *churn(3, engine="b"))
    monkeypatch.setattr("processors.fold.memory.MAX_TAIL_BYTES", 1)
    node.commit(*churn(4, engine="a"), churn(3, engine="b")[1])
    assert (node.view.heads["pipeline.b.g.p"].seen, node.batch_fold.memory.tails.bytes, node.differences()) == (
        3,
        0,
        [],
    )


def test_a_takeover_waits_for_an_insert_that_is_under_way(database):
    gate = Writer(database, [0], 1)._gate
    slow = f"INSERT INTO phaseline.{gate} (role, stream) SELECT 'shift', 'late' WHERE NOT sleep(1)"
    with ThreadPoolExecutor(1) as pool:
        pool.submit(database.command, slow)
        until(
            lambda: database.rows("SELECT 1 FROM system.processes WHERE query LIKE 'INSERT%' AND elapsed > 0.3"), "it"
        )
        Writer(database, [0], 1)
        assert database.rows("SELECT stream FROM phaseline.private_history") == [("late",)]


def test_a_table_that_is_ahead_of_history_is_refused(database):
    table = {}
    BatchFold(database, table, 0).commit([admitted(core_event(0, "Admitted", engine=unique("e")))], [], 0)
    wipe(database)
    with pytest.raises(UserError, match="changelog knows"):
        BatchFold(database, table, 0).reconcile(EVERYTHING, 0)


FAULTS = [
    ("event", "['made up'] AS anomalies"),
    ("event", "'planted' AS event_id"),
    ("event", "'pipeline.other.g.p' AS stream"),
    ("event", "'[]' AS transitions"),
    ("event", "position + 1 AS position"),
    ("move", "'Stopped' AS next_state"),
    ("move", "start - 1 AS start"),
    ("move", "nth + 7 AS nth"),
    ("move", "1 AS deleted"),
    ("renamed", "'{}' AS fields"),
    ("form", "'{}' AS detail"),
    ("form", "0 AS touched"),
    ("form", "NOT closed AS closed"),
    ("forgotten", "'failed' AS state"),
    ("slot", "NOT next_estimated AS next_estimated"),
    ("last_slot", "start + 1 AS start"),
    ("shift", "position + 1 AS position"),
    ("head", "'junk' AS snapshot, version + 2 AS version"),
]


@pytest.mark.system
def test_verify_finds_and_a_rebuild_mends_a_planted_row_of_each_role(database, short_memory):
    node = Keeper(database)
    node.commit(core_event(0, "Admitted"), core_event(1, "Ready"), core_event(2, "DeleteRequested"))
    node.commit(*(plugin_event(n, "completed", f"r{n}") for n in range(3)))
    node.commit(*pods.as_events(pods.changed("ADDED", pods.pod(9, "Succeeded", [pods.ended(3, 7)]))))
    for role, replaced in FAULTS:
        if role == "shift":  # A rebuild leaves none.
            node.commit(*({"time": at(n), "type": "Heartbeat", "engine": "e"} for n in range(30)))
            node.commit({"time": at(2.5), "type": "Heartbeat", "engine": "e"})
        before = shown(database, "events", "transitions", "entities", "intervals")
        plant(database, replaced, f"role = '{role}' LIMIT 1")
        assert node.differing(), (role, replaced)
        node.rebuild()
        assert (node.differing(), shown(database, *before)) == (set(), before), (role, replaced)
    plant(database, "'not json' AS record", "role = 'event' LIMIT 1")
    assert node.differing()


def test_verify_fails_on_a_lost_row_a_wrong_view_and_a_wrong_api(database):
    node = Keeper(database)
    node.commit(core_event(0, "Admitted"), core_event(1, "Ready"))
    head = node.view.heads["pipeline.e.g.p"]
    wrong = SHIPPED.fold_stream("pipeline.e.g.p", [admitted(core_event(0, "Admitted"))])[-1].point.encode()
    node.view.heads["pipeline.e.g.p"] = replace(head, point=wrong)
    assert {each["where"] for each in node.differences()} == {"api"}

    node = Keeper(database)
    database.command("RENAME TABLE phaseline.transitions TO phaseline.real")
    database.command("CREATE VIEW phaseline.transitions AS SELECT * FROM phaseline.real WHERE kind = 'core'")
    assert {each["where"] for each in node.differences()} == {"view transitions"}

    database.command("DELETE FROM phaseline.private_history WHERE position = 2")
    assert "history" in {each["where"] for each in node.differences()}
