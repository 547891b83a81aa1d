"""The catalog: the lifecycles that a Phaseline runs, and all that the rest of it may know about them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.resources.abc import Traversable
from typing import Any, NamedTuple

import msgspec

from lifecycles.builtin.heartbeats import SOURCE
from lifecycles.builtin.retirement import RETIREMENT
from lifecycles.builtin.silences import SILENCES
from lifecycles.declared.declaration import Declaration
from lifecycles.engine import fold
from lifecycles.engine.model import Entity, Lifecycle
from lifecycles.engine.selection import Selection
from lifecycles.findings.facts import Facts
from lifecycles.findings.generic import generic_rules
from lifecycles.findings.model import Causes, Enabled, Ended, Lookup, Rule
from lifecycles.findings.names import Naming
from lifecycles.verdicts.judge import Judge
from schemas.arrival import arrived
from schemas.events import Event, from_stored
from schemas.keys import lifecycle_name, stream_key
from schemas.records.base import Record
from schemas.versions import EventSchema


class Column(NamedTuple):
    """A field that SQL views have as a column of its own."""

    name: str
    sql_type: str
    comment: str


class Mentions(NamedTuple):
    """The events whose effects mention a key."""

    prefix: str  # of their streams
    key: str
    times: range


# From the states before and after a record, the record, and the stream's newest state: what it changed, in words.
Narrator = Callable[[Any, Any, Any, Any], Iterable[str]]


@dataclass(frozen=True)
class Annex:
    """Events that name an entity by fields that others have had before it. They are added when it is read."""

    lifecycle: Lifecycle[Any, Any]  # of those events. Its names are those fields
    tenure: Callable[[Entity, Sequence[Entity]], range]  # from all that have had the fields, when this one had them
    added: Callable[[Entity, Any, range], Entity]  # takes the state of those events, and the tenure

    def stream_of(self, entity: Entity) -> str:
        return stream_key(self.lifecycle.name, *(entity.fields[name] for name in self.lifecycle.names))


@dataclass(frozen=True)
class Domain:
    """What one topic's events mean. The mappings are by the name of a kind."""

    schema: EventSchema  # the topic's newest
    lifecycles: Sequence[Lifecycle[Any, Any]]
    judges: Mapping[str, Judge[Any]] = field(default_factory=dict)
    # For a timeline: other entities that tell the same story, and the ids of others whose events bear on it.
    links: Mapping[str, Callable[[Entity], Selection | None]] = field(default_factory=dict)
    aliases: Mapping[str, Callable[[Entity], list[str]]] = field(default_factory=dict)
    mentions: Mapping[str, Callable[[Entity], Mentions]] = field(default_factory=dict)  # further events that do
    narrators: Mapping[str, Narrator] = field(default_factory=dict)  # by the name of a lifecycle
    annexes: Mapping[str, Annex] = field(default_factory=dict)
    rules: Sequence[Rule] = ()
    lookups: Callable[[Facts, Enabled], Iterable[Lookup | Ended]] | None = None  # closed entities that rules need
    causes: Callable[[Facts, Enabled], Causes] | None = None  # what may explain its entities' trouble
    finding_kinds: Sequence[str] = ()  # what findings can be about that is no entity
    event_columns: Sequence[Column] = ()  # fields of its records, for the view `events`
    name_columns: Sequence[Column] = ()  # fields of its entities, for the views of entities and their states
    views: Traversable | None = None  # a script that creates views of its own
    rollouts: Traversable | None = None  # a query for its rows of the view `rollouts`
    joins: Traversable | None = None  # its kinds' joins as a query, if the views are to show them too
    declarations: Sequence[Declaration] = ()  # those that its lifecycles were compiled from
    removed: Sequence[Lifecycle[Any, Any]] = ()  # those that history may still hold, and that nothing folds
    stored_type: type[Record] | None = None  # reads their events too, which the schema's record refuses


def _with_verdicts(lifecycle: Lifecycle[Any, Any], judges: Mapping[str, Judge[Any]]) -> Lifecycle[Any, Any]:
    """If one of its kinds has a judge, the fold keeps the verdicts, and does so afresh when the policies change."""
    judge = next((judges[kind.name] for kind in lifecycle.kinds if kind.name in judges), None)
    return replace(lifecycle, spells=judge.spells, spell_settings=judge.digest) if judge else lifecycle


def _starts_of_keys(lifecycle: Lifecycle[Any, Any]) -> tuple[str, str]:
    """Those of its streams, and those of its sources, which would otherwise be reported as silent."""
    return f"{lifecycle.name}.", stream_key(SOURCE.name, lifecycle.topic or "", lifecycle.subject_prefix)


class Catalog:
    """Some domains, with the heartbeats, retirements, silences and generic findings that all domains get."""

    def __init__(self, domains: Sequence[Domain]) -> None:
        self.domains = domains
        self.schemas = {domain.schema.topic: domain.schema for domain in domains}
        self.declarations = {each.name: each for domain in domains for each in domain.declarations}
        self.stored_types = {each.schema.topic: each.stored_type or each.schema.record_type for each in domains}
        self.removed = {each.name: each for domain in domains for each in domain.removed}
        self.removed_keys = tuple(start for each in self.removed.values() for start in _starts_of_keys(each))
        lifecycles: list[Lifecycle[Any, Any]] = [
            _with_verdicts(each, domain.judges) for domain in domains for each in domain.lifecycles
        ]
        self.lifecycles = {each.name: each for each in (*lifecycles, SOURCE, RETIREMENT, SILENCES)}
        self.naming = Naming(self.lifecycles.values())
        self.kinds = {kind.name: (each, kind) for each in self.lifecycles.values() for kind in each.kinds}
        further_kinds = [kind for domain in domains for kind in domain.finding_kinds if kind not in self.kinds]
        self.finding_kinds = [*self.kinds, *further_kinds]
        self.judges = {kind: judge for domain in domains for kind, judge in domain.judges.items()}
        self.links = {kind: link for domain in domains for kind, link in domain.links.items()}
        self.aliases = {kind: aliases for domain in domains for kind, aliases in domain.aliases.items()}
        self.mentions = {kind: find for domain in domains for kind, find in domain.mentions.items()}
        self.narrators = {name: narrator for domain in domains for name, narrator in domain.narrators.items()}
        self.annexes = {kind: annex for domain in domains for kind, annex in domain.annexes.items()}
        self.rules: dict[str, list[Rule]] = {}  # by name. Several domains may each judge a part of one rule
        generic = generic_rules(kind for _, kind in self.kinds.values())
        for rule in (*generic, *(rule for domain in domains for rule in domain.rules)):
            self.rules.setdefault(rule.name, []).append(rule)

    def lifecycle_of(self, stream: str) -> Lifecycle[Any, Any]:
        """Raises KeyError if the catalog has none for this key or id."""
        return self.lifecycles[lifecycle_name(stream)]

    def is_removed(self, stream: str) -> bool:
        """Whether it is of a lifecycle that is no longer declared. Its rows are left as they are meanwhile."""
        return stream.startswith(self.removed_keys)

    def stream_of(self, entity_id: str) -> str | None:
        """The key of an entity's stream, or None if no entity could have this id."""
        lifecycle = self.lifecycles.get(lifecycle_name(entity_id))
        return lifecycle.stream_of(entity_id) if lifecycle else None

    def fold_stream(self, stream: str, events: Iterable[Event]) -> list[fold.Folded]:
        """Fold all of a stream's distinct events, given in any order."""
        lifecycle = self.lifecycle_of(stream)
        ordered = sorted(events, key=lambda event: fold.order(lifecycle, event))
        return list(fold.replay(lifecycle, fold.start(lifecycle), ordered))

    def stored_event(self, topic: str, schema_version: int, stored: bytes | str, received: int = 0) -> Event:
        """Read an event as history holds it. Raises KeyError or ValueError."""
        return arrived(from_stored(self.stored_types[topic], schema_version, stored), received)

    def check_stored(self, topic: str, stored: bytes) -> None:
        """Raises what `stored_event` would, at half its cost."""
        msgspec.json.decode(stored, type=self.stored_types[topic])

    def decode_point(self, stream: str, encoded: bytes) -> fold.Point:
        """Read a stream's stored state. Raises KeyError or ValueError."""
        return fold.decode_point(self.lifecycle_of(stream), encoded)

    def readable_point(self, stream: str, encoded: bytes) -> fold.Point | None:
        """As `decode_point`, but None if it is damaged, or came from rules with another kind of state."""
        try:
            return self.decode_point(stream, encoded)
        except (ValueError, KeyError):
            return None
