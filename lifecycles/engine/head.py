"""A stream's current state, in the form that history, the Table and its changelog all hold."""

import msgspec
from msgspec import Struct

REBUILDS_SHIFT = 48
MAX_REBUILDS = (1 << 16) - 1
END_OF_TIME = 2**63 - 1

Shifts = tuple[tuple[int, int], ...]


class Pending(Struct, frozen=True, array_like=True, gc=False):
    """The part of a stream whose stored events have yet to be folded, or folded again."""

    start: int  # the rows before this time are right
    until: int  # after this time, the refold may stop as soon as its state meets the stored one
    rules: str  # those by which the rows before `start` are right
    unannounced: int = END_OF_TIME  # the time of the first event that has never been folded
    ahead: bool = False  # some stored events come after the head's state, so nothing can be folded onto that
    after_event: str = ""  # where the last page ended: at this event, whose time is `start`

    @property
    def has_new_events(self) -> bool:
        return self.unannounced != END_OF_TIME


class Head(Struct, frozen=True, array_like=True, gc=False):
    """Of two heads of one stream, the higher `version` is the newer."""

    rebuilds: int
    seen: int  # distinct records: the same after a replay, unlike a clock or an offset
    evicted: bool  # it has left memory, and only history has it
    closed: bool
    point: bytes
    rules: str = ""  # those that made its rows. Format 1 did not say
    rewrites: int = 0  # how often its rows have changed with no new record
    heaviest: int = 0  # the size of its largest record
    # (time, count): the events after that time have so many more before them than their stored positions say.
    shifts: Shifts = ()
    pending: Pending | None = None

    @property
    def version(self) -> int:
        return self.rebuilds << REBUILDS_SHIFT | (self.seen + self.rewrites) << 1 | self.evicted

    def is_ahead_of(self, other: "Head | None") -> bool:
        """By either count: a rebuild of a history that has lost events must not hide the loss."""
        return other is None or self.rebuilds > other.rebuilds or self.seen > other.seen


UNSEEN = Head(0, 0, False, False, b"")
ERASED = "erased"  # the `rules` of the head that tells readers of an erasure. No lower version may be shown again.

encode_head = msgspec.msgpack.Encoder().encode
_decode_head = msgspec.msgpack.Decoder(Head).decode


def decode_head(encoded: bytes) -> Head | None:
    """None if these bytes are no head."""
    try:
        return _decode_head(encoded)
    except ValueError:
        return None
