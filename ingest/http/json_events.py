"""Read a request body of JSON events: an array, one object, or JSON Lines."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice

import msgspec

from ingest.json_values import decode_json, parse_json
from schemas.bodies import Rejection
from schemas.errors import BadRecord, UserError
from schemas.events import EVENT_TOO_LARGE, MAX_EVENT_BYTES, Event, from_json_object
from schemas.versions import NEWEST, EventSchema

MAX_REJECTIONS = 50_000  # An answer lists them all. One batch of `import` has fewer items.
_MAX_COMMAS = 1 << 23  # one in eight bytes of the largest body, which is denser than any events
_LINE = re.compile(rb"\S.*")
_UNPARSED = msgspec.json.Decoder(msgspec.Raw)
_UNPARSED_ITEMS = msgspec.json.Decoder(list[msgspec.Raw])

Item = bytes | msgspec.Raw


def _lines(body: bytes) -> Iterator[bytes]:
    return (line[0] for line in _LINE.finditer(body))


def _is_object(line: bytes) -> bool:
    try:
        return line.startswith(b"{") and bool(decode_json(line, _UNPARSED))
    except BadRecord:
        return False


def _items(body: bytes) -> Iterable[Item]:
    """Split a body into items, left as text, which may take a thirtieth of the memory that values would."""
    is_array = body.startswith(b"[")
    if is_array and body.count(b",") > _MAX_COMMAS:
        raise UserError(f"the array holds over {_MAX_COMMAS:,} values; send it in parts")
    try:
        return decode_json(body, _UNPARSED_ITEMS) if is_array else [decode_json(body, _UNPARSED)]
    except BadRecord as bad:
        if is_array or not any(map(_is_object, islice(_lines(body), MAX_REJECTIONS))):
            raise UserError(f"the body must be a JSON array, one object or JSON Lines; it is {bad.cause}") from None
    return _lines(body)


def read_items(
    body: bytes, results_of: Callable[[Item], Iterator[Event | BadRecord]]
) -> tuple[list[Event], list[Rejection]]:
    """The events that a body's items give, and the causes for the rest. Raises UserError if it is refused whole."""
    body = body.removeprefix(codecs.BOM_UTF8).strip()
    if not body:
        raise UserError("the body is empty; send a JSON array, one object or JSON Lines")
    events, rejected = list[Event](), list[Rejection]()

    def reject(index: int, bad: BadRecord) -> None:
        rejected.append(Rejection(index=index, cause=bad.cause))
        if len(rejected) > MAX_REJECTIONS:
            first = f"item {rejected[0]['index']}: {rejected[0]['cause']}"
            raise UserError(f"over {MAX_REJECTIONS:,} items are bad, so none was taken; {first}")

    for index, item in enumerate(_items(body)):
        try:
            for result in results_of(item):
                if isinstance(result, Event):
                    events.append(result)
                else:
                    reject(index, result)
        except BadRecord as bad:
            reject(index, bad)
    return events, rejected


def read_events(
    body: bytes, topic: str, arrival: int, schemas: Mapping[str, EventSchema] = NEWEST
) -> tuple[list[Event], list[Rejection]]:
    """Read events in their topic's own form."""

    def results(item: Item) -> Iterator[Event]:
        if len(item) > MAX_EVENT_BYTES:
            raise BadRecord(EVENT_TOO_LARGE)
        yield from_json_object(parse_json(item), topic, arrival, schemas)

    return read_items(body, results)
