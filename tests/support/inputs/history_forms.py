"""Rewrite the events that `temporal workflow show -o json` prints as versions of Temporal's web UI save them."""

import base64
import json


def _rewritten(value, rewrite):
    if isinstance(value, list):
        return [_rewritten(each, rewrite) for each in value]
    if not isinstance(value, dict):
        return value
    if "encoding" in value.get("metadata", {}):
        return rewrite(value)
    return {key: _rewritten(inner, rewrite) for key, inner in value.items()}


def _value(payload):
    return json.loads(base64.b64decode(payload["data"])) if payload.get("data") else None


def _readable(payload):
    metadata = {key: base64.b64decode(value).decode() for key, value in payload["metadata"].items()}
    return {"metadata": metadata, "data": _value(payload), "externalPayloads": []}


def _readable_data(payload):
    return {"metadata": {**payload["metadata"], "encodingDecoded": "json/plain"}, "data": _value(payload)}


def _with_short_enums(value):
    if isinstance(value, dict):
        return {key: _with_short_enums(inner) for key, inner in value.items()}
    for prefix in ("EVENT_TYPE_", "TIMEOUT_TYPE_", "CONTINUE_AS_NEW_INITIATOR_"):
        if isinstance(value, str) and value.startswith(prefix):
            return value.removeprefix(prefix).title().replace("_", "")
    return value


FORMS = {
    "readable": lambda events: _rewritten(events, _readable),
    "readable with base64 metadata": lambda events: _rewritten(events, _readable_data),
    "values in place of payloads": lambda events: _rewritten(events, _value),
    "short enums and nulls": lambda events: [
        {"timerFiredEventAttributes": None, **_with_short_enums(event)} for event in events
    ],
    "newest first": lambda events: events[::-1],
}
