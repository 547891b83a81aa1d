"""Read records that were written with a schema from the user's own registry."""

import json
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import avro.schema
import msgspec
from avro.compatibility import ReaderWriterCompatibilityChecker, SchemaCompatibilityType
from avro.schema import ArraySchema, MapSchema, RecordSchema, UnionSchema

from schemas.errors import BadRecord
from schemas.events import MAX_EVENT_BYTES, with_repeat_token
from schemas.masking import format_1, mask_all
from schemas.versions import NEWEST, same_encoding, versions_of
from schemas.wire import avro_schema
from schemas.wire.bounded_avro import reader_for
from schemas.wire.framing import Writer, fixed_writer, without_defaults

_EXTRA = "extra."


def _parse(text: str) -> RecordSchema:
    try:
        json.dumps(json.loads(text), ensure_ascii=False).encode()  # A name with half a surrogate could not be stored.
        with warnings.catch_warnings(action="ignore"):  # about logical types, which are read as what is beneath
            return cast(RecordSchema, avro.schema.parse(text, validate_enum_symbols=False, validate_names=False))
    except Exception as error:  # avro raises many types
        raise avro_schema.unusable(error) from None


def incompatibilities(reader_text: str, writer_text: str) -> list[str]:
    """Why, by Avro's rules, one record schema cannot read all that the other can write."""
    reader, writer = _parse(reader_text), _parse(writer_text)
    if reader.name != writer.name:
        return [f"its record is named {writer.name[:100]}, not {reader.name}"]
    checker, faults = ReaderWriterCompatibilityChecker(), []  # type: ignore[no-untyped-call]
    for field in reader.fields:
        if written := writer.fields_dict.get(field.name):
            result = checker.get_compatibility(field.type, written.type)
            if result.compatibility is SchemaCompatibilityType.incompatible:
                faults.append(f"its `{field.name}` cannot be read as {json.dumps(_outline(field.type))}")
        elif not field.has_default:
            faults.append(f"it lacks `{field.name}`, which has no default")
    return faults


def _outline(expected: avro.schema.Schema) -> object:
    if isinstance(expected, UnionSchema):
        return [_outline(branch) for branch in expected.schemas]
    if isinstance(expected, ArraySchema):
        return {"items": _outline(expected.items)}
    if isinstance(expected, MapSchema):
        return {"values": _outline(expected.values)}
    return expected.name if isinstance(expected, RecordSchema) else expected.type


def _fit(value: Any, expected: avro.schema.Schema, path: str, extras: dict[str, Any]) -> Any:
    """Give a compatible value the reader's shape. Fields that the reader lacks go to `extras`."""
    if type(value) is bytes:  # Avro promotes these to a string.
        try:
            return value.decode()
        except UnicodeDecodeError:
            raise BadRecord("a field of bytes stands for a string, and is not UTF-8") from None
    if type(value) not in (dict, list):
        return value
    if isinstance(expected, UnionSchema):  # Phaseline's are null and one other type.
        expected = expected.schemas[-1]
    if isinstance(expected, ArraySchema):
        return [_fit(item, expected.items, f"{path}{index}.", extras) for index, item in enumerate(value)]
    if isinstance(expected, MapSchema):  # Phaseline's hold strings, so no path leads through one.
        return {name: _fit(inner, expected.values, path, extras) for name, inner in value.items()}
    known, fitted = cast(RecordSchema, expected).fields_dict, {}
    for name, inner in value.items():
        if name in known:
            fitted[name] = _fit(inner, known[name].type, f"{path}{name}.", extras)
        elif inner not in (None, "", b"", [], {}):  # An event that does not use a new field keeps its derived id.
            extras[path + name] = inner
    return fitted


def _spend(value: Any, room: int) -> int:
    """Take about the length of the value's JSON from `room`. A few bytes of Avro can repeat a long name many times."""
    if type(value) is dict:
        value = [part for entry in value.items() for part in entry]
    if type(value) is list:
        for inner in value:
            room = _spend(inner, room)
    room -= 1 + (len(value) if type(value) in (str, bytes) else 0)
    if room < 0:
        raise BadRecord("as text, its extra fields are over the limit of 1 MiB")
    return room


def _with_extras(fields: dict[str, Any], extras: dict[str, Any], masking: Callable[[Any], Any]) -> dict[str, Any]:
    attributes = dict(fields.get("attributes", {}))
    for name, value in extras.items():
        plain = msgspec.to_builtins(masking(value))
        text = plain if type(plain) is str else json.dumps(plain, ensure_ascii=False)
        if attributes.setdefault(name, text) != text:
            raise BadRecord(f"an extra field would replace the attribute `{name[:100]}`")
    return {**fields, "attributes": attributes}


def refusing(cause: str) -> Writer:
    """Make a writer whose every record is refused with this cause."""

    def read(buffer: bytes, offset: int) -> tuple[dict[str, Any], int]:
        raise BadRecord(cause)

    return Writer(0, read)


def writer_for(text: str, topic: str) -> Writer:
    """Make a schema's reader. If the topic cannot take the schema, it refuses every record and says why."""
    with suppress(ValueError):  # fastavro is stricter about defaults than registries are
        if own := same_encoding(text, topic):
            return fixed_writer(own)
    newest = NEWEST[topic]
    try:
        read_written = reader_for(avro_schema.parse(text))
        if faults := incompatibilities(newest.text, text):
            return refusing(f"its schema is incompatible with {newest.name}: {'; '.join(faults)}")
    except BadRecord as bad:
        return refusing(bad.cause)
    reader, written = _parse(newest.text), _parse(text).fields_dict

    def read(buffer: bytes, offset: int) -> tuple[dict[str, Any], int]:
        found, end = read_written(buffer, offset)
        extras: dict[str, Any] = {}
        fields = _fit(without_defaults(found, topic), reader, _EXTRA, extras)
        if extras:
            _spend(extras, MAX_EVENT_BYTES)
            given, fields = fields, _with_extras(fields, extras, mask_all)
            with suppress(BadRecord):
                fields = with_repeat_token(fields, _with_extras(given, extras, format_1.mask_all), newest.record_type)
        return fields, end

    covered = (each for each in versions_of(topic) if all(field["name"] in written for field in each.parsed["fields"]))
    return Writer(max((each.version for each in covered), default=1), read)
