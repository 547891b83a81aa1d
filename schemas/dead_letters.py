"""A record that was acknowledged and cannot be folded."""

from hashlib import blake2b
from typing import Annotated, Any, TypedDict

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import force_setattr

from schemas.bodies import Time
from schemas.events import Event
from schemas.masking import mask
from schemas.times import format_time

FROM_HISTORY = "history, "  # starts the origin of a stored row that a rebuild set aside
REFUSED = "refused: ClickHouse does not take a row of this event: "  # and then its own words
CONFLICT = "conflict: another event has the same stream, time and event_id, and different content"


class DeadLetterBody(TypedDict):
    id: str
    time: Time
    topic: str
    origin: Annotated[str, Meta(examples=["phaseline.plugin partition 3 offset 1207"])]
    cause: Annotated[str, Meta(examples=["empty message: 0 bytes"])]
    content: Annotated[Any, Meta(description="The masked record, or null if it could not be read")]


class DeadLetter(Struct, frozen=True):
    id: str  # the same when the record is read again, so a replay adds no letter
    time: int  # of arrival
    topic: str
    origin: str
    cause: str
    content: str = ""  # masked JSON, when the record could be read
    raw: bytes = b""  # only when it could not

    def __post_init__(self) -> None:
        force_setattr(self, "cause", mask(self.cause))  # It may quote the record, or a server's answer.

    def show(self) -> DeadLetterBody:
        """For the API: without the raw bytes, which may hold secrets."""
        content = msgspec.Raw(self.content) if self.content else None
        return DeadLetterBody(
            id=self.id,
            time=format_time(self.time),
            topic=self.topic,
            origin=self.origin,
            cause=self.cause,
            content=content,
        )


def letter_id(*parts: object) -> str:
    return blake2b(repr(parts).encode(), digest_size=12).hexdigest()


def origin_of(event: Event) -> str:
    return f"stream {event.stream}, event_id {event.event_id}"


def refused(event: Event, cause: str) -> DeadLetter:
    """For a valid event that the fold cannot take."""
    return DeadLetter(
        letter_id(event.stream, event.record.time, event.event_id, event.digest),
        event.time,
        event.record.topic,
        origin=origin_of(event),
        cause=cause,
        content=event.to_json().decode(),
    )


def expired(base_time: int) -> str:
    return (
        f"expired: retention has removed this stream's events up to {format_time(base_time)},"
        " and this one is no later; it may be a repeat of one of them"
    )
