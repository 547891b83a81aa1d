"""The envelopes of `kcat -J`. A payload is decoded Avro, JSON as text, or the bytes of Confluent's framing."""

import time
from collections.abc import Iterable, Iterator
from typing import Any

from ingest.json_values import Json, parse_json
from schemas.errors import BadRecord
from schemas.events import to_json_object
from schemas.versions import NEWEST, SCHEMAS
from schemas.wire import framing

_BINARY_PAYLOAD = '"payload":"\\u0000'
_REPLACEMENT = "\ufffd".encode()
_SPOILT = "a tool such as jq has replaced bytes of the Avro payload; import the output of `kcat -J` unchanged"
_FOREIGN = (
    "the payload's schema id is not one of Phaseline's event schemas;"
    " if it is from your own registry, have kcat decode it with `-s value=avro -r URL`"
)


def with_bytes_as_text(pieces: Iterable[str]) -> Iterator[str]:
    """Spell each line that has a binary payload in Latin-1. kcat writes the bytes as they are, which is not UTF-8."""
    is_binary = False
    for piece in pieces:
        is_binary = is_binary or (piece.startswith('{"topic":') and _BINARY_PAYLOAD in piece)
        yield piece.encode(errors="surrogateescape").decode("latin-1") if is_binary else piece
        is_binary = is_binary and not piece.endswith("\n")


def is_envelope(value: Json) -> bool:
    return "payload" in value and "topic" in value


def _decoded(payload: str) -> Json:
    try:
        message = payload.encode("latin-1")
    except UnicodeEncodeError:
        raise BadRecord(_SPOILT) from None
    if (schema := SCHEMAS.get(framing.id_in(message) or 0)) is None:
        raise BadRecord(_FOREIGN)
    try:
        event = framing.decode(message, schema.topic, time.time_ns())
    except BadRecord as bad:
        raise BadRecord(_SPOILT if _REPLACEMENT in message else bad.cause) from None
    return NEWEST[schema.topic].defaults | to_json_object(event)  # With all its fields, its topic is beyond doubt.


def payloads(envelope: Json) -> list[Any]:
    """Give the record in an envelope, or none for a tombstone. Raises BadRecord."""
    payload = envelope["payload"]
    if "payload_error" in envelope:
        raise BadRecord("kcat could not decode this payload; check its `-r URL`, or run it without `-s`")
    if not isinstance(payload, str):
        return [] if payload is None else [payload]
    if payload.startswith("\0"):
        return [_decoded(payload)]
    try:
        return [parse_json(payload)]
    except BadRecord as bad:
        raise BadRecord(f"the payload is not Avro in Confluent's framing, and it is {bad.cause}") from None
