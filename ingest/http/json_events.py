"""Read a request body of JSON events: an array, one object, or JSON Lines."""

import codecs
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import msgspec

from schemas.errors import BadRecord, UserError
from schemas.events import EVENT_TOO_LARGE, MAX_EVENT_BYTES, Event, from_json_object
from schemas.versions import NEWEST, EventSchema

MAX_NESTING = 64
MAX_REJECTIONS = 50_000  # An answer lists them all. One batch of `import` has fewer items.
_MAX_COMMAS = 1 << 23  # one in eight bytes of the largest body, which is denser than any events
_TOO_DEEP = f"JSON nested deeper than the limit of {MAX_NESTING}"
_LINE = re.compile(rb"\S.*")
_VALUE = msgspec.json.Decoder()
_UNPARSED = msgspec.json.Decoder(msgspec.Raw)
_UNPARSED_ITEMS = msgspec.json.Decoder(list[msgspec.Raw])


def _too_deep(value: Any, levels: int) -> bool:
    if isinstance(value, dict):
        value = value.values()
    elif not isinstance(value, list):
        return False
    return not levels or any(_too_deep(inner, levels - 1) for inner in value)


def _decoded(text: bytes | str | msgspec.Raw, decoder: "msgspec.json.Decoder[Any]") -> Any:
    try:
        return decoder.decode(text)
    except RecursionError:
        raise BadRecord(_TOO_DEEP) from None
    except UnicodeError:
        raise BadRecord("not valid UTF-8; save it as UTF-8") from None
    except msgspec.DecodeError as error:
        raise BadRecord(f"not valid JSON: {error}") from None


def parse_json(text: bytes | str | msgspec.Raw) -> Any:
    """Raises BadRecord. Its text gives a position and never quotes the input."""
    value = _decoded(text, _VALUE)
    if len(text) > 2 * MAX_NESTING and _too_deep(value, MAX_NESTING):
        raise BadRecord(_TOO_DEEP)
    return value


def _lines(body: bytes) -> Iterator[bytes]:
    return (line[0] for line in _LINE.finditer(body))


def _is_object(line: bytes) -> bool:
    try:
        return line.startswith(b"{") and bool(_decoded(line, _UNPARSED))
    except BadRecord:
        return False


def _items(body: bytes) -> Iterable[bytes | msgspec.Raw]:
    """Left as text, which may take a thirtieth of the memory that its values would."""
    is_array = body.startswith(b"[")
    if is_array and body.count(b",") > _MAX_COMMAS:
        raise UserError(f"the array holds over {_MAX_COMMAS:,} values; send it in parts")
    try:
        return _decoded(body, _UNPARSED_ITEMS) if is_array else [_decoded(body, _UNPARSED)]
    except BadRecord as bad:
        if is_array or not any(map(_is_object, islice(_lines(body), MAX_REJECTIONS))):
            raise UserError(f"the body must be a JSON array, one object or JSON Lines; it is {bad.cause}") from None
    return _lines(body)


def read_events(
    body: bytes, topic: str, arrival: int, schemas: Mapping[str, EventSchema] = NEWEST
) -> tuple[list[Event], dict[int, str]]:
    """The events, and the cause for each other item by its index. Raises UserError if the whole body is refused."""
    body = body.removeprefix(codecs.BOM_UTF8).strip()
    if not body:
        raise UserError("the body is empty; send a JSON array, one object or JSON Lines")
    events, causes = [], {}
    for index, item in enumerate(_items(body)):
        try:
            if len(item) > MAX_EVENT_BYTES:
                raise BadRecord(EVENT_TOO_LARGE)
            events.append(from_json_object(parse_json(item), topic, arrival, schemas))
        except BadRecord as bad:
            causes[index] = bad.cause
        if len(causes) > MAX_REJECTIONS:
            first = min(causes)
            raise UserError(f"over {MAX_REJECTIONS:,} items are bad, so none was taken; item {first}: {causes[first]}")
    return events, causes
