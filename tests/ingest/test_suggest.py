"""`phaseline lifecycles suggest`: its draft is valid, and takes the same log with no refusal or illegal move."""

import gzip
import json
import shlex
from collections import defaultdict
from functools import partial
from random import Random

import pytest

from ingest.declared.files import LifecycleFiles
from ingest.declared.mapper import Mapper
from ingest.files.reading import Rejected
from ingest.suggestion import sample
from lifecycles.declared.domain import declared
from lifecycles.engine import fold
from phaseline.settings.loading import load_settings
from schemas.events import Event
from schemas.records.base import HEARTBEAT
from schemas.times import HOUR, format_time
from tests.support.inputs.events import START
from tests.support.manual import ROOT, examples, shell_commands
from tests.support.running.in_process import cli

ORDERS = ROOT / "examples/orders/orders.csv"
LIFE = ("new", "sent", "done")


def hour(number):
    return format_time(START + int(number * HOUR))


def table(header, row, cases=4):
    rows = [
        row.format(case=case, state=state, time=hour(case + step), n=case * 3 + step, odd=case % 2)
        for case in range(cases)
        for step, state in enumerate(LIFE)
    ]
    return "\n".join([header, *rows]) + "\n"


def anomalies(declaration, log):
    """Those of an import, by the real reader and the real fold."""
    domain, streams = declared([declaration]), defaultdict(list)
    with log.open("rb") as file:
        for _, result in LifecycleFiles(Mapper(declaration, domain.schema)).read(log.name, file):
            assert not isinstance(result, Rejected), result
            if isinstance(result, Event) and result.record.type != HEARTBEAT:
                streams[result.stream].append(result)
    assert streams
    [lifecycle] = domain.lifecycles
    lives = [sorted(events, key=partial(fold.order, lifecycle)) for events in streams.values()]
    steps = [step for life in lives for step in fold.replay(lifecycle, fold.start(lifecycle), life)]
    return {anomaly.partition(":")[0] for step in steps for anomaly in step.effects.anomalies}


@pytest.fixture
def suggested(tmp_path):
    def suggest(content, *flags, name="log.csv"):
        log, config = tmp_path / name, tmp_path / "suggested.yaml"
        log.write_bytes(content if isinstance(content, bytes) else content.encode())
        outcome = cli("lifecycles", "suggest", log, *flags)
        assert outcome.status == 0, outcome.stderr
        config.write_bytes(outcome.stdout)
        [declaration] = load_settings(config).lifecycles
        assert anomalies(declaration, log) <= {"ambiguous_order"}
        return declaration

    return suggest


@pytest.fixture
def refusal(tmp_path):
    def suggest(content, *flags):
        (tmp_path / "log.csv").write_text(content)
        return cli("lifecycles", "suggest", tmp_path / "log.csv", *flags)

    return suggest


def test_the_ends_are_not_where_the_log_was_cut(suggested):
    states = suggested(ORDERS.read_text()).states
    assert [name for name, state in states.items() if state.end] == ["delivered", "returned", "cancelled"]
    assert (states["placed"].next, states["delivered"].next) == (("paid", "cancelled"), ("returned",))
    assert [state.stuck for state in states.values()] == [3 * HOUR, 48 * HOUR, 24 * HOUR, 144 * HOUR, None, None, None]
    assert b"# moves: 55 to packed, 2 to cancelled" in cli("lifecycles", "suggest", ORDERS).stdout


def test_the_guide_shows_the_draft_that_its_log_gives(tmp_path):
    guide = "docs/start/4-your-own-lifecycle.md"
    (tmp_path / "orders.csv").write_text(shlex.split(shell_commands(guide)[0])[1] + "\n")
    assert [cli("lifecycles", "suggest", tmp_path / "orders.csv").stdout.decode()] == examples(guide, "yaml")


@pytest.mark.parametrize("page", ["README.md", "docs/lifecycles/declared.md"])
def test_the_manuals_declarations_are_valid(tmp_path, page):
    for text in examples(page, "yaml"):
        (tmp_path / "config.yaml").write_text(text)
        assert load_settings(tmp_path / "config.yaml").lifecycles


def test_ends_are_found_without_a_word_that_says_so(suggested):
    rows = [(case, state, case * 5 + step) for case in range(40) for step, state in enumerate("abc")]
    rows += [(1, "d", 30), (50, "a", 0), (51, "a", 0), (51, "b", 1), (52, "b", 196), (52, "e", 197)]
    states = suggested("case,activity,time\n" + "".join(f"{c},{s},{hour(t)}\n" for c, s, t in rows)).states
    assert {name for name, state in states.items() if state.end} == {"c", "d"}


def test_a_device_that_is_offline_has_not_ended(suggested):
    states = suggested((ROOT / "examples/devices/tills.jsonl").read_text(), "--name=store", "--name=till").states
    assert (states["offline"].end, states["offline"].tone) == (False, "bad")


def test_the_order_of_rows_does_not_matter(suggested):
    header, *rows = ORDERS.read_text().splitlines()
    Random(1).shuffle(rows)
    assert suggested("\n".join([header, *rows, *rows[:50], ""])) == suggested(ORDERS.read_text())


@pytest.mark.parametrize(
    ("header", "row", "file", "name", "names"),
    [
        (
            "case:concept:name,concept:name,time:timestamp,lifecycle:transition",
            "{case},{state},{time},complete",
            "loans.csv",
            "loan",
            ("case_id",),
        ),
        (
            "Case ID;Activity;Start Timestamp;Complete Timestamp",
            "{case};{state};{time};2025-01-01 00:00",
            "log.csv",
            "case",
            ("case_id",),
        ),
        (
            "id,order_id,customer_id,old_status,new_status,changed_at",
            "{n},{case},c{odd},x,{state},{time}",
            "log.csv",
            "order",
            ("order_id",),
        ),
        ("id\tstatus\ttype\tupdated_at", "{case}\t{state}\tbook\t{time}", "pods.tsv", "my_pod", ("my_pod_id",)),
        ("Vorgang,Zustand,Zeit", "{case},{state},{time}", "log.csv", "vorgang", ("vorgang",)),
        ("job,event,date,time", "j{case},{state},31.01.2026,10:{n:02}", "log.csv", "job", ("job",)),
        ("ticketId,state,ts", "{case},{state},17698608{n:02}", "log.csv", "ticket", ("ticket_id",)),
        (
            "Export\n\ncase,activity,time,sequence,event_id,attributes",
            "{case},{state},{time},first,7,none",
            "log.csv",
            "case",
            ("case_id",),
        ),
    ],
)
def test_it_finds_the_columns_of_ordinary_logs(suggested, header, row, file, name, names):
    declaration = suggested(table(header, row), name=file)
    assert (declaration.name, declaration.names) == (name, names)
    assert {name: state.next for name, state in declaration.states.items()} == {
        "new": ("sent",),
        "sent": ("done",),
        "done": None,
    }


@pytest.mark.parametrize(
    "write",
    [
        json.dumps,
        lambda records: gzip.compress("\n".join(map(json.dumps, records)).encode()),
        lambda records: json.dumps({"count": len(records), "items": records}),
    ],
)
def test_nested_json(suggested, write):
    records = [
        {"job": {"id": case, "state": state}, "at": hour(case + step), "tags": [{"a": 1}]}
        for case in range(3)
        for step, state in enumerate(LIFE)
    ]
    declaration = suggested(write(records), name="log.json")
    assert declaration.read == {"job_id": "job.id", "time": "at", "type": "job.state"}


def test_odd_names_of_states(suggested):
    odd = [
        "no",
        "010",
        "null",
        "~",
        "a: b",
        "#1, [x]",
        "'q\"",
        "é 日本",
        "two\nlines",
        "tab\t`",
        "a\xa0b",
        "heartbeat",
        "*",
        "<<",
        "x" * 256,
    ]
    records = [{"case": case, "activity": name, "time": hour(step)} for case in "ab" for step, name in enumerate(odd)]
    records += [{"case": "c", "activity": name, "time": hour(0)} for name in ("NO", "Heartbeat")]
    states = suggested(json.dumps(records), name="log.json").states
    assert list(states) == [*odd[:8], "two lines", "tab `", "a b", "heartbeat event", *odd[12:]]
    assert states["no"].on == ("NO",)


@pytest.mark.parametrize("seed", range(25))
def test_random_logs_with_tied_times(suggested, monkeypatch, seed):
    monkeypatch.setattr(sample, "MAX_RECORDS", 20)
    random, rows = Random(seed), []
    for case in range(random.randint(1, 12)):
        step = day = 0
        while step < 6 and (not step or random.random() < 0.85):
            rows.append(f"{case},{random.choice([str.upper, str, str])('abcdef'[step])},2025-03-{10 + day}\n")
            step, day = max(1, step + random.choice([1, 1, 1, 1, 2, 0, -1])), min(18, day + random.choice([0, 0, 1]))
    random.shuffle(rows)
    assert suggested("case,activity,date\n" + "".join(rows), "--name=case", "--state=activity").time_zone == "UTC"


def test_states_that_always_share_a_time_keep_the_files_order(suggested):
    rows = [f"{case},{state},2025-03-1{case}\n" for case in range(3) for state in "zyx"]
    for ordered in (rows, rows[::-1]):
        assert list(suggested("case,activity,date\n" + "".join(ordered)).states) == ["z", "y", "x"]


def test_what_is_ambiguous_is_asked_for_at_once(refusal, suggested):
    content = (
        table("store_id,till_id,state,status,opened,seen", "{odd},{case},CA,{state},{time},{time}")
        + f"1,0,CA,new,{hour(0)},{hour(0)}\n"
    )
    words = ("`store_id`, `till_id`", "--name", "`opened`, `seen`", "--time", "`state`, `status`", "--state")
    assert refusal(content).is_refusal(*words, status=2)
    flags = "--name store_id --name TILL_ID --time seen --state status --lifecycle till --time-zone Europe/Rome"
    declaration = suggested(content, *flags.split())
    assert (declaration.name, declaration.names, declaration.time_zone) == (
        "till",
        ("store_id", "till_id"),
        "Europe/Rome",
    )


def test_refusals(refusal):
    good = table("case,activity,time", "{case},{state},{time}")
    assert refusal(good, "--state", "activty").is_refusal("did you mean `activity`", status=2)
    assert refusal(good, "--time-zone", "Europe/Room").is_refusal("Europe/Rome", status=2)
    assert refusal(good, "--lifecycle", "pod").is_refusal("already", status=2)
    assert refusal("case,activity\n1,a\n").is_refusal("--time", "the columns are `case`, `activity`", status=2)
    assert refusal(table("case,site,time", "{case},s{odd},{time}")).is_refusal("ever changes its `site`", status=2)
    assert refusal("").is_refusal("log.csv")
    assert refusal(table("case,activity,time", "{case},s{n},{time}", 90)).is_refusal("over 256", "--state")
    partly = refusal(good + "9,new,yesterday\n")
    assert partly.status == 1 and "line 14" in partly.stderr and b"12 events of 4 cases" in partly.stdout


def test_times_that_cannot_be_read_get_their_own_cause(refusal):
    assert "spreadsheet's day number" in refusal(table("case,activity,timestamp", "{case},{state},4500{case}.5")).stderr


@pytest.mark.parametrize(("heading", "state"), [("Geändert", "neu"), ("time", "geprüft")])
def test_a_file_in_another_encoding_gets_no_draft(tmp_path, heading, state):
    text = table(f"case,activity,{heading}", "{case},{state},{time}").replace("sent", state)
    (log := tmp_path / "log.csv").write_text(text, "cp1252")
    result = cli("lifecycles", "suggest", str(log))
    assert result.is_refusal("save it as UTF-8") and not result.stdout
