"""The limits around fastavro change no sound value, and refuse what is malformed or would exhaust it."""

import json
from io import BytesIO
from itertools import count

import fastavro
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from schemas.errors import BadRecord
from schemas.versions import SCHEMAS
from schemas.wire import avro_schema
from schemas.wire.bounded_avro import reader_for

TEXT = st.text(max_size=4) | st.text(st.sampled_from("aé"), min_size=60, max_size=70)
PRIMITIVES = {
    "null": st.none(),
    "boolean": st.booleans(),
    "int": st.integers(-70, 70) | st.integers(-(2**31), 2**31 - 1),
    "long": st.integers(-70, 70) | st.integers(-(2**63), 2**63 - 1),
    "float": st.floats(width=32, allow_nan=False),
    "double": st.floats(allow_nan=False),
    "bytes": st.binary(max_size=4),
    "string": TEXT,
}


def record(name="R", **fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in fields.items()]}


def array(items):
    return {"type": "array", "items": items}


def written(schema, value):
    out = BytesIO()
    fastavro.schemaless_writer(out, schema, value)
    return out.getvalue()


def long(number):
    return written("long", number)


def reader_of(schema):
    return reader_for(avro_schema.parse(json.dumps(schema)))


def read(schema, data):
    return reader_of(schema)(data, 0)


@st.composite
def schemas(draw):
    names = (f"n{number}" for number in count())

    def a_type(depth, kinds):
        match kind := draw(st.sampled_from([*PRIMITIVES, *(kinds if depth < 3 else ())])):
            case "record":
                return a_record(depth)
            case "array" | "map":
                return {"type": kind, "items" if kind == "array" else "values": any_type(depth + 1)}
            case "enum":
                return {"type": kind, "name": next(names), "symbols": ["A", "B", "C"]}
            case "fixed":
                return {"type": kind, "name": next(names), "size": draw(st.integers(1, 3))}
            case "union":
                branch = a_type(depth + 1, ("record", "array", "map", "enum"))
                return draw(st.permutations([branch, "null" if branch != "null" else "string"]))
        return kind

    def any_type(depth):
        return a_type(depth, ("record", "array", "map", "enum", "fixed", "union", "union"))

    def a_record(depth):
        return record(next(names), **{next(names): any_type(depth + 1) for _ in range(draw(st.integers(0, 5)))})

    return a_record(0)


def values(schema, named):
    if isinstance(schema, list):
        return st.one_of([values(branch, named) for branch in schema])
    if isinstance(schema, str):
        return PRIMITIVES[schema] if schema in PRIMITIVES else named[schema]
    match schema["type"]:
        case "array":
            return st.lists(values(schema["items"], named), max_size=3)
        case "map":
            return st.dictionaries(TEXT, values(schema["values"], named), max_size=3)
        case "enum":
            return st.sampled_from(schema["symbols"])
        case "fixed":
            return st.binary(min_size=schema["size"], max_size=schema["size"])
    named[schema["name"]] = st.fixed_dictionaries({f["name"]: values(f["type"], named) for f in schema["fields"]})
    return named[schema["name"]]


any_schema = schemas() | st.sampled_from([json.loads(schema.text) for schema in SCHEMAS.values()])
encoded = any_schema.flatmap(lambda schema: values(schema, {}).map(lambda value: (schema, written(schema, value))))


@settings(max_examples=80)
@given(encoded)
def test_it_reads_what_plain_fastavro_reads_and_no_shorter_part_of_it(case):
    schema, data = case
    reader = reader_of(schema)
    expected = fastavro.schemaless_reader(BytesIO(data), schema, None)
    assert repr(reader(b"head" + data + b"tail", 4)) == repr((expected, 4 + len(data)))
    for length in range(len(data)):
        with pytest.raises(BadRecord, match="truncated"):
            reader(data[:length], 0)


@settings(max_examples=60)
@given(encoded, st.randoms(use_true_random=True))
def test_damaged_bytes_are_refused_or_read_as_plain_fastavro_reads_them(case, random):
    schema, data = case
    reader, parsed = reader_of(schema), fastavro.parse_schema(schema)
    for _ in range(30):
        place = random.randint(0, len(data))
        damaged = data[:place] + random.randbytes(random.randint(0, 2)) + data[place + random.randint(0, 2) :]
        try:
            fields, end = reader(damaged, 0)
        except BadRecord as bad:
            assert "byte" in bad.cause
        else:
            body = BytesIO(damaged)
            assert repr((fields, end)) == repr((fastavro.schemaless_reader(body, parsed, None), body.tell()))


def test_names_resolve_through_namespaces_and_may_recur():
    inner = record("Node", next=["null", "Node"], outer=["null", "a.Node"], size={"type": "int", "logicalType": "date"})
    schema = record("a.Node", inner={**inner, "namespace": "b"}, again=["null", "b.Node"], me=["null", "Node"])
    leaf = {"next": None, "outer": None, "size": 7}
    value = {"inner": leaf, "again": {**leaf, "next": leaf}, "me": {"inner": leaf, "again": None, "me": None}}
    assert read(schema, written(schema, value))[0] == value


def test_a_block_may_give_its_size():
    data = long(-2) + long(2) + b"\2\4" + long(1) + b"\6\0"
    assert read(record(a=array("int")), data) == ({"a": [1, 2, 3]}, len(data))


def test_names_and_symbols_that_only_registries_allow_are_read():
    schema = record(**{"my region": {"type": "enum", "name": "E", "symbols": ["eu-west", "us-east"]}})
    assert read(schema, b"\2")[0] == {"my region": "us-east"}


@pytest.mark.parametrize(
    ("kind", "logical", "value"),
    [
        ("long", "timestamp-millis", 2**62),
        ("string", "uuid", "not one"),
        ("bytes", "decimal", b"\1"),
        ("null", "phaseline.too-deep", None),
    ],
)
def test_a_logical_type_is_read_as_the_type_beneath_it(kind, logical, value):
    assert read(record(a={"type": kind, "logicalType": logical, "scale": -1}), written(kind, value))[0] == {"a": value}


def test_the_limits_themselves_are_allowed_for_each_record():
    chain, nulls = reader_of(record(next=["null", "R"])), reader_of(record(a=array("null")))
    most = 2**20 - 8  # The record costs 8.
    for _ in range(2):
        assert chain(b"\2" * 63 + b"\0", 0)[1] == 64
        assert len(nulls(long(most) + b"\0", 0)[0]["a"]) == most
    with pytest.raises(BadRecord, match="limit of 64"):
        chain(b"\2" * 64 + b"\0", 0)
    with pytest.raises(BadRecord, match="limit of 1,048,576 values"):
        nulls(long(most + 1) + b"\0", 0)


def doubling(levels):
    """A record of no bytes that holds 2**levels others."""
    return record(f"L{levels}", **({"a": doubling(levels - 1), "b": f"L{levels - 1}"} if levels else {}))


@pytest.mark.parametrize(
    ("field", "data", "cause"),
    [
        ("string", long(2**40) + b"secret", "value at byte 6 runs past the end, at byte 12"),
        ("bytes", long(-1), "byte 1: a length is negative"),
        ("string", b"\x0csecre\xff", "byte 7: a string is not UTF-8"),
        ("long", b"\x80" * 99, "truncated"),
        ("boolean", b"\2", "neither 0 nor 1"),
        (["null", "int"], long(-1), "out of range"),
        (["null", "int"], long(2), "out of range"),
        ({"type": "enum", "name": "E", "symbols": ["A"]}, long(-1), "out of range"),
        ({"type": "enum", "name": "E", "symbols": ["A"]}, long(2**62), "out of range"),
        (array({"type": "fixed", "name": "F", "size": 0}), long(2**62), "limit of 1,048,576 values"),
        (array("null"), long(2**62), "limit of 1,048,576 values"),
        (array(record("Empty")), long(-(2**40)) + b"\0", "limit of 1,048,576 values"),
        (array(array("null")), long(99) + (long(600_000) + b"\0") * 99, "limit of 1,048,576 values"),
        ({"type": "map", "values": "null"}, long(2**33) + bytes(2**20 + 1), "limit of 1,048,576 values"),
        (doubling(40), b"", "limit of 1,048,576 values"),
        ("R", b"", "nested deeper than the limit of 64"),
        (array("R"), b"\2" * 9999, "nested deeper than the limit of 64"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_hostile_bytes_are_refused_with_a_cause(field, data, cause):
    with pytest.raises(BadRecord, match=cause) as refused:
        read(record(a=field), data)
    assert "secre" not in refused.value.cause


@pytest.mark.parametrize(
    "text",
    [
        "{",
        "[" * 99_999,
        '"string"',
        *map(
            json.dumps,
            [
                record(a="Elsewhere"),
                record(a=[["null"]]),
                record(a=record()),
                record(a={"type": "fixed", "name": "F", "size": -1}),
                record(a={"type": "enum", "name": "E", "symbols": [{}]}),
                record(a={"type": "array"}),
                record(**{f"f{number}": "int" for number in range(5000)}),
                doubling(200),
                {**record(a="Elsewhere"), "__fastavro_parsed": True, "__named_schemas": {}},
                {**record(), "fields": [7]},
                {**record(), "fields": [{"name": "a", "type": "int"}] * 2},
            ],
        ),
    ],
    ids=lambda text: "",
)
def test_a_bad_schema_is_refused(text):
    with pytest.raises(BadRecord, match="not a usable Avro schema"):
        avro_schema.parse(text)
