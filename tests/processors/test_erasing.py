"""An erasure removes all that a stream holds, and nothing brings it back."""

import asyncio
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest
from aiokafka import TopicPartition
from hypothesis import given, settings
from hypothesis import strategies as st

from history.dead_letters import Fate, settle
from history.erasure import removal
from history.erasure.records import open_requests, request_erasure, stored_erasures
from history.writer import Writer
from processors.fold import late_events
from processors.fold.batch import BatchFold
from processors.fold.share import EVERYTHING
from processors.maintenance.erasing import Eraser
from query_api.state.follower import ChangelogFollower
from schemas.dead_letters import DeadLetter
from schemas.errors import Unavailable
from schemas.keys import stream_key
from schemas.topics import Topics
from tests.processors.test_batch_fold import with_wrong_clocks
from tests.processors.test_retention import keeping_after, runs
from tests.support.inputs.events import START, admitted, at, avro, core_event, plugin_event, unique
from tests.support.inputs.streams import STREAMS
from tests.support.running.in_process import Keeper, crashing, shown
from tests.support.services.clickhouse_files import files_with

PLUGIN, SECRET = "plugin.N1.g.p", "swordfish"
LEAK = plugin_event(1000, "failed", "leaky", reason=SECRET)
OTHER = plugin_event(0, "running", "r", node="N2")
LATER = [plugin_event(2000, "queued", "new"), plugin_event(5, "running", "old")]


def carry_on(keeper):
    asyncio.run(Eraser(keeper.database, keeper.driver.committer).catch_up())


def erase(keeper, stream=PLUGIN):
    request_erasure(keeper.database, stream)
    carry_on(keeper)


def holds(database, text):
    """Whether any row has it, even one that is replaced or hidden."""
    return any(
        database.rows(
            f"SELECT 1 FROM phaseline.private_{table} WHERE position(toString(tuple(*)), %(text)s) > 0"
            " SETTINGS apply_deleted_mask = 0",
            {"text": text},
        )
        for table in ("history", "dead_letters", "erasure_requests")
    )


def shown_of(reused_history, *events):
    """What a history shows that has had only these. It is left empty."""
    Keeper(database := reused_history.emptied()).commit(*events)
    expected = shown(database)
    reused_history.emptied()
    return expected


def letter(name, fields=None, raw=b""):
    content = msgspec.json.encode(fields).decode() if fields else ""
    return DeadLetter(name, START, "plugin", f"offset {name}", "bad", content, raw)


@pytest.mark.system
def test_in_every_lifecycle_it_is_as_if_the_events_had_never_come(database, reused_history):
    @settings(max_examples=2)
    @given(st.tuples(*(st.lists(events, min_size=15, max_size=25) for events, _ in STREAMS.values())), st.randoms())
    def check(streams, random):
        sent = [event for events in streams for event in with_wrong_clocks(events, random)]
        erased = {admitted(event).stream for event in sent}
        expected, keeper = shown_of(reused_history, bystander := {**OTHER, "node": "bystander"}), Keeper(database)
        random.shuffle(sent)
        for batch in ([bystander], sent[::2], sent[1::2]):
            keeper.commit(*batch)
        keeper.evict()
        for stream in erased:
            erase(keeper, stream)
        assert (shown(database), [*keeper.view.heads]) == (expected, ["plugin.bystander.g.p"])
        keeper.commit(*sent)
        keeper = Keeper(database)
        keeper.commit(*({**event, "received": event["received"] + 7} for event in sent))
        keeper.rebuild()
        assert (shown(database), keeper.differences()) == (expected, [])
        assert not any(holds(database, stream) for stream in erased)

    check()


@pytest.mark.parametrize("meanwhile", ["nothing", "restart", "rebuild", "second erasure"])
@pytest.mark.system
def test_new_events_start_the_stream_anew(database, reused_history, meanwhile):
    expected, keeper = shown_of(reused_history, OTHER, *LATER), Keeper(database)
    keeper.commit(OTHER, *runs(5), LEAK)
    keeper.rebuild()
    erase(keeper)
    if meanwhile == "restart":
        keeper = Keeper(database)
    elif meanwhile == "rebuild":
        keeper.rebuild()
    elif meanwhile == "second erasure":
        keeper.commit(plugin_event(3, "failed", "x", reason=SECRET))
        erase(keeper)
    for event in LATER:
        keeper.commit(event, LEAK, *runs(5))
    assert (shown(database), keeper.differences()) == (expected, [])
    assert {entity.id for entity in keeper.view.entities(PLUGIN)} >= {f"{PLUGIN}.run.new"}
    keeper.rebuild()
    assert (shown(database), Keeper(database).differences(), holds(database, SECRET)) == (expected, [], False)


@pytest.mark.parametrize("received", [2, 5, 1800, 90_000])
def test_an_event_dated_ahead_stays_out_whenever_it_comes_again(database, received):
    keeper = Keeper(database)
    keeper.commit({**LEAK, "received": 2})
    erase(keeper)
    keeper.commit({**LEAK, "received": received}, plugin_event(3, "queued", "new", received=3))
    assert (len(shown(database)["events"]), holds(database, SECRET)) == (1, False)


def test_a_pending_refold_ends_with_it(database, monkeypatch):
    monkeypatch.setattr(late_events, "MAX_LOADED_EVENTS", 0)
    keeper = Keeper(database)
    keeper.commit(*runs(20))
    keeper.store(early := {**LEAK, "time": at(1)})
    assert PLUGIN in keeper.view.refolds.pending
    erase(keeper)
    keeper.commit(early)
    assert (keeper.view.refolds.pending, keeper.differences(), holds(database, PLUGIN)) == ({}, [], False)


def test_the_base_goes_and_what_retention_had_deleted_stays_out(database):
    keeper, ahead = Keeper(database), plugin_event(1500, "failed", "ahead", reason=SECRET, received=1001)
    keeper.commit(LEAK, ahead, kept := plugin_event(1200, "queued", "kept"))
    keeper.catch_up(keeping_after(1100))
    assert len(shown(database)["events"]) == 1 and holds(database, SECRET)
    erase(keeper)
    keeper.commit(LEAK, {**ahead, "received": 1600}, kept)
    assert not holds(database, SECRET) and not holds(database, PLUGIN)
    letters = database.rows("SELECT startsWith(cause, 'expired'), content FROM phaseline.dead_letters")
    assert letters == [(1, "")] * 2

    # The new base has a lower position than the old one, and is no erased row.
    keeper.commit(plugin_event(1501, "queued", "new", received=1300))
    keeper.catch_up(keeping_after(1400))
    [erasure] = stored_erasures(database).values()
    removal.purge_rows(database, PLUGIN, erasure)
    keeper.rebuild()
    assert (f"{PLUGIN}.run.new" in repr(shown(database, "entities")), keeper.differences()) == (True, [])


def test_its_dead_letters_go_and_no_others(database):
    too_early = {**LEAK, "time": START + 10**15}
    ours = [
        letter("invalid", {**LEAK, "time": "noon", "return_code": "x"}),
        letter("ahead", too_early),
        letter("cut", raw=avro(LEAK)[:-1]),
        letter("json", raw=msgspec.json.encode(LEAK)),
        letter("dropped", {**LEAK, "type": 1}),
    ]
    others = [
        letter("neighbour", {**OTHER, "time": "noon"}),
        letter("nameless", {"node": ["p"], "attributes": 1, "type": "Retired"}),
        letter("other cut", raw=avro(OTHER)[:-1]),
        letter("junk", raw=b"p\xff"),
    ]
    keeper, rivals = Keeper(database), [{**LEAK, "event_id": "twice", "run": run} for run in "ab"]
    keeper.commit(*rivals, letters=[*ours, *others])
    settle(database, ["dropped"], Fate.DROPPED)
    assert len(shown(database)["dead_letters"]) == 9
    erase(keeper)
    resent = [msgspec.structs.replace(each, id=f"{each.id} again") for each in ours[:4]]
    keeper.commit(*rivals, {**LEAK, "time": at(10**6)}, letters=[*ours, *resent])
    assert {name for (name,) in database.rows("SELECT id FROM phaseline.dead_letters")} == {each.id for each in others}
    assert not holds(database, SECRET)


@pytest.mark.system
def test_a_crash_after_any_write(database, reused_history):
    expected = shown_of(reused_history, OTHER, *LATER)
    for writes in count():
        keeper = Keeper(reused_history.emptied())
        keeper.commit(OTHER, *runs(2), LEAK, letters=[bad := letter("bad", {**LEAK, "type": 1})])
        changelog = dict(keeper.view.heads)
        request_erasure(database, PLUGIN)
        with crashing(database, writes) as crashed:
            carry_on(keeper)
        was_recorded, view = bool(stored_erasures(database)), keeper.view
        keeper = Keeper(database, changelog, view)
        if not was_recorded:
            carry_on(keeper)
        assert PLUGIN not in view.heads and PLUGIN not in changelog
        keeper.commit(*LATER, LEAK)  # before the rest is done, which must spare them
        carry_on(keeper)
        keeper.commit(LEAK, *runs(2), letters=[bad])
        assert (shown(database), keeper.differences(), open_requests(database)) == (expected, [], [])
        assert not holds(database, SECRET)
        if not crashed:
            assert writes > 6
            break


@pytest.mark.parametrize("starts_anew", [False, True])
def test_a_former_owners_late_head_is_not_shown_and_leaves_the_changelog(database, starts_anew):
    keeper = Keeper(database)
    keeper.commit(*runs(3), LEAK)
    stale = dict(keeper.view.heads)
    erase(keeper)
    keeper.commit(*LATER * starts_anew)
    standing = dict(keeper.view.heads)
    keeper.view.apply(stale)
    assert keeper.view.heads == standing
    published = BatchFold(database, stale, 0).reconcile(EVERYTHING, 0)
    assert (stale, published[PLUGIN].evicted) == (standing, not starts_anew)


def test_an_api_server_that_finds_only_the_tombstone_lets_the_stream_go(database):
    keeper = Keeper(database)
    keeper.commit(LEAK, OTHER)
    view, keeper = keeper.view, Keeper(database)
    erase(keeper)

    async def read_tombstone():
        follower = ChangelogFollower({}, Topics("t", 1), view, 1)
        follower._database = database
        await follower._apply(TopicPartition("t", 0), [SimpleNamespace(key=PLUGIN.encode(), value=None, offset=0)])
        await follower.stop()

    asyncio.run(read_tombstone())
    assert view.heads == keeper.view.heads


def test_a_former_owner_cannot_erase(database):
    keeper = Keeper(database)
    keeper.commit(LEAK)
    Writer(database, [0], 1)
    with pytest.raises(Unavailable, match="taken over"):
        keeper.batch_fold.erase(request_erasure(database, PLUGIN), 0)
    assert stored_erasures(database) == {}


def test_an_erased_retirement_no_longer_holds(database):
    keeper, pipeline = Keeper(database), "pipeline.e.g.p"
    retired = {"time": at(9), "type": "Retired", "engine": "e", "message": SECRET, "attributes": {"id": pipeline}}
    keeper.commit(core_event(0, "Admitted"), retired)
    assert keeper.view.retired(keeper.view.entity(pipeline))["reason"] == SECRET
    erase(keeper, stream_key("retirement", pipeline))
    assert keeper.view.retired(keeper.view.entity(pipeline)) is None


@pytest.mark.parametrize("part_type", ["Compact", "Wide"])
def test_no_file_has_the_text_afterwards(database, part_type):
    if part_type == "Wide":
        database.command("ALTER TABLE phaseline.private_history MODIFY SETTING min_bytes_for_wide_part = 0")
    keeper, folder, secret = Keeper(database), Path(database.place), unique("Swordfish")
    leak = plugin_event(1, secret, secret, node=secret, reason=secret, event_id=secret)
    keeper.commit(OTHER, leak, {**leak, "type": "failed"}, {**leak, "event_id": "", "type": "failed"})
    keeper.rebuild()
    database.command("OPTIMIZE TABLE phaseline.private_history")
    keeper.commit({**leak, "time": at(2)}, letters=[letter("junk", raw=b"junk")])
    types = database.rows("SELECT DISTINCT part_type FROM system.parts WHERE table = 'private_history' AND active")
    assert types == [(part_type,)] and len(files_with(secret, folder)) > 2
    erase(keeper, f"plugin.{secret}.g.p")
    assert removal.discard_replaced_parts(database)
    assert files_with(secret, folder) == []
