"""Errors that ClickHouse will give however often it is asked."""

import asyncio
import logging

import pytest
from clickhouse_connect.driver.exceptions import DatabaseError, OperationalError

from history.dead_letters import select_dead_letters, waiting_letters
from history.errors import NAMES, Fault, Refused, RowRefused, failure
from history.writer import Writer
from phaseline.operations.redrive import Redriver
from processors.fold import late_events
from schemas.errors import Unavailable
from tests.support.inputs.events import admitted, core_event
from tests.support.running.in_process import Keeper, refolded, shown

ALTER = "ALTER TABLE phaseline.private_history"
NO_POISON = f"{ALTER} ADD CONSTRAINT no_poison CHECK position(record, 'poison') = 0"


def while_running(keeper, work):
    async def main():
        running = asyncio.create_task(keeper.driver.committer.run())
        try:
            return await asyncio.wait_for(work, 60)
        finally:
            await keeper.driver.committer.finish(running)

    keeper.driver.committer._arrived = asyncio.Event()  # Each call has a new loop.
    return asyncio.run(main())


def send(keeper, *events):
    while_running(keeper, keeper.driver.send([admitted(event) for event in events], wait=True))


def letters(database):
    return select_dead_letters(database, (2**63 - 1, ""), 100)


def fleet(bad=()):
    """Five streams of three events each."""
    return [
        core_event(second, kind, engine=f"e{engine}", message="poison" if (engine, second) in bad else "")
        for second, kind in enumerate(["Admitted", "Ready", "UpdateAdmitted"])
        for engine in range(5)
    ]


def count(database):
    return database.rows("SELECT count() FROM phaseline.events")[0][0]


def test_the_engine_knows_every_name_that_counts_as_permanent(engine):
    known = {name for (name,) in engine.rows("SELECT errorCodeToName(toInt32(number)) FROM numbers(1100)")}
    assert set().union(*NAMES.values()) - known == set()


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("ACCESS_DENIED", Fault.RIGHTS),
        ("READONLY", Fault.RIGHTS),  # the user's profile
        ("TABLE_IS_READ_ONLY", None),  # a replica that has lost Keeper
        ("UNKNOWN_TABLE", Fault.SCHEMA),
        ("UNKNOWN_SETTING", Fault.SERVER),
        *((name, None) for name in ("TOO_MANY_PARTS", "MEMORY_LIMIT_EXCEEDED", "NOT_ENOUGH_SPACE", "QUOTA_EXCEEDED")),
        *((name, None) for name in ("KEEPER_EXCEPTION", "TOO_FEW_LIVE_REPLICAS", "UNKNOWN_STATUS_OF_INSERT")),
    ],
)
def test_an_error_of_the_engine_is_permanent_or_passing_by_its_code(engine, name, fault):
    [(code,)] = engine.rows(f"SELECT number FROM numbers(1100) WHERE errorCodeToName(toInt32(number)) = '{name}'")
    with pytest.raises(Unavailable, match=name) as raised:
        engine.rows(
            f"SELECT throwIf(1, 'not (SYNTAX_ERROR) {'x' * 1000}', toInt32({code}))"
            " SETTINGS allow_custom_error_code_in_throwif = 1"
        )
    assert getattr(raised.value, "fault", None) is fault


@pytest.mark.parametrize(("status", "fault"), [(401, Fault.RIGHTS), (413, Fault.ROW), (502, None), (503, None)])
def test_a_proxy_refuses_with_a_status(status, fault):
    error = DatabaseError(f"HTTP driver received HTTP status {status}, server response: <html>")
    assert getattr(failure("there", error), "fault", None) is fault
    assert not isinstance(failure("there", OperationalError("Error refused executing HTTP request")), Refused)


def test_bad_rows_become_dead_letters_and_can_be_redriven(database, caplog):
    events = fleet(bad=[(1, 1), (4, 0)])
    Keeper(database).commit(*events)
    expected = shown(database, "transitions", "entities", "intervals")
    database.command("TRUNCATE TABLE phaseline.private_history")

    keeper = Keeper(database)
    database.command(NO_POISON)
    send(keeper, *events)
    assert (count(database), keeper.differences(), keeper.driver.refusal) == (13, [], None)
    found = waiting_letters(database, [letter.id for letter in letters(database)])
    assert sorted(letter.origin.split(".")[1] for letter in found) == ["e1", "e4"]
    for letter in found:
        assert letter.cause.startswith("refused: ") and "no_poison" in letter.cause and "poison" in letter.content
    assert "2 events become dead letters" in caplog.text
    assert keeper.driver.committer.metrics.registry.get_sample_value(
        "phaseline_history_refusals_total", {"fault": "row"}
    ) == len(found)

    redriver = Redriver(database, keeper.driver, None)
    assert len(while_running(keeper, redriver.redrive(found))) == len(letters(database)) == 2
    database.command(f"{ALTER} DROP CONSTRAINT no_poison")
    assert while_running(keeper, redriver.redrive(found)) == {}
    assert (letters(database), count(database), keeper.differences()) == ([], 15, [])
    assert shown(database, *expected) == expected


def test_a_view_that_fails_on_a_row_leaves_memory_level_with_history(database):
    """ClickHouse may have stored the rows before the view fails."""
    keeper = Keeper(database)
    database.command(
        "CREATE MATERIALIZED VIEW phaseline.theirs ENGINE = Null"
        " AS SELECT throwIf(position(record, 'poison') > 0) AS n FROM phaseline.private_history"
    )
    send(keeper, *fleet(bad=[(2, 1)]))
    send(keeper, core_event(9, "UpdateApplied", engine="e2"))
    assert (count(database) + len(letters(database)), keeper.differences()) == (16, [])


@pytest.mark.parametrize(
    ("change", "undo", "words"),
    [
        (f"{ALTER} ADD CONSTRAINT never CHECK nth > 99", f"{ALTER} DROP CONSTRAINT never", "never"),
        (f"{ALTER} MODIFY COLUMN detail UInt8", f"{ALTER} MODIFY COLUMN detail String", "detail"),
        (f"{ALTER} RENAME COLUMN detail TO other", f"{ALTER} RENAME COLUMN other TO detail", "detail"),
        (
            "RENAME TABLE phaseline.private_history TO phaseline.gone",
            "RENAME TABLE phaseline.gone TO phaseline.private_history",
            "private_history",
        ),
    ],
    ids=["constraint", "type", "column", "table"],
)
def test_a_changed_table_is_reported_and_makes_no_dead_letter(database, caplog, monkeypatch, change, undo, words):
    keeper = Keeper(database)
    monkeypatch.setattr(database, "is_shared", True)
    database.command(change)
    for _ in range(2):
        with pytest.raises(Refused, match=words) as raised:
            send(keeper, *fleet())
        assert raised.value.fault is keeper.driver.refusal.fault is Fault.SCHEMA
    assert [words in each.message for each in caplog.records if each.levelno == logging.ERROR] == [True]
    database.command(undo)
    send(keeper, *fleet())
    assert (count(database), letters(database), keeper.differences(), keeper.driver.refusal) == (15, [], [], None)


def test_to_be_shut_out_by_another_writer_is_no_permanent_error(database):
    keeper = Keeper(database)
    Writer(database, [0], 1)
    with pytest.raises(Unavailable, match="another writer has taken over") as raised:
        keeper.store(*fleet())
    assert not isinstance(raised.value, Refused)


def test_a_refold_that_is_refused_holds_up_no_other_stream(database, monkeypatch):
    monkeypatch.setattr(late_events, "MAX_LOADED_EVENTS", 0)
    Keeper(database).commit(*(core_event(5, "Ready", engine=engine) for engine in ("bad", "good")))
    keeper = Keeper(database)
    keeper.store(*(core_event(0, "Admitted", engine=engine) for engine in ("bad", "good")))
    database.command(f"{ALTER} ADD CONSTRAINT no_moves CHECK role != 'move' OR position(stream, 'bad') = 0")
    fold, refusals = keeper.batch_fold, 0
    while page := fold.next_page(1e9):
        try:
            keeper.view.apply(fold.store_page(page, 1e9))
        except RowRefused:
            refusals += 1
    assert (refusals, [stream.split(".")[1] for stream in fold.memory.pending]) == (2, ["bad"])
    database.command(f"{ALTER} DROP CONSTRAINT no_moves")
    keeper.view.apply(refolded(fold))
    assert (count(database), keeper.differences(), fold.memory.pending) == (4, [], {})
