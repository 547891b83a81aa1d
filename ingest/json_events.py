"""Read a request body of JSON events: an array, one object, or JSON Lines."""

import codecs
from collections.abc import Iterator
from typing import Any

import msgspec

from schemas.errors import BadRecord, UserError
from schemas.events import Event, from_json_object

MAX_NESTING = 64


def _too_deep(value: Any, levels: int) -> bool:
    if isinstance(value, dict):
        value = value.values()
    elif not isinstance(value, list):
        return False
    return not levels or any(_too_deep(inner, levels - 1) for inner in value)


def parse_json(text: bytes | str) -> Any:
    """Raises BadRecord. Its text gives a position and never quotes the input."""
    try:
        value = msgspec.json.decode(text)
    except RecursionError:
        value, deep = None, True
    except UnicodeError:
        raise BadRecord("not valid UTF-8; save it as UTF-8") from None
    except msgspec.DecodeError as error:
        raise BadRecord(f"not valid JSON: {error}") from None
    else:
        deep = len(text) > 2 * MAX_NESTING and _too_deep(value, MAX_NESTING)
    if deep:
        raise BadRecord(f"JSON nested deeper than the limit of {MAX_NESTING}")
    return value


def _parsed(line: bytes) -> Any:
    try:
        return parse_json(line)
    except BadRecord as bad:
        return bad


def _items(body: bytes) -> list[Any]:
    whole = _parsed(body)
    if not isinstance(whole, BadRecord):
        return whole if isinstance(whole, list) else [whole]
    lines = [_parsed(line) for line in body.split(b"\n") if line.strip()]
    if body.startswith(b"[") or not any(isinstance(line, dict) for line in lines):
        raise UserError(f"the body must be a JSON array, one object or JSON Lines; it is {whole.cause}")
    return lines


def read_events(body: bytes, topic: str, arrival: int) -> Iterator[Event | BadRecord]:
    """One result for each item. Raises UserError if the body has no items to speak of."""
    body = body.removeprefix(codecs.BOM_UTF8).strip()
    if not body:
        raise UserError("the body is empty; send a JSON array, one object or JSON Lines")
    for item in _items(body):
        try:
            yield item if isinstance(item, BadRecord) else from_json_object(item, topic, arrival)
        except BadRecord as bad:
            yield bad
