"""What a lifecycle is, and what it gives back."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from msgspec import Struct

S = TypeVar("S")
R = TypeVar("R")


class Entity(Struct, frozen=True, gc=False):
    kind: str
    id: str
    state: str
    reason: str | None
    since: int  # when state and reason last changed
    opened: int
    closed: bool  # its life ended at `since`
    fields: dict[str, Any]  # what names it, and what else is shown beside its state
    detail: dict[str, Any]


class Transition(Struct, frozen=True, gc=False):
    id: str
    time: int
    previous: str | None  # None when the entity begins
    state: str
    reason: str | None
    estimated: bool = False
    slot: str = ""  # if not empty, it supersedes the entity's earlier one in that slot. Slots order ties in time


class Effects(Struct, gc=False):
    """What one event did."""

    entities: list[Entity] = []
    transitions: list[Transition] = []
    anomalies: list[str] = []

    def changed(self, entity: Entity, before: tuple[str, str | None] | None) -> None:
        """Record an entity's new form, and a transition if its (state, reason) differs from `before`."""
        self.entities.append(entity)
        previous, reason = before or (None, None)
        if previous != entity.state or reason != entity.reason:
            self.transitions.append(Transition(entity.id, entity.since, previous, entity.state, entity.reason))

    def illegal(self, what: str) -> None:
        self.anomalies.append(f"illegal_transition: {what}")

    def unknown_type(self, event_type: str) -> None:
        self.anomalies.append(f"unknown_type: {event_type}")


@dataclass(frozen=True)
class Kind:
    name: str
    route: str
    states: Sequence[str]
    fields: Sequence[str] = ()  # beyond the stream's names
    judged_fields: Sequence[str] = ()  # added when it is read
    listed_from_history: bool = False  # closed ones pile up, and memory does not have them all


@dataclass(frozen=True)
class Lifecycle(Generic[S, R]):
    """States are immutable msgspec structs. They are stored, so a new field goes last and has a default."""

    name: str  # the first part of its stream keys
    names: Sequence[str]  # what the other parts are
    topic: str | None  # whose heartbeats say how fresh it is
    kinds: Sequence[Kind]
    initial: S
    ranks: Mapping[str, int]  # orders events that share a time and a sequence
    apply: Callable[[str, S, R], tuple[S, Effects]]  # takes the stream's key, its state and the next record
    entities: Callable[[str, S], Iterable[Entity]]  # each as `apply` last reported it
    closed: Callable[[S], bool]  # nothing is under way, so the stream may leave memory
    # For a lifecycle whose events tell of earlier times: from the last state, the state at a time (or None), and that
    # time, the state as it is now known to have been.
    in_hindsight: Callable[[S, S | None, int], S | None] | None = None

    def kind(self, name: str) -> Kind:
        return next(kind for kind in self.kinds if kind.name == name)


def clipped(text: str) -> str:
    """A state is rewritten often, so it holds a bounded part of free text. History has all of it."""
    return text if len(text) <= 1024 else f"{text[:512]}…{text[-511:]}"


def ranked(types: Iterable[str]) -> dict[str, int]:
    return {event_type: rank for rank, event_type in enumerate(types)}
