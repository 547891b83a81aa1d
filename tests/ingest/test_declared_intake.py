"""A declared lifecycle's records, from requests and from files, as far as the events that they give."""

import asyncio
import csv
import gzip
import io
import json
import random
import tarfile
from urllib.parse import urlencode

import pytest
from fastapi import FastAPI

from ingest.declared.files import LifecycleFiles
from ingest.declared.mapper import Mapper
from ingest.files.importer import import_files
from ingest.http.intake import intake_routes
from ingest.time_spellings import DateOrder
from lifecycles.declared.domain import declared
from lifecycles.declared.reading import read_declaration
from phaseline.client import Client
from schemas.times import format_time

NOON = "2026-01-31T12:00:00.000000000Z"
ORDER = {"name": "order", "names": ["order_id"], "fields": ["shop", "amount"], "time_zone": "UTC"}
PAID = {"time": NOON, "type": "paid", "order_id": "42"}
CI_JOB = {
    "name": "ci_job",
    "names": ["repo", "job_id"],
    "fields": ["labels"],
    "read": {
        "time": "workflow_job.completed_at || workflow_job.started_at",
        "type": "workflow_job.conclusion || action",
        "repo": "repository.full_name",
        "job_id": "workflow_job.id",
        "labels": "workflow_job.labels",
    },
}
DELIVERY = {
    "action": "in_progress",
    "workflow_job": {"id": 7, "started_at": NOON, "completed_at": None, "conclusion": None, "labels": ["a+b c", "é"]},
    "repository": {"full_name": "acme/shop"},
}


class Intake:
    """The real routes, in front of a list."""

    def __init__(self, plain, folder=None):
        self.declaration, self.folder, self.events = read_declaration(plain), folder, []
        self.schema, self.app = declared([self.declaration]).schema, FastAPI()
        self.app.include_router(intake_routes(self, {"declared": self.schema}, [self.declaration]))

    async def send(self, events, wait):
        self.events += events

    def _with_client(self, work):
        async def run():
            async with Client.of_app(self.app) as client:
                return await work(client)

        return asyncio.run(run())

    def post(self, json=None, **options):
        path = f"/api/v1/events/{self.declaration.name}"
        return self._with_client(lambda client: client.post(path, json=json, **options))

    def load(self, content, order=None):
        """Gives each rejection."""
        (path := self.folder / "log").write_bytes(content.encode() if isinstance(content, str) else content)
        read = LifecycleFiles(Mapper(self.declaration, self.schema), order).read
        outcome = self._with_client(lambda client: import_files(client.post_events, [path], print, read))
        return [f"{each.position}: {each.cause}" for each in outcome.rejections]

    @property
    def seen(self):
        return [(*each.record.names.values(), each.record.type, format_time(each.time)) for each in self.events]

    @property
    def identities(self):
        return {(each.stream, each.time, each.event_id, each.digest) for each in self.events}


@pytest.fixture
def orders(tmp_path):
    return Intake(ORDER, tmp_path)


def table(*records):
    writer = csv.DictWriter(text := io.StringIO(), list(records[0]))
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue()


def test_a_record_is_one_event_by_every_way_in_and_its_secrets_are_masked(orders):
    attributes = {"tries": 2, "login": {"password": "hunter2hunter2"}}
    record = PAID | {"amount": 12.0, "reason": "card", "message": "token=hunter2hunter2", "attributes": attributes}
    assert orders.post(record).json() == {"accepted": 1, "rejected": []}
    orders.post([record | {"order_id": 42.0, "time": 1769860800000, "shop": None, "unknown": 1}])
    assert orders.load(json.dumps({"data": [record | {"order_id": 42}]}, indent=1)) == []
    assert orders.load(json.dumps({key: {"0": value} for key, value in record.items()})) == []
    cells = record | {"order_id": "42.0", "time": "31.01.2026 12:00", "attributes": json.dumps(attributes)}
    in_words = {key.replace("_", " ").upper(): value for key, value in cells.items()}
    assert orders.load(table(in_words)) == orders.load(json.dumps(in_words)) == []
    assert (len(orders.events), len(orders.identities)) == (6, 1)
    event = orders.events[0].record
    assert (event.fields, event.reason, event.attributes["tries"]) == ({"amount": "12.0"}, "card", "2")
    assert not any(b"hunter2" in each.to_json() for each in orders.events)


def test_a_webhook_is_one_event_as_json_as_a_form_and_as_a_flattened_table(tmp_path):
    jobs, form = Intake(CI_JOB, tmp_path), {"content-type": "application/x-www-form-urlencoded"}
    jobs.post(DELIVERY)
    jobs.post(content=urlencode({"payload": json.dumps(DELIVERY)}), headers=form)
    jobs.post(content=json.dumps(DELIVERY), headers=form)
    row = {f"workflow_job.{key}": value for key, value in DELIVERY["workflow_job"].items()}
    row |= {"action": "in_progress", "repository.full_name": "acme/shop", "workflow_job.labels": '["a+b c","é"]'}
    assert jobs.load(table(row)) == []
    assert jobs.seen == [("acme/shop", "7", "in_progress", NOON)] * 4
    assert len(jobs.identities) == 1


def test_a_ping_is_answered_and_stores_nothing(tmp_path):
    jobs, ping = Intake(CI_JOB, tmp_path), {"zen": "Be brief.", "hook_id": 1}
    answer = jobs.post(ping, headers={"x-github-event": "ping"})
    assert (answer.status_code, answer.json()) == (200, {"accepted": 0, "rejected": []})
    assert (jobs.load(json.dumps(ping)), jobs.events) == ([], [])


def test_with_read_the_plain_form_is_refused_by_the_key_that_it_lacks():
    answer = Intake(CI_JOB).post({"time": NOON, "type": "queued", "repo": "a", "job_id": 1})
    assert answer.status_code == 422
    assert "`workflow_job.conclusion || action` (the `type`): is missing" in answer.json()["detail"]


def test_structured_cloud_events_are_taken_one_at_a_time_or_in_a_batch():
    orders = Intake(ORDER | {"read": {"order_id": "subject", "event_id": "id", "attributes": "data"}})
    event = {"specversion": "1.0", "id": "e1", "source": "/shop", "subject": "42", "type": "paid", "time": NOON}
    for content_type, body in (("cloudevents", event | {"data": {"n": 1}}), ("cloudevents-batch", [event, event])):
        orders.post(content=json.dumps(body), headers={"content-type": f"application/{content_type}+json"})
    assert orders.seen == [("42", "paid", NOON)] * 3
    first = orders.events[0].record
    assert (first.event_id, first.source, first.attributes) == ("e1", "/shop", {"n": "1"})


def test_a_heartbeat_needs_only_the_first_name_and_only_it_has_a_ttl(tmp_path):
    stores = Intake({"name": "store", "names": ["region", "store"], "member": "till"}, tmp_path)
    rows = (
        f"time,type,region,store,till,ttl,reachable\n{NOON},Heartbeat,north,,,30.0,FALSE\n{NOON},busy,north,a,1,1h,\n"
    )
    assert stores.load(rows) == []
    found = {each.record.type: (each.record.names, each.record.ttl, each.record.reachable) for each in stores.events}
    assert found == {
        "Heartbeat": ({"region": "north"}, 30, False),
        "busy": ({"region": "north", "store": "a", "till": "1"}, 0, True),
    }


@pytest.mark.parametrize(
    "order",
    [
        {"type": "SilenceSet", "ttl": 3600, "attributes": {"rule": "stuck"}},
        {"type": "SilenceLifted", "attributes": {"rule": "stuck"}},
        {"type": "Retired", "attributes": {"id": "source.pipeline.east.agent"}},
    ],
)
def test_a_lifecycles_intake_can_neither_silence_nor_retire(orders, order):
    assert "no way to retire or silence" in orders.post(PAID | order).json()["detail"]
    assert orders.events == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"order_id": " "}, "`order_id`: is missing or empty"),
        ({"order_id": [1]}, "`order_id`: must be text or a number"),
        ({"order_id": "1.23457E+11"}, "lost digits"),
        ({"order_id": 2.0**60}, "lost digits"),
        ({"order_id": "#N/A"}, "spreadsheet's error"),
        ({"order_id": "x" * 257}, "`order_id`: is over the limit of 256"),
        ({"sequence": "first"}, "put `sequence: unused` under `read`"),
        ({"time": "01/02/2026 10:00"}, "ambiguous, 2026-01-02 or 2026-02-01; write it as"),
        ({"time": "9999-01-01T00:00:00Z"}, "far ahead"),
    ],
)
def test_a_bad_record_is_refused_by_its_key_and_costs_no_other(orders, change, cause):
    [rejected] = orders.post([PAID | {"time": "31/01/2026 12:00"}, PAID | change]).json()["rejected"]
    assert (rejected["index"], orders.seen) == (1, [("42", "paid", NOON)])
    assert cause in rejected["cause"]


def test_a_failing_expression_does_not_quote_the_record():
    answer = Intake(ORDER | {"read": {"shop": "join('', card)"}}).post(PAID | {"card": "4111-1111"}).json()
    assert "join() takes" in answer["detail"]
    assert "4111" not in str(answer)


def test_columns_need_not_be_identifiers_and_a_bad_row_names_its_line_and_column(tmp_path):
    read = {"order_id": "case:concept:name", "type": '"Step (now)" || "Step (was)"', "time": "Done At"}
    orders = Intake(ORDER | {"read": read}, tmp_path)
    rows = (
        f'Export\n\ncase:concept:name;STEP (NOW);done_at;message\n007;paid;{NOON};"a\nb"\n8;paid;soon\n9;sent;{NOON}\n'
    )
    [rejection] = orders.load(rows)
    assert rejection.startswith("line 6: `Done At` (the `time`): not a real date")
    assert orders.seen == [("007", "paid", NOON), ("9", "sent", NOON)]


@pytest.mark.parametrize(
    "header", ['"Order\nID",type,date,time', "# order_id,type,date,time", "orderId,Type,Date,Time"]
)
def test_a_header_may_be_wrapped_or_a_comment_and_a_time_may_have_two_columns(tmp_path, header):
    orders = Intake(ORDER | {"read": {"time": "join(' ', [date, time])"}}, tmp_path)
    assert orders.load(f"{header}\n42,paid,2026-01-31,12:00\n") == []
    assert orders.seen == [("42", "paid", NOON)]


def test_a_missing_column_or_zone_is_told_once(orders, tmp_path):
    assert orders.load("order_id,type,when\n" + f"1,paid,{NOON}\n" * 3) == [
        "line 1: no column is named `time`; the header has `order_id`, `type`, `when`. Set `time` under `read`"
    ]
    zoneless = Intake({"name": "order", "names": ["order_id"]}, tmp_path)
    [rejection] = zoneless.load("order_id,type,time\n" + "1,paid,2026-01-31 12:00:00\n" * 3)
    assert "`time_zone`" in rejection
    assert "2 more" in rejection


def test_damaged_files_give_events_or_rejections_and_never_an_exception(orders):
    chance, reader = random.Random(16), LifecycleFiles(Mapper(orders.declaration, orders.schema))
    record = PAID | {"shop": ["a"], "sequence": 1, "attributes": {"k": {"n": 1.5}}}
    rows = table(*(PAID | {"time": f"{day}/02/2026 10:00"} for day in (1, 13)))
    samples = [text.encode() for text in (rows, json.dumps([record], indent=1), json.dumps(record))]
    pieces = [b"\\ud800", b"\xff", b"\0", b"9" * 5_000, b"e999", b"\n", *(bytes([each]) for each in b'"{}[],;:0-. ')]
    kinds = set()
    for _ in range(1_500):
        content = bytearray(chance.choice(samples))
        for _ in range(chance.randrange(1, 3)):
            start = chance.randrange(len(content))
            content[start : start + chance.randrange(3)] = chance.choice(pieces)
        kinds |= {type(result).__name__ for _, result in reader.read("log", io.BytesIO(content))}
    assert kinds >= {"Event", "Rejected", "Pending"}


def dated(*days):
    return "order_id,type,time\n" + "".join(f"1,paid,{day} 12:00\n" for day in days)


def test_dates_wait_for_the_rest_of_their_own_file(orders):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for name, text in (("eu", dated("01/02/2026", "13/02/2026")), ("us", dated("3/4/2026", "3/14/2026"))):
            (member := tarfile.TarInfo(name)).size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    assert orders.load(gzip.compress(packed.getvalue())) == []
    assert [time[5:10] for *_, time in orders.seen] == ["02-01", "02-13", "03-04", "03-14"]


def test_dates_that_nothing_settles_are_refused_until_their_order_is_given(orders):
    rows = dated(*["01/02/2026"] * 1_200)
    [rejection] = orders.load(rows)
    assert all(words in rejection for words in ("line 2: `time`", "--date-order", "1,199 more"))
    assert orders.events == []
    assert orders.load(rows, DateOrder.MONTH_FIRST) == []
    assert {time[:10] for *_, time in orders.seen} == {"2026-01-02"}
