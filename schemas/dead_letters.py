"""A record that was acknowledged and cannot be folded."""

from hashlib import blake2b

from msgspec import Struct


class DeadLetter(Struct, frozen=True):
    id: str  # the same when the record is read again, so a replay adds no letter
    time: int  # of arrival
    topic: str
    origin: str
    cause: str
    content: str = ""  # masked JSON, when the record could be read
    raw: bytes = b""  # only when it could not


def letter_id(*parts: object) -> str:
    return blake2b(repr(parts).encode(), digest_size=12).hexdigest()
