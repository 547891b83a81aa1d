"""Read untrusted Avro with fastavro, in bounded time and memory.

fastavro believes every count and recurses on the C stack, so a few bytes could make it loop, fill memory or crash.
It is therefore given a copy of the writer's schema that writes the same bytes and has the limits built in:

- Recursive types are unrolled, down to a type that refuses to be read.
- Each record, and each item of an array or a map, has a logical type that counts it.
- A union, an enum or a boolean refuses a value that it does not have.
"""

import re
import threading
from collections.abc import Callable
from functools import cache
from io import BytesIO
from typing import Any

from fastavro import schemaless_reader
from fastavro.read import LOGICAL_READERS

from schemas.errors import BadRecord
from schemas.wire.avro_schema import INNER, RECORDS, WriterSchema

# From a buffer and an offset, to a record's fields and its end. Raises only BadRecord.
Reader = Callable[[bytes, int], tuple[dict[str, Any], int]]

_PRIMITIVES = ("null", "boolean", "int", "long", "float", "double", "bytes", "string")
_MAX_DEPTH = 64
# As many as an event has bytes. Bytes alone are no bound, since null and an empty record take none.
_MAX_VALUES = 1 << 20
_LEAST_RECORD_COST = 8  # in values, since even an empty record takes time and memory

_reading = threading.local()  # `allowance` is how many more values this thread's record may hold


class _Refused(Exception):
    """Stops fastavro. The text has a place for the `{byte}` that it had reached."""


def _count(value: Any, schema: Any, _: object) -> Any:
    _reading.allowance -= schema["cost"]
    if _reading.allowance < 0:
        raise _Refused(f"Avro at byte {{byte}} claims more than the limit of {_MAX_VALUES:,} values")
    return value


def _boolean(byte: bytes, schema: Any, _: object) -> bool:
    if byte > b"\1":  # which fastavro would take for true
        raise _Refused("corrupt Avro before byte {byte}: a boolean is neither 0 nor 1")
    holds = byte == b"\1"
    return _count(holds, schema, None) if schema["cost"] else holds


def _too_deep(*_: object) -> None:
    raise _Refused(f"Avro at byte {{byte}} is nested deeper than the limit of {_MAX_DEPTH}")


LOGICAL_READERS.update(
    {f"{kind}-phaseline.counted": _count for kind in (*_PRIMITIVES, *INNER, "record", "enum", "fixed")}
)
LOGICAL_READERS.update({"fixed-phaseline.boolean": _boolean, "null-phaseline.too-deep": _too_deep})


class _Choices(list[Any]):
    """A union's branches or an enum's symbols. A plain list would count a negative index from its end."""

    def __len__(self) -> int:
        return 0  # fastavro's compiled code adds this to a negative index, before `__getitem__` can see it.

    def __getitem__(self, index: Any) -> Any:
        if not 0 <= index < list.__len__(self):
            raise _Refused("corrupt Avro before byte {byte}: the index of a union or an enum is out of range")
        return list.__getitem__(self, index)


def _with_limits(writer: WriterSchema) -> dict[str, Any]:
    """Build the schema that fastavro is given."""

    @cache  # or a record that holds the one before it twice would double the work at each level
    def fields_of(name: str, depth: int) -> list[dict[str, Any]]:
        declared = writer.named[name]["fields"]
        return [{"name": field["name"], "type": limited(field["type"], depth + 1, 0)} for field in declared]

    @cache
    def symbols_of(name: str) -> _Choices:
        return _Choices(writer.named[name]["choices"])

    def limited(schema: Any, depth: int, cost: int) -> Any:
        if isinstance(schema, list):
            return _Choices(limited(branch, depth, cost) for branch in schema)
        if isinstance(schema, str):
            schema = {"type": schema} if schema in _PRIMITIVES else writer.named[schema]
        kind, parts = schema["type"], dict[str, Any]()
        if kind in (*RECORDS, *INNER) and depth >= _MAX_DEPTH:
            return {"type": "null", "logicalType": "phaseline.too-deep"}
        if kind == "boolean":
            return {"type": "fixed", "size": 1, "logicalType": "phaseline.boolean", "cost": cost}
        if kind in RECORDS:
            kind, parts = "record", {"fields": fields_of(schema["name"], depth)}
            cost += max(len(schema["fields"]), _LEAST_RECORD_COST)
        elif kind in INNER:
            parts = {INNER[kind]: limited(schema[INNER[kind]], depth + 1, 1)}
        elif kind == "enum":
            parts = {"symbols": symbols_of(schema["name"])}
        elif kind == "fixed":
            parts = {"size": schema["size"]}
        if cost:
            parts |= {"logicalType": "phaseline.counted", "cost": cost}
        return {"type": kind, **parts} if parts else kind

    # The original has fastavro's mark of a parsed schema, so the copy is used as it is.
    return {**writer.record, **limited(writer.record, 0, 0)}


def _ran_out(error: EOFError, end: int) -> str:
    """Say why fastavro reached the end. It takes all that is left for a negative length, too."""
    if not (sized := re.fullmatch(r"Expected (-?)\d+ bytes, read (\d+)", str(error))):
        return f"truncated Avro: it ends at byte {end}, inside a value"
    start = end - int(sized[2])
    if sized[1]:
        return f"corrupt Avro before byte {start}: a length is negative"
    return f"truncated Avro: the value at byte {start} runs past the end, at byte {end}"


def reader_for(writer: WriterSchema) -> Reader:
    """Make a reader of this schema's records."""
    schema = _with_limits(writer)
    del schema["logicalType"]  # There is just one outermost record, so it is counted here, once.
    allowance = _MAX_VALUES - schema["cost"]

    def read(buffer: bytes, offset: int) -> tuple[dict[str, Any], int]:
        stream = BytesIO(buffer)  # which never gives, or makes room for, more than it holds
        stream.seek(offset)
        _reading.allowance = allowance
        try:
            fields: Any = schemaless_reader(stream, schema)
        except _Refused as refused:
            raise BadRecord(str(refused).format(byte=stream.tell())) from None
        except UnicodeDecodeError:
            raise BadRecord(f"corrupt Avro before byte {stream.tell()}: a string is not UTF-8") from None
        except EOFError as error:
            raise BadRecord(_ran_out(error, len(buffer))) from None
        return fields, stream.tell()

    return read
