"""Promise 1 against the real engine: state is a function of the set of events."""

import asyncio
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from history.read import streams
from lifecycles.engine import fold as folding
from lifecycles.shipped import SHIPPED
from phaseline.operations.verify import verify
from processors.fold import batch as batch_module
from processors.fold import tail
from processors.fold.batch import BatchFold
from query_api.state.live_view import LiveView
from schemas.errors import Unavailable, UserError
from tests.support.inputs.events import admitted, core_event, fold, plugin_event, unique
from tests.support.inputs.streams import STREAMS


@pytest.fixture
def short_memory(monkeypatch):
    """Small streams then take the paths that long ones do."""
    monkeypatch.setattr(tail, "TAIL_EVENTS", 3)
    monkeypatch.setattr(folding, "SNAPSHOT_EVERY", 2)


class Node:
    """A folder with the view that its changes feed."""

    def __init__(self, database):
        self.batch_fold, self.view = BatchFold(database, {}, evict_after=0), LiveView(SHIPPED)
        self.view.apply(self.batch_fold.reconcile(lambda _: True, 0))

    def commit(self, *events):
        self.view.apply(self.batch_fold.commit(map(admitted, events), [], 0))

    def evict(self):
        self.view.apply(self.batch_fold.evict(0))


def differences(database, node):
    return asyncio.run(verify(database, node.view)).differences


def story(database, name):
    """All that SQL says of one engine or node, less its name."""
    where = f"WHERE splitByChar('.', stream)[2] = '{name}'"
    queries = [
        f"SELECT kind, id, state, reason, since, opened, fields, detail FROM phaseline.entities {where}",
        f"SELECT position, id, time, previous, state, reason FROM phaseline.transitions {where}",
        f"SELECT position, time, event_id, record, anomalies FROM phaseline.events {where}",
        f"SELECT content FROM phaseline.dead_letters WHERE origin LIKE '%.{name}.%'",
    ]
    return [sorted(map(repr, database.rows(query))) for query in queries]


def wipe(database):
    for table in ("private_log", "private_dead_letters"):
        database.command(f"TRUNCATE phaseline.{table}")


@pytest.mark.parametrize(("events", "name"), STREAMS.values(), ids=STREAMS)
def test_any_shuffle_repeats_batches_and_restarts_give_the_same_history(database, short_memory, events, name):
    @settings(max_examples=20)
    @given(st.lists(events, min_size=20, max_size=45), st.integers(0, 10**6))
    def check(sent, seed):
        wipe(database)
        Node(database).commit(*sorted(sent, key=lambda event: event["time"]))
        expected = story(database, name)
        assert expected[2]

        wipe(database)
        random, node = Random(seed), Node(database)
        disorder = random.choice([2, 8, 100])
        arrivals = sent + random.choices(sent, k=len(sent) // 3)
        arrivals.sort(key=lambda event: int(event["time"][17:19]) + random.uniform(0, disorder))
        while arrivals:
            size = random.randint(1, 12)
            node.commit(*arrivals[:size])
            del arrivals[:size]
            if random.random() < 0.15:
                node = Node(database)
            elif random.random() < 0.2:
                node.evict()
        assert story(database, name) == expected
        assert differences(database, node) == []

    check()


@pytest.mark.parametrize("events", [events for events, _ in STREAMS.values()], ids=STREAMS)
def test_the_rules_never_raise_and_their_state_survives_storage(events):
    @settings(max_examples=60)
    @given(st.lists(events, min_size=10, max_size=40))
    def check(sent):
        folded, stream = fold(*sent), admitted(sent[0]).stream
        assert all(SHIPPED.decode_point(stream, each.point.encode()) == each.point for each in folded)
        reported = {entity.id: entity for each in folded for entity in each.effects.entities}
        assert all(
            reported[each.id] == each for each in SHIPPED.lifecycle_of(stream).entities(stream, folded[-1].point.state)
        )

    check()


def churn(count, **fields):
    return [core_event(n, "UpdateAdmitted" if n % 2 else "UpdateApplied", **fields) for n in range(count)]


def test_a_late_event_retracts_the_run_that_it_outdates(database):
    node = Node(database)
    node.commit(plugin_event(5, "scheduled", "r"), plugin_event(9, "failed"))
    node.commit(plugin_event(4, "selected"))
    assert database.rows("SELECT run, state FROM phaseline.entities WHERE kind = 'plugin_run'") == [("r", "failed")]


def test_the_cost_of_a_late_event_follows_its_lateness(database, monkeypatch):
    node, read = Node(database), []
    node.commit(*churn(5000))
    slices = streams.slices

    def counted(*arguments):
        found = slices(*arguments)
        read.extend(len(each.events) for each in found.values())
        return found

    monkeypatch.setattr(streams, "slices", counted)
    node.commit(core_event(4990.5, "Ready"), *churn(5000)[-10:])
    assert read == []
    node.commit(core_event(4800.5, "Ready"))
    assert len(read) == 1 and 200 <= read[0] < 600
    assert differences(database, node) == []


def test_a_batch_of_very_long_keys_fits_its_queries(database, monkeypatch):
    monkeypatch.setattr(streams, "_KEY_BYTES_PER_QUERY", 5000)
    sizes, rows = [], database.rows
    monkeypatch.setattr(database, "rows", lambda *query: sizes.append(len(repr(query))) or rows(*query))
    names = ["€" * 250 + str(number) for number in range(12)]
    for second, event_type in [(1, "Ready"), (0, "Admitted")]:
        (node := Node(database)).commit(*(core_event(second, event_type, engine=name) for name in names))
    assert max(sizes) < 16_000
    assert [state.aggregate.phase for state in map(node.view.state, node.view.heads)] == ["RunningAll"] * 12


def test_a_former_owner_follows_heads_that_move_while_it_prepares(database, monkeypatch, caplog):
    Node(database).commit(*churn(20))
    former, owner, slices = Node(database), Node(database), streams.slices
    story = [core_event(n, name, engine="new") for n, name in enumerate(["Admitted", "Ready", "UpdateAdmitted"])]

    def overtaken(*arguments):
        monkeypatch.setattr(streams, "slices", slices)
        owner.commit(*story, *(core_event(n + 0.5, "Ready") for n in range(12)))  # which moves every snapshot
        return slices(*arguments)

    monkeypatch.setattr(streams, "slices", overtaken)
    former.commit(story[0], churn(20)[17])
    assert differences(database, Node(database)) == []
    assert "rebuilt" not in caplog.text


def test_a_repeat_writes_nothing(database):
    Node(database).commit(*churn(100))
    assert Node(database).batch_fold.commit(map(admitted, churn(100)), [], 0) == {}


def test_of_two_bodies_with_one_identity_the_lower_hash_stands(database):
    bodies = sorted(
        (core_event(0, t, event_id="same") for t in ("Admitted", "Ready")), key=lambda e: admitted(e).digest
    )
    for order in (bodies, bodies[::-1]):
        wipe(database)
        node = Node(database)
        for body in order * 2:
            node.commit(body)
        assert database.rows("SELECT type FROM phaseline.events") == [(bodies[0]["type"],)]
        [(cause, content)] = database.rows("SELECT cause, content FROM phaseline.dead_letters")
        assert cause.startswith("conflict") and bodies[1]["type"] in content


def test_an_evicted_stream_carries_on_where_it_stopped(database):
    node = Node(database)
    node.commit(plugin_event(0, "failed", "a"), plugin_event(0, "running", "b", node="N2"))
    node.evict()
    assert list(node.view.heads) == list(Node(database).view.heads) == ["plugin.N2.g.p"]
    node.commit(plugin_event(0, "failed", "a"))
    assert "plugin.N1.g.p" not in node.view.heads
    node.commit(plugin_event(9, "failed", "c"))
    assert node.view.state("plugin.N1.g.p").summary.consecutive_failures == 2


def test_a_batch_that_fails_between_its_parts_reaches_readers_when_it_is_sent_again(database, monkeypatch):
    monkeypatch.setattr(batch_module, "ROWS_PER_INSERT", 1)
    node, write_log, writes = Node(database), batch_module.write_log, []
    batch = [core_event(n, name, engine=each) for each in "abc" for n, name in enumerate(["Admitted", "Ready"])]

    def failing_once(*arguments):
        writes.append(arguments)
        if len(writes) == 2:
            raise Unavailable("the connection broke")
        write_log(*arguments)

    monkeypatch.setattr(batch_module, "write_log", failing_once)
    with pytest.raises(Unavailable):
        node.commit(*batch)
    assert database.rows("SELECT engine, count() FROM phaseline.events GROUP BY engine") == [("a", 2)]
    node.commit(*batch)
    assert (len(node.view.heads), differences(database, node)) == (3, [])


@pytest.mark.parametrize("stored", [False, True])
def test_a_failed_insert_can_be_sent_again(database, monkeypatch, stored):
    node, write_log = Node(database), batch_module.write_log
    node.commit(core_event(0, "Admitted"))

    def failing(*arguments):
        if stored:
            write_log(*arguments)
        raise Unavailable("the connection broke")

    with monkeypatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr(batch_module, "write_log", failing)
        node.commit(core_event(1, "Ready"))
    node.commit(core_event(1, "Ready"))
    assert node.view.state("pipeline.e.g.p").aggregate.phase == "RunningAll"
    assert differences(database, node) == []


def test_a_former_owners_late_write_changes_nothing(database, short_memory):
    log = [*churn(20), core_event(3.5, "Admitted"), core_event(4.5, "Ready"), core_event(30, "Drained")]
    former = Node(database)
    former.commit(*log[:20])
    owner = Node(database)
    former.commit(*log[20:22])
    owner.commit(log[20])
    owner.commit(*log[21:])
    former.commit(log[21])
    assert database.rows("SELECT count() FROM phaseline.events") == [(23,)]
    assert differences(database, owner) == []


def test_a_table_that_is_ahead_of_history_is_refused(database):
    table = {}
    BatchFold(database, table, 0).commit([admitted(core_event(0, "Admitted", engine=unique("e")))], [], 0)
    wipe(database)
    with pytest.raises(UserError, match="changelog knows"):
        BatchFold(database, table, 0).reconcile(lambda _: True, 0)


@pytest.mark.parametrize(
    "replaced",
    [
        "arrayMap(x -> 'Stopped', entity_state) AS entity_state",
        "arrayMap(x -> x + 1, transition_time) AS transition_time",
        "['made up'] AS anomalies",
        "'planted' AS event_id",
        "'not json' AS record",
        "'pipeline.other.g.p' AS stream",
    ],
)
def test_verify_fails_on_a_planted_row(database, replaced):
    node = Node(database)
    node.commit(core_event(0, "Admitted"), core_event(1, "Ready"), core_event(2, "RuntimeError"))
    assert differences(database, node) == []
    database.command(
        f"INSERT INTO phaseline.private_log SELECT * REPLACE ({replaced}) FROM phaseline.private_log WHERE position = 2"
    )
    assert differences(database, node)


def test_verify_fails_on_a_lost_row_a_wrong_view_and_a_wrong_api(database):
    node = Node(database)
    node.commit(core_event(0, "Admitted"), core_event(1, "Ready"))
    head = node.view.heads["pipeline.e.g.p"]
    wrong = SHIPPED.fold_stream("pipeline.e.g.p", [admitted(core_event(0, "Admitted"))])[-1].point.encode()
    node.view.heads["pipeline.e.g.p"] = type(head)(head.rebuilds, head.seen, False, False, wrong)
    assert {each["where"] for each in differences(database, node)} == {"api"}

    node = Node(database)
    database.command("RENAME TABLE phaseline.transitions TO phaseline.real")
    database.command("CREATE VIEW phaseline.transitions AS SELECT * FROM phaseline.real WHERE kind = 'core'")
    assert {each["where"] for each in differences(database, node)} == {"view transitions"}

    database.command("DELETE FROM phaseline.private_log WHERE position = 2")
    assert "history" in {each["where"] for each in differences(database, node)}
