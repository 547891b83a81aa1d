"""What a lifecycle is, and what it gives back."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from msgspec import Struct

from lifecycles.engine.spells import NextSpells
from lifecycles.engine.tones import USUAL_TONES, Tone

S = TypeVar("S")
R = TypeVar("R")

ILLEGAL = "illegal_transition"
OF_SPELLS = "+"  # in a head's rules, it starts the part that only spells depend on
MIXED = "mixed"  # a head's rules, once several have made its rows
INTERRUPTED = "interrupted"  # the flag of an entity that was cut short from outside, which is no failure of its own
SINCE_ESTIMATED = "since_estimated"  # in `detail`, where no slot says that the start of the present stay is inferred
REASON = "reason"  # the aspect of a period in which an entity had a reason that its transitions do not show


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


class Sketch(Struct, frozen=True, gc=False):
    """An entity whose detail is worked out only if it is asked for. A commit stores only each entity's last form."""

    kind: str
    id: str
    state: str
    reason: str | None
    since: int
    opened: int
    closed: bool
    fields: dict[str, Any]
    describe: Callable[[Any], dict[str, Any]]
    subject: Any

    @property
    def detail(self) -> dict[str, Any]:
        return self.describe(self.subject)

    def in_full(self) -> Entity:
        named = (self.kind, self.id, self.state, self.reason, self.since, self.opened, self.closed, self.fields)
        return Entity(*named, self.detail)


Form = Entity | Sketch
Stay = tuple[str, str | None, int, bool]  # an entity's state, reason, since and closed


class Transition(Struct, frozen=True, array_like=True, gc=False):
    id: str
    time: int
    previous: str | None  # None when the entity begins
    state: str
    reason: str | None
    estimated: bool = False
    slot: str = ""  # if not empty, it supersedes the entity's earlier one in that slot. Slots order ties in time
    left: Stay | None = None  # the stay that it ends. One with a slot has none, as its neighbours may yet change


class Period(NamedTuple):
    """A stretch of time, now ended, in which something held of a stream's one entity.

    Unlike a spell, it has times that events tell of rather than their own. While a REASON lasts, the entity has its
    start in `detail`, as `reason_since`.
    """

    aspect: str
    name: str
    start: int
    end: int
    estimated: bool = False


class IllegalEvent(NamedTuple):
    """The first event that the rules refused during an entity's present stay in its state."""

    id: str
    state: str
    since: int
    time: int
    event_id: str
    anomaly: str


class AheadEvent(NamedTuple):
    """A stream's last event that was dated well after its arrival."""

    id: str  # an entity that it was about
    since: int  # the arrival of the first of such events that have followed each other
    received: int
    reported: int
    event_id: str


class Effects(Struct, gc=False):
    """What one event did."""

    entities: list[Form] = []
    transitions: list[Transition] = []
    anomalies: list[str] = []
    renamed: tuple[Form, ...] = ()  # those of `entities` whose `fields` changed
    forgotten: Sequence[Form] = ()  # the last form of each entity that left the state
    assumed: int = 0  # how many events the rules had to suppose were lost. Tied events are ordered to need few
    left_estimated: tuple[int, ...] = ()  # the places in `transitions` of those whose `left` had an inferred start
    periods: tuple[Period, ...] = ()  # those that it ended
    mentions: tuple[str, ...] = ()  # keys by which the timelines of other streams' entities find the event

    def changed(self, entity: Form, before: Stay | None, renamed: bool = False) -> None:
        """Record an entity's new form, and a transition if its state or reason differs from `before`."""
        self.entities.append(entity)
        if renamed:
            self.renamed += (entity,)
        if before is None or before[0] != entity.state or before[1] != entity.reason:
            previous = before and before[0]
            self.transitions.append(
                Transition(entity.id, entity.since, previous, entity.state, entity.reason, False, "", before)
            )

    def illegal(self, what: str) -> None:
        self.anomalies.append(f"{ILLEGAL}: {what}")

    def unknown_type(self, event_type: str) -> None:
        self.anomalies.append(f"unknown_type: {event_type}")


class Surroundings(Protocol):
    """What an entity may learn from other streams when it is read."""

    def get(self, entity_id: str) -> Entity | None:
        """An entity of a lifecycle that is `in_background`."""

    def seen_until(self, entity: Entity) -> int:
        """The last moment at which the entity is known to have been as it is."""


@dataclass(frozen=True)
class SelfReporting:
    """For a kind whose own reports stand in for heartbeats. Its `detail` has `last_heard` and `ttl`."""

    # From the entity and the sources that speak for it, until when its last report holds. None is "until now".
    known_until: Callable[[Entity, Sequence[Entity]], int | None]
    # From the entity and the time, why its reports cannot be relied on.
    fault: Callable[[Entity, int], str | None]


def _usual_errors(_: Mapping[str, Any], detail: Mapping[str, Any]) -> Iterable[str | None]:
    return detail.get("error"), detail.get("message"), detail.get("error_log")


@dataclass(frozen=True)
class Kind:
    """One sort of entity that a lifecycle reports."""

    name: str
    route: str  # its list is at /api/v1/ROUTE, unless this is empty. Every kind's is at /api/v1/entities too
    states: Sequence[str]  # With none, its entities may have any
    fields: Sequence[str] = ()  # beyond the stream's names
    field_types: Mapping[str, Any] = field(default_factory=dict)  # of those that are not text or null
    in_maps: Mapping[str, str] = field(default_factory=dict)  # by field, the map in which records have it, if any
    # These three describe its rules to readers. `moves` has the states that may come next, if a table can say.
    # The fold of workloads and nodes also goes by `ends`, and the overview of troubles by `tones`.
    moves: Mapping[str, Sequence[str]] | None = None
    ends: Sequence[str] = ()
    tones: Mapping[str, Tone] = field(default_factory=lambda: USUAL_TONES)
    # How its anomalies tell of an illegal move, if not as "KIND cannot go from A to B". A pattern with the groups
    # `previous` and `state`, and one for each field that they name.
    illegal_wording: str = ""
    listed_from_history: bool = False  # closed ones pile up, and memory does not have them all
    open_while_evicted: bool = False  # it never closes, and its stream leaves memory all the same
    unsettled_states: Sequence[str] = ()  # closed, and still waiting for someone
    stuck_after: Mapping[str, int] = field(default_factory=dict)  # nanoseconds, for states that end by themselves
    called_by: Sequence[str] = ()  # the fields that name it in a message, if its id would say too little
    # The fields that only one has at a time. It is gone once another has opened with them, even if nobody saw it go.
    unique_by: Sequence[str] = ()
    routed_by: Sequence[str] = ()  # the names by which alerts on it are routed. They are labels, so none is an id
    synonyms: Mapping[str, str] = field(default_factory=dict)  # further names that its findings give to its fields
    # Fields that are its stream's names joined by slashes, for a verdict, which has only those names.
    compounds: Mapping[str, Sequence[str]] = field(default_factory=dict)
    found_by: Sequence[str] = ()  # the fields by which other streams' entities look for it. History indexes them
    flags: Sequence[str] = ()  # the booleans in `detail` that lists filter by
    tags: Mapping[str, str] = field(default_factory=dict)  # by the name of a KEY=VALUE filter, its map in `detail`
    shown_as: Sequence[str] = ()  # the fields of its name on the web page, where that leaves some out. Searches find it
    member: str | None = None  # the field that tells it from its stream's others, and so ends its name
    # From an entity's fields and detail, the error texts that searches read. The one that says most comes first.
    errors: Callable[[Mapping[str, Any], Mapping[str, Any]], Iterable[str | None]] = _usual_errors
    join: Callable[[Entity, Surroundings], Entity] | None = None  # adds what its own stream cannot know
    joined_states: Sequence[str] = ()  # all that the join can give an entity instead of its own, if they are few
    open_states: Sequence[str] = ()  # no closed entity has them, so a list of these need not look among the closed
    self_reporting: SelfReporting | None = None
    # Which of `stuck_after` applies to an open or lingering entity, and from when. None if it waits on purpose.
    waiting: Callable[[Entity], tuple[str, int] | None] = lambda entity: (entity.state, entity.since)
    # Whether a closed entity can still be stuck. Its lifecycle must not call its stream closed meanwhile.
    lingers: Callable[[Entity], bool] = lambda _: False
    # What is wrong with an open entity whose state does not show it, in a few words, and since when.
    ailment: Callable[[Entity], tuple[str, int] | None] | None = None

    def is_settled(self, entity: Entity) -> bool:
        return entity.closed and entity.state not in self.unsettled_states and not self.lingers(entity)


@dataclass(frozen=True, eq=False)
class Lifecycle(Generic[S, R]):
    """The rules for one sort of stream.

    States are immutable msgspec structs. They are stored, so a new field goes last and has a default, and any other
    change of shape needs an entry in `upgrades`.
    """

    name: str  # the first part of its stream keys
    names: Sequence[str]  # what the other parts are. The first names the stream's owner, which heartbeats speak for
    topic: str | None  # whose heartbeats say how fresh it is
    kinds: Sequence[Kind]
    initial: S
    ranks: Mapping[str, int]  # the usual order of events that share a time and a sequence
    apply: Callable[[str, S, R], tuple[S, Effects]]  # takes the stream's key, its state and the next record
    entities: Callable[[str, S], Iterable[Entity]]  # each as `apply` last reported it
    closed: Callable[[S], bool]  # nothing is under way, so the stream may leave memory
    # For a lifecycle whose events tell of earlier times: from the last state, the state at a time (or None), and that
    # time, the state as it is now known to have been.
    in_hindsight: Callable[[S, S | None, int], S | None] | None = None
    during: Callable[[S, Period], S] | None = None  # corrects such a state by a period that held at that time
    # Events of different lanes cannot affect each other, so ties are ordered in each apart. None spans all lanes.
    lane: Callable[[R], Hashable] = lambda _: None
    pinned: Collection[str] = ()  # types that leave their usual place among tied events only to make an order legal
    may_be_large: Callable[[S], bool] = lambda _: True  # If not, the fold need not measure the state at each event
    in_background: bool = False  # joins, verdicts and freshness look into its streams, which never leave memory
    subject_prefix: str = ""  # goes before an owner's name in heartbeats, where a topic has several sorts of owner
    may_go_unseen: bool = False  # a source that has never reached it is no loss of sight. Needs a `subject_prefix`
    # Raise it whenever the same events would give another result. Every stream is then folded again.
    version: int = 1
    # By version, how to make the next version's state of a stored one. Both are plain lists, dicts and values.
    upgrades: Mapping[int, Callable[[Any], Any]] = field(default_factory=dict)
    settings: str = ""  # stands for whatever configuration `apply` reads. A change folds every stream again, too
    # Takes into a state what another state of its stream says of when its entities were first heard of. The rules only
    # carry that along, so older events that change nothing else need not have all later ones folded again.
    with_beginnings: Callable[[S, S], S] | None = None
    spells: NextSpells | None = None  # For a lifecycle that has a judge, the catalog puts in the judge's
    spell_settings: str = ""  # like `settings`, for configuration that no state depends on

    @cached_property
    def rules(self) -> str:
        """What a stream's head records of the rules that made its rows."""
        return f"{self.version}:{self.settings}" + (OF_SPELLS + self.spell_settings if self.spell_settings else "")

    def rules_after_folding(self, rules: str) -> str:
        """What a head records once these rules have added rows to those of others. Old settings may come back."""
        if rules == self.rules:
            return rules
        of_states = rules.partition(OF_SPELLS)[0]
        return of_states + OF_SPELLS + MIXED if of_states == self.rules.partition(OF_SPELLS)[0] else MIXED

    @cached_property
    def _kinds(self) -> Mapping[str, Kind]:
        return {kind.name: kind for kind in self.kinds}

    def kind(self, name: str) -> Kind:
        return self._kinds[name]

    def shown_as(self, kind: Kind) -> Sequence[str]:
        """The fields that make the name of an entity for people."""
        return kind.shown_as or kind.called_by or [*self.names, *filter(None, [kind.member])]

    def stream_of(self, entity_id: str) -> str:
        return ".".join(entity_id.split(".")[: 1 + len(self.names)])


def clipped(text: str) -> str:
    """A state is rewritten often, so it holds a bounded part of free text. History has all of it."""
    return text if len(text) <= 1024 else f"{text[:512]}…{text[-511:]}"


def ranked(types: Iterable[str]) -> dict[str, int]:
    return {event_type: rank for rank, event_type in enumerate(types)}
