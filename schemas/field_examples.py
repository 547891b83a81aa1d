"""What a field of a topic's schema means, and a value that it may have."""

import json
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from schemas.versions import NEWEST

_OF_A_TYPE = {"string": "text", "int": 1, "long": 1, "float": 1.5, "double": 1.5, "boolean": True, "array": []}


class Described(NamedTuple):
    meaning: str
    example: Any


@cache
def example_events(topic: str) -> list[dict[str, Any]]:
    """Those that ship with the topic's newest schema."""
    text = (files("schemas") / "examples" / f"{NEWEST[topic].name}.jsonl").read_text("utf-8")
    return list(map(json.loads, text.splitlines()))


def _values_at(value: Any, path: Sequence[str]) -> Iterator[Any]:
    if not path:
        yield value
    elif isinstance(value, list):
        for each in value:
            yield from _values_at(each, path[1:])
    elif isinstance(value, dict) and path[0] in value:
        yield from _values_at(value[path[0]], path[1:])


def _definition(written: Any, topic: str) -> dict[str, Any]:
    """Of a type as a schema gives it: a union with null, a name or a definition."""
    if isinstance(written, list):
        written = next(each for each in written if each != "null")
    if isinstance(written, dict):
        return written
    return dict(NEWEST[topic].parsed["__named_schemas"].get(written, {"type": written}))


def describe_field(topic: str, path: Sequence[str]) -> Described | None:
    """None if the schema has no such field. A path has a step for each field, list position and map key."""
    own, field = NEWEST[topic].parsed, dict[str, Any]()
    for step in path:
        if own["type"] == "record":
            if not (field := next((each for each in own["fields"] if each["name"] == step), {})):
                return None
            own = _definition(field["type"], topic)
        elif inner := own.get("items") or own.get("values"):
            own, field = _definition(inner, topic), {"doc": field.get("doc", "")}
        else:
            return None
    shipped = (value for event in example_events(topic) for value in _values_at(event, path))
    # Made-up text could be refused by a field that takes only certain words, and a default never is.
    fallback = _OF_A_TYPE.get(own["type"], {}) if field.get("default") is None else field["default"]
    return Described(field.get("doc", ""), next(shipped, fallback))
