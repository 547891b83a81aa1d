"""A stream's current state, in the form that history, the Table and its changelog all hold."""

import msgspec
from msgspec import Struct

REBUILDS_SHIFT = 48
MAX_REBUILDS = (1 << 16) - 1


class Head(Struct, frozen=True, array_like=True, gc=False):
    """Of two heads of one stream, the higher `version` is the newer."""

    rebuilds: int
    seen: int  # distinct records: the same after a replay, unlike a clock or an offset
    evicted: bool  # it has left memory, and only history has it
    closed: bool
    point: bytes

    @property
    def version(self) -> int:
        return self.rebuilds << REBUILDS_SHIFT | self.seen << 1 | self.evicted

    def is_ahead_of(self, other: "Head | None") -> bool:
        """By either count: a rebuild of a history that has lost events must not hide the loss."""
        return other is None or self.rebuilds > other.rebuilds or self.seen > other.seen


UNSEEN = Head(0, 0, False, False, b"")

encode_head = msgspec.msgpack.Encoder().encode
_decode_head = msgspec.msgpack.Decoder(Head).decode


def decode_head(encoded: bytes) -> Head | None:
    """None if these bytes are no head."""
    try:
        return _decode_head(encoded)
    except ValueError:
        return None
