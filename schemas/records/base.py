"""The fields that the records of all topics share."""

from functools import cache
from typing import Annotated, Any, ClassVar, Self

from msgspec import Meta, Struct, defstruct
from msgspec.structs import asdict

from schemas.keys import stream_key

HEARTBEAT = "Heartbeat"
WATCH_GAP = "WatchGap"
_ABOUT_THE_SOURCE = (HEARTBEAT, WATCH_GAP)
SOURCE_LIFECYCLE = "source"
_ABOUT_A_RETIREMENT = RETIRED, RETIREMENT_LIFTED = ("Retired", "RetirementLifted")
RETIREMENT_LIFECYCLE = "retirement"
_MAX_ID_LENGTH = 16_384
_ABOUT_A_SILENCE = SILENCE_SET, SILENCE_LIFTED = ("SilenceSet", "SilenceLifted")
SILENCE_LIFECYCLE = "silence"
SILENCE_STREAM = stream_key(SILENCE_LIFECYCLE, "all")

Name = Annotated[str, Meta(max_length=256)]
RequiredName = Annotated[str, Meta(min_length=1, max_length=256)]
Long = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
Int = Annotated[int, Meta(ge=-(2**31), le=2**31 - 1)]
Count = Annotated[int, Meta(ge=0, le=2**31 - 1)]


class Record(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """The fields of every event."""

    topic: ClassVar[str]
    # The fields in which secrets are masked. A struct in one of them has a `free_text` of its own.
    free_text: ClassVar[tuple[str, ...]] = ("message", "attributes")

    time: Long
    type: RequiredName
    event_id: Name = ""
    sequence: Long = 0
    source: Name = ""
    message: str = ""
    attributes: dict[str, str] = {}
    ttl: Count = 0
    reachable: bool = True

    def lifecycle_name(self) -> str:
        return self.topic

    def stream_names(self) -> tuple[str, ...]:
        """What names this record's stream."""
        raise NotImplementedError

    def heartbeat_subject(self) -> str:
        """The system that a heartbeat speaks for."""
        return self.stream_names()[0]

    def stream(self) -> str:
        if self.type in _ABOUT_THE_SOURCE:
            return stream_key(SOURCE_LIFECYCLE, self.topic, self.heartbeat_subject(), self.source)
        if self.type in _ABOUT_A_RETIREMENT and self.retires():
            return stream_key(RETIREMENT_LIFECYCLE, self.attributes["id"])
        if self.type in _ABOUT_A_SILENCE and self._is_whole_silence():
            return SILENCE_STREAM
        return stream_key(self.lifecycle_name(), *self.stream_names())

    def content(self) -> tuple[object, ...]:
        """What a derived id hashes. Frozen: a later field may join only where it is not at its default."""
        return (self.time, self.type, self.sequence, self.message, self.attributes, self.ttl, self.reachable)

    def supplement(self) -> tuple[int | str, ...]:
        """What the rules read and `content` leaves out. Of two copies of an event, the one with the greater stands."""
        return ()

    def joined(self, copy: Self) -> Self:
        """What stands of this and another copy of it, whichever came first. It is `self` if the copy adds nothing."""
        return copy if copy.supplement() > self.supplement() else self

    @property
    def reported(self) -> int:
        """The time by the producer's clock. It tells apart records that arrived together, and so share their `time`."""
        return self.time

    def no_later_than(self, time: int) -> Self:
        """What the rules get of a record that was dated after its arrival."""
        fields = asdict(self)
        fields["time"], fields["reported"] = time, self.reported
        record: Self = _with_reported(type(self))(**fields)
        return record

    def retires(self) -> bool:
        """An id has a lifecycle and a name at least, so no one event can retire a whole lifecycle."""
        entity_id = self.attributes.get("id", "")
        return self.type in _ABOUT_A_RETIREMENT and "." in entity_id and len(entity_id) <= _MAX_ID_LENGTH

    def _is_whole_silence(self) -> bool:
        """It must match something, so no one event can silence everything."""
        size = sum(len(name) + len(value) for name, value in self.attributes.items())
        return 0 < size <= _MAX_ID_LENGTH and (self.ttl > 0 or self.type == SILENCE_LIFTED)

    def _require(self, name: str) -> None:
        if self.type in _ABOUT_A_SILENCE:
            if not self._is_whole_silence():
                raise ValueError("a silence needs `attributes` to match, of 16,384 characters at most, and a `ttl`")
        elif self.type not in _ABOUT_THE_SOURCE and not self.retires():
            raise ValueError(f"`{name}` is missing or empty; only a Heartbeat may leave it out")


@cache
def _with_reported(record_type: type) -> Any:
    """A type of its own, so that no producer can set the field and no schema has it."""
    return defstruct(record_type.__name__, [("reported", int)], bases=(record_type,), kw_only=True)
