"""The state of a declared lifecycle's stream. Its shape is the same under every declaration."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace


class Thing(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """One entity."""

    state: str
    since: int
    opened: int
    closed: bool
    reason: str | None = None
    fields: dict[str, str] = {}
    message: str | None = None
    attributes: dict[str, str] = {}


class Stream(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    whole: Thing | None = None
    members: dict[str, Thing] = {}  # by name, and in that order


def describe(thing: Thing) -> dict[str, Any]:
    return {"message": thing.message, "attributes": thing.attributes}


def with_beginnings(stream: Stream, known: Stream) -> Stream:
    """A member may have been forgotten and have begun again, so only the whole's beginning is carried."""
    if not (stream.whole and known.whole):
        return stream
    return Stream(replace(stream.whole, opened=known.whole.opened), stream.members)
