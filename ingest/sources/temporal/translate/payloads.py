"""Read the values that a history carries, in each form that Temporal's command line and web UI save them in."""

import base64
from typing import Any

from ingest.json_values import at, parse_json
from ingest.sources.temporal.translate.history import items, members, text
from schemas.errors import BadRecord

_PAYLOAD_KEYS = {"metadata", "data", "externalPayloads"}
_PLAIN_ENCODINGS = ("json/", "binary/")
_ENCRYPTED = (
    "a payload of the history is not plain JSON; if a codec has encrypted it, save the history through your codec"
    ' server, with "Decoded" in place of "Encoded" in the web UI or with --codec-endpoint in `temporal workflow show`'
)


def _from_base64(value: str) -> bytes:
    try:
        return base64.b64decode(value)
    except ValueError:
        raise BadRecord(
            'a payload of the history is neither base64 nor JSON; save the history again, as "Encoded" in the web UI'
        ) from None


def decoded(payload: Any) -> Any:
    """The value in a payload. Raises BadRecord, since to go on without it would give wrong states."""
    if not (members(payload, "metadata") and payload.keys() <= _PAYLOAD_KEYS):
        return payload  # Older web UIs put the value in the payload's place.
    encoding, data = text(payload, "metadata", "encoding"), payload.get("data")
    if not isinstance(data, str):
        return data
    if not data:
        return None
    is_readable = encoding.startswith(_PLAIN_ENCODINGS)
    if not (encoding.encode(errors="replace") if is_readable else _from_base64(encoding)).startswith(b"json/"):
        raise BadRecord(_ENCRYPTED)
    try:
        return parse_json(_from_base64(data))
    except BadRecord:
        # Some web UIs decode the data and not the metadata. The only text that is read, a status, is one word.
        if is_readable or data.isalpha():
            return data
        raise


def argument(value: Any, *path: str) -> Any:
    """The value in the first of the payloads at `path`."""
    return decoded(next(iter(items(value, *path, "payloads")), None))


def search_attribute(attributes: Any, name: str) -> Any:
    return decoded(at(attributes, "searchAttributes", "indexedFields", name))
