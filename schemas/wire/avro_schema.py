"""Parse a writer's schema, which may come from anyone, down to what decides its bytes."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import fastavro

from schemas.errors import BadRecord
from schemas.masking import mask

RECORDS = ("record", "error")
INNER = {"array": "items", "map": "values"}  # where each names the type that it holds

_MAX_TYPES = 4096
_MAX_NESTING = 128
_STRUCTURE = {"type", "name", "namespace", "fields", "items", "values", "size"}


class WriterSchema(NamedTuple):
    """In fastavro's parsed form, except that an enum's symbols are under `choices`."""

    record: dict[str, Any]
    named: dict[str, Any]  # each named type, by its full name


def unusable(why: object) -> BadRecord:
    """Make the refusal of a schema. `why` may quote it, with a secret or half a surrogate."""
    return BadRecord(mask(f"not a usable Avro schema: {why}"[:1000].encode(errors="replace").decode())[:200])


def _structure(part: dict[str, Any]) -> dict[str, Any]:
    """Drop logical types, which would be converted, and what fastavro judges more strictly than registries do."""
    kept = {key: value for key, value in part.items() if key in _STRUCTURE}
    return kept | {"symbols": [], "choices": part["symbols"]} if "symbols" in part else kept


def _held_types(schema: Any) -> list[Any]:
    """The types directly within this one. Raises BadRecord for the faults that fastavro lets pass."""
    match schema:
        case list() if any(isinstance(branch, list) for branch in schema):
            raise unusable("a union holds a union")
        case list():
            return schema
        case {"type": "array" | "map" as kind}:
            return [schema[INNER[kind]]]
        case {"type": "record" | "error", "fields": fields}:
            if len({field["name"] for field in fields if type(field["name"]) is str}) < len(fields):
                raise unusable("a record's fields must have different names, which are strings")
            return [field["type"] for field in fields]
        case {"type": "fixed", "size": size} if type(size) is not int or not 0 <= size < 2**31:
            raise unusable("a size must be a whole number, from 0 to 2 GiB")
        case {"type": "enum", "choices": symbols} if type(symbols) is not list or {*map(type, symbols)} - {str}:
            raise unusable("an enum's symbols must be strings")
    return []


def _depths(schema: Any, depth: int = 0) -> Iterator[int]:
    """Yields how deep each type is nested."""
    yield depth
    for held in _held_types(schema):
        yield from _depths(held, depth + 1)


def parse(text: str | bytes) -> WriterSchema:
    """Parse a record schema that defines all its types. Raises only BadRecord."""
    named: dict[str, Any] = {}
    try:
        schema = json.loads(text, object_hook=_structure)
    except (ValueError, RecursionError):
        raise unusable("it is not JSON") from None
    try:
        record = fastavro.parse_schema(schema, named)
    except fastavro.schema.UnknownType:
        raise unusable("it uses a type that it does not define") from None
    except Exception as error:  # fastavro raises many types
        raise unusable(f"{type(error).__name__}: {error}") from None
    if not isinstance(record, dict) or record["type"] not in RECORDS:
        raise unusable("it is not a record")
    if any(count >= _MAX_TYPES or depth > _MAX_NESTING for count, depth in enumerate(_depths(record))):
        raise unusable(f"it has over {_MAX_TYPES} types, or they are nested too deep")
    return WriterSchema(record, named)
