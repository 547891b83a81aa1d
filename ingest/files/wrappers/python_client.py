"""Objects from the Kubernetes Python client's `to_dict()`: names in snake case, and null for what is absent."""

import re
from typing import Any

from ingest.json_values import Json, at

_USERS_MAPS = ("labels", "annotations")
_WORD = re.compile(r"_(id$|.?)")


def _is_object(value: Any) -> bool:
    metadata = at(value, "metadata")
    return isinstance(metadata, dict) and ("creation_timestamp" in metadata or "involved_object" in value)


def is_dict(value: Json) -> bool:
    """Whether this is such an object, or an event of the client's watch."""
    return _is_object(value) or ("type" in value and (_is_object(value.get("object")) or "raw_object" in value))


def _camel_case(name: str) -> str:
    return _WORD.sub(lambda word: word[1].upper(), name)


def _renamed(value: Any) -> Any:
    if isinstance(value, list):
        return [_renamed(each) for each in value]
    if not isinstance(value, dict):
        return value
    return {
        _camel_case(name): inner if name in _USERS_MAPS else _renamed(inner)
        for name, inner in value.items()
        if inner is not None
    }


def as_served(value: Json) -> list[Any]:
    """Give the object as the API server sent it."""
    if "raw_object" in value:  # Beside it, `object` may be only the text that `default=str` made of a model.
        return [{"type": value.get("type"), "object": value["raw_object"]}]
    return [_renamed(value)]
