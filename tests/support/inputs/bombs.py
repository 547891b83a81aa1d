"""Input far past the limits. Run as a module, it tries each under caps on memory and CPU, and prints the refusals."""

import gc
import gzip
import json
import lzma
import resource
import time
import zipfile
from functools import cache
from io import BytesIO

import cramjam
import psutil
from fastapi.testclient import TestClient

from ingest.files.reading import Rejected
from ingest.http.intake import intake_routes
from lifecycles.shipped import SHIPPED
from query_api.app import bare_app
from schemas.errors import BadRecord
from schemas.versions import NEWEST, SCHEMAS
from schemas.wire import framing
from schemas.wire.user_schemas import writer_for
from tests.ingest.test_import_formats import BOMB
from tests.ingest.test_waggle_import import record as waggle_record
from tests.schemas.test_bounded_avro import array, doubling, long, record
from tests.support.inputs import pods
from tests.support.inputs.events import START, at, avro, core_event
from tests.support.inputs.files import read_file
from tests.support.inputs.schemas import changed, field

MIB = 1 << 20
MEMORY_CAP, CPU_CAP = 640 * MIB, 90
BILLIONS = long(5 * 10**9)


@cache
def _member(unit):
    return gzip.compress(unit * (MIB // len(unit)))


def gzipped(start, unit, mebibytes, end=b""):
    return gzip.compress(start) + _member(unit) * mebibytes + gzip.compress(end)


def zstd_bomb():
    return bytes(cramjam.zstd.compress(bytes(8 * MIB))) * 1024


def zip_bomb():
    out = BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("inner.gz", gzipped(b"", b"\0", 4096))
    return out.getvalue()


def sized(data):
    return long(len(data)) + data


def container(block=b"", codec=b"null", count=1, schema=SCHEMAS[101].text, size=None):
    header = long(2) + b"".join(map(sized, [b"avro.schema", schema.encode(), b"avro.codec", codec])) + b"\0"
    return b"Obj\1" + header + bytes(16) + long(count) + (size or long(len(block))) + block + bytes(16)


def as_json(value):
    return json.dumps(value).encode()


def message(value, writers=None):
    try:
        return repr(framing.decode(value, "pipeline", START, writers))
    except BadRecord as bad:
        return bad.cause


def with_extra(kind):
    """The way in for the value of a field that a user's registry adds to the schema."""

    def send(value):
        writer = writer_for(changed("pipeline.v1", field("a", kind)), "pipeline")
        return message(avro(core_event(0, "Ready")) + value, {framing.prefix(101): writer})

    return send


def holding(kind, value):
    return container(value, schema=json.dumps(record("phaseline.PipelineEvent", a=kind)))


def file(data):
    return "; ".join(each.cause if isinstance(each, Rejected) else "accepted" for each in read_file("f", BytesIO(data)))


def request(body, encoding="gzip"):
    app = bare_app(SHIPPED)
    app.include_router(intake_routes(None, NEWEST))
    return TestClient(app).post("/api/v1/events/pipeline", content=body, headers={"content-encoding": encoding}).text


HEADER, UP_TO_THE_MAP = b"\0\0\0\0\x65" + long(START), sized(b"Ready") + bytes(4)
CHAIN = record("Link", next=["null", "Link"])
WIDE_CHAIN = record("Link", **{f"f{number}": array("Link") for number in range(2000)})
TOO_MANY = "limit of 1,048,576 values"
EVENT_START = as_json(core_event(0, "Ready"))[:-1] + b', "message": '
GRACE = {"deletionTimestamp": at(1), "deletionGracePeriodSeconds": [0]}
# Each has its way in, what makes it, and a part of its refusal.
BOMBS = {
    "message: length": (message, lambda: HEADER + BILLIONS, "truncated Avro"),
    "message: count": (message, lambda: HEADER + UP_TO_THE_MAP + BILLIONS + bytes(MIB - 99), "Avro"),
    "message: slow to mask": (message, lambda: avro(core_event(0, "", message="@" + ".-" * 500_000)), "$.type"),
    "registry: count of nulls": (with_extra(array("null")), lambda: BILLIONS, TOO_MANY),
    "registry: empty records": (with_extra(array(record("Empty"))), lambda: BILLIONS, TOO_MANY),
    "registry: doubling records": (with_extra(doubling(40)), bytes, TOO_MANY),
    "registry: deep chain": (with_extra(CHAIN), lambda: b"\2" * (MIB - 99), "limit of 64"),
    "registry: wide chain": (with_extra(WIDE_CHAIN), lambda: b"\2" * (MIB - 99), "limit of 64"),
    "request: gzip": (request, lambda: gzipped(b"", b"\0", 8192), "limit of 64 MiB"),
    "request: zstd": (lambda body: request(body, "zstd"), zstd_bomb, "zstd is not supported"),
    "request: zip": (lambda body: request(body, "identity"), zip_bomb, "not valid JSON"),
    "request: deep array": (request, lambda: gzipped(b"", b"[", 63), "limit of 64"),
    "request: deep object": (request, lambda: gzipped(b"", b'{"a":', 63), "limit of 64"),
    "request: long array": (request, lambda: gzipped(b"[", b"{},", 63, b"0]"), "send it in parts"),
    "request: bad items": (request, lambda: gzipped(b"[", b"0,", 15, b"0]"), "items are bad"),
    "request: bad lines": (request, lambda: gzipped(b"", b"{}\n", 63), "items are bad"),
    "request: no JSON": (request, lambda: gzipped(b"", b"{\n", 63), "must be a JSON array"),
    "request: long text": (request, lambda: gzipped(EVENT_START + b'"', b"pw=.-", 63, b'"}'), "limit of 1 MiB"),
    "request: wide event": (request, lambda: gzipped(EVENT_START + b"[", b"{},", 63, b"0]}"), "limit of 1 MiB"),
    "file: gzip of zeros": (file, lambda: gzipped(b"", b"\0", 8192), "as a bomb does"),
    "file: gzip of lines": (file, lambda: gzipped(b"", b"{}\n", 8192), "as a bomb does"),
    "file: gzip of a string": (file, lambda: gzipped(b'{"a": "', b"x", 8192), "as a bomb does"),
    "file: long text": (file, lambda: EVENT_START + b'"' + b"pw=.-" * 3 * MIB + b'"}', "limit of 1 MiB"),
    "file: zip": (file, zip_bomb, "a zip archive"),
    "file: zstd": (file, zstd_bomb, "zstd"),
    "file: deep JSON": (file, lambda: b"[" * 32 * MIB, "limit of 64"),
    "file: deep YAML": (file, lambda: b"kind: " + b"[" * 32 * MIB, "nest"),
    "file: YAML aliases": (file, BOMB.encode, "aliases"),
    "file: YAML merges": (file, lambda: b"kind: x\n---\n" + b"<<: {}\n" * 20_000, "not a Waggle record"),
    "file: wide CSV": (file, lambda: b"timestamp,name,value" + b"," * MIB + b"\na" * 9999, "cells"),
    "file: spaces in a time": (
        file,
        lambda: as_json({**waggle_record("queued"), "timestamp": f"1 May 2024 10:00:00{' ' * 9999}x"}),
        "`timestamp`",
    ),
    "file: a list as a number": (file, lambda: as_json(pods.pod(1, "Running", metadata=GRACE)), "not a number"),
    "container: header size": (file, lambda: b"Obj\1\2" + BILLIONS, "header is over the limit"),
    "container: header count": (file, lambda: b"Obj\1" + BILLIONS + bytes(MIB), "header is over the limit"),
    "container: block size": (file, lambda: container(size=BILLIONS), "limit of 16 MiB"),
    "container: record count": (file, lambda: container(bytes(MIB), count=5 * 10**9), "more records than"),
    "container: length": (file, lambda: container(long(START) + BILLIONS), "runs past the end"),
    "container: count of nulls": (file, lambda: holding(array("null"), BILLIONS), TOO_MANY),
    "container: empty arrays": (file, lambda: holding(array(array("int")), BILLIONS + bytes(15 * MIB)), TOO_MANY),
    "container: deep chain": (file, lambda: holding(CHAIN, b"\2" * 15 * MIB), "limit of 64"),
    "container: endless number": (file, lambda: container(size=b"\x80" * 17 * MIB), "limit of 16 MiB"),
    "container: deflate": (file, lambda: container(gzip.compress(bytes(17 * MIB))[10:], b"deflate"), "of 16 MiB"),
    "container: zstd": (file, lambda: container(zstd_bomb(), b"zstandard"), "limit of 16 MiB"),
    "container: xz": (file, lambda: container(lzma.compress(bytes(17 * MIB), preset=0), b"xz"), "limit of 16 MiB"),
    "container: snappy": (file, lambda: container(b"\xff\xff\xff\xff\x0f" + bytes(9), b"snappy"), "limit of 16 MiB"),
}

if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_CAP, CPU_CAP))
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + MEMORY_CAP,) * 2)
    for name, (send, make, _) in BOMBS.items():
        gc.collect()  # Each has the whole cap to itself.
        bomb, began = make(), time.process_time()
        refusal = send(bomb)[:1000]
        print(json.dumps({"name": name, "cpu_seconds": round(time.process_time() - began, 3), "refusal": refusal}))
