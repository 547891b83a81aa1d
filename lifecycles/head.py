"""A stream's current state, in the form that history, the Table and its changelog all hold."""

import msgspec
from msgspec import Struct


class Head(Struct, frozen=True, array_like=True, gc=False):
    """Of two heads of one stream, the higher `version` is the newer."""

    rebuilds: int
    seen: int  # distinct records: the same after a replay, unlike a clock or an offset
    evicted: bool  # it has left memory, and only history has it
    closed: bool
    point: bytes

    @property
    def version(self) -> int:
        return self.rebuilds << 48 | self.seen << 1 | self.evicted


encode_head = msgspec.msgpack.Encoder().encode
decode_head = msgspec.msgpack.Decoder(Head).decode
