"""Read a request's records for a declared lifecycle, as webhooks send them."""

from collections.abc import Iterator, Mapping
from urllib.parse import unquote_to_bytes

from ingest.declared.mapper import Mapper
from ingest.declared.times import TimeReader, UnsettledDate
from ingest.files.lines import MAX_RECORD, TOO_LARGE
from ingest.http.json_events import Item, read_items
from ingest.json_values import parse_json
from ingest.time_spellings import ADVICE
from schemas.bodies import Rejection
from schemas.errors import BadRecord
from schemas.events import Event

FORM = "application/x-www-form-urlencoded"
_PAYLOAD = b"payload="


def _json_in(body: bytes, content_type: str) -> bytes:
    """GitHub's form has the JSON in its one field. `curl -d` gives that content type to plain JSON too."""
    if content_type.partition(";")[0].strip().lower() == FORM and body.startswith(_PAYLOAD):
        return unquote_to_bytes(body.partition(b"&")[0].removeprefix(_PAYLOAD).replace(b"+", b" "))
    return body


def read_delivery(
    body: bytes, headers: Mapping[str, str], mapper: Mapper, arrival: int
) -> tuple[list[Event], list[Rejection]]:
    """Raises UserError if the whole body is refused."""
    if headers.get("x-github-event") == "ping":
        return [], []
    times = TimeReader(mapper.declaration.time_zone)  # It is never settled: a record means the same in any request.

    def results(item: Item) -> Iterator[Event | BadRecord]:
        if len(item) > MAX_RECORD:
            raise BadRecord(TOO_LARGE)
        for number, _, result in mapper.results(parse_json(item), times, arrival):
            if isinstance(result, BadRecord):
                way_out = f"; {ADVICE}" * isinstance(result, UnsettledDate)
                result = BadRecord(f"record {number} in it: " * bool(number) + result.cause + way_out)
            yield result

    return read_items(_json_in(body, headers.get("content-type", "")), results)
