"""Records and times of any file, before a declaration gives them a meaning."""

import gzip
import io
import json
from io import BytesIO

import pytest

from ingest.declared.files import LifecycleFiles
from ingest.declared.mapper import Mapper
from ingest.declared.records import read_file
from ingest.declared.times import NoTimeZone, TimeReader, UnsettledDate
from ingest.time_spellings import DateOrder
from lifecycles.declared.domain import declared
from lifecycles.declared.reading import read_declaration
from schemas.errors import BadRecord
from schemas.times import parse_time

TABLE = "Order ID,case:step,at\n7,placed,2026-01-05\n8,paid,2026-01-06\n"
RECORDS = [
    {"Order ID": "7", "case:step": "placed", "at": "2026-01-05"},
    {"Order ID": "8", "case:step": "paid", "at": "2026-01-06"},
]


def records(content):
    return [value for _, value in read_file(io.BytesIO(content.encode() if isinstance(content, str) else content))]


@pytest.mark.parametrize(
    "content",
    [
        TABLE,
        TABLE.replace(",", ";"),
        TABLE.replace(",", "\t").encode("utf-16"),
        TABLE.replace(",", " | "),
        TABLE.replace("\n", ",\r\n").encode("utf-8-sig"),
        "Orders, March\n\n" + TABLE + ",,\n\n",
        "sep=;\nOrders;;\n# exported today\n" + TABLE.replace(",", ";"),
        TABLE.replace("8,", "at,ORDER ID,case:step\n2026-01-06,8,").replace(",2026-01-06\n", "\n"),
        gzip.compress(TABLE.encode()),
        json.dumps(RECORDS, indent=2),
        "\n".join(map(json.dumps, RECORDS)),
    ],
    ids=range(11),
)
def test_a_file_gives_its_records_however_it_was_saved(content):
    def lowered(found):
        return [{key.lower(): value for key, value in record.items()} for record in found]

    assert lowered(records(content)) == lowered(RECORDS)


@pytest.mark.parametrize(
    ("text", "cause"), [('{"n": NaN}', "null for NaN"), ('{"n": -Infinity}', "Infinity"), ('{"n": 1,}', "comma after")]
)
def test_what_python_allows_and_json_does_not_is_named(text, cause):
    bad, good = records(f'{text}\n{{"n": 2}}\n')
    assert (cause in bad.cause, good) == (True, {"n": 2})


def test_a_record_stays_whole_though_its_keys_are_those_of_a_built_in_format():
    order = {"timestamp": {"seconds": 5}, "items": [{"sku": "a"}], "events": [1]}
    assert records(json.dumps(order, indent=1)) == records(json.dumps(order)) == [order]


@pytest.mark.parametrize(
    "value",
    [
        "2026-01-31T12:00:00Z",
        "2026-01-31 13:00:00",
        "2026-01-31 17:30:00+0530",
        "2026-01-31 12:00:00+00",
        "2026-01-31 12:00:00 +0000 UTC",
        "Sat, 31 Jan 2026 12:00:00 GMT",
        "31.01.2026 13:00",
        "31/Jan/26 1:00 PM",
        "1/31/2026 1:00:00\u202fPM",
        "20260131T120000Z",
        20260131130000,
        1769860800,
        1769860800.0,
        "1769860800000",
        1769860800000000,
        1.7698608e18,
    ],
)
def test_each_spelling_gives_the_same_instant(value):
    assert TimeReader("Europe/Paris").read(value) == parse_time("2026-01-31T12:00:00Z")


def test_a_fraction_of_a_second_is_exact():
    times = [TimeReader().read(value) for value in (1769860800.123, "1769860800,123", "2026-01-31 12:00:00,123Z")]
    assert times == [parse_time("2026-01-31T12:00:00.123Z")] * 3


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("2026-03-29 02:30:00", "never came in Europe/Paris"),
        ("2026-10-25 02:30:00", r"came twice.*\+0200.*\+0100"),
        ("2026-02-30 02:30:00", "not a real time"),
        ("46053.5", "spreadsheet's day number"),
        ("1.76986E+12", "lost digits"),
        ("2026-01-31 12:00:00 CST", "CST may mean several"),
        ("12:00:00", "has no date"),
        ("202611", "not a real date"),
        (True, "not a real date"),
    ],
)
def test_a_time_that_would_need_a_guess_is_refused(value, cause):
    with pytest.raises(BadRecord, match=cause):
        TimeReader("Europe/Paris").read(value)


def test_a_time_without_an_offset_needs_a_zone():
    with pytest.raises(NoTimeZone, match="time_zone"):
        TimeReader().read("2026-01-31 12:00:00")


@pytest.mark.parametrize(
    ("others", "order", "day"),
    [
        (["13/02/2026"], None, "2026-02-01"),
        (["2/13/2026"], None, "2026-01-02"),
        ([], DateOrder.MONTH_FIRST, "2026-01-02"),
        ([], None, None),
        (["13/02/2026", "2/13/2026"], None, None),
    ],
)
def test_the_whole_file_settles_whether_the_day_is_first(others, order, day):
    times = TimeReader("UTC", order)
    if not order:
        with pytest.raises(UnsettledDate, match="2026-01-02 or 2026-02-01"):
            times.read("01/02/2026")
    for other in others:
        times.read(other)
    assert times.settle() == bool(day)
    if day:
        assert times.read("01/02/2026") == parse_time(f"{day}T00:00:00Z")


def test_a_heading_in_another_encoding_is_not_called_missing():
    reader = LifecycleFiles(
        Mapper(
            declaration := read_declaration({"name": "t", "names": ["n"], "read": {"time": "Geändert"}}),
            declared([declaration]).schema,
        )
    )
    [(_, result)] = reader.read("log.csv", BytesIO("n;type;Geändert\n1;a;1769860800\n".encode("cp1252")))
    assert "save it as UTF-8" in result.cause
