"""What an event does to the stream of a declared lifecycle."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from lifecycles.declared.declaration import MAX_ATTRIBUTES, MAX_MEMBERS, Declaration
from lifecycles.declared.moves import Moves
from lifecycles.declared.state import Stream, Thing, describe
from lifecycles.engine.model import Effects, Entity, Sketch, Transition, clipped
from schemas.keys import entity_id, stream_names
from schemas.records.declared import DeclaredRecord


def _with_attributes(known: dict[str, str], given: Mapping[str, str]) -> dict[str, str]:
    """The latest of each stands. Further ones than an entity can show are only in its events."""
    new = islice(sorted(given.keys() - known.keys()), max(0, MAX_ATTRIBUTES - len(known)))
    merged = {name: clipped(given[name]) if name in given else value for name, value in known.items()}
    return dict(sorted((merged | {clipped(name): clipped(given[name]) for name in new}).items()))


class Rules:
    def __init__(self, declaration: Declaration) -> None:
        self.moves = Moves(declaration)
        self._kind, self._member_kind = declaration.name, declaration.member_kind
        self._names, self._fields, self._member = declaration.names, declaration.fields, declaration.member or ""
        self._ends = self.moves.ends

    def is_closed(self, thing: Thing) -> bool:
        """What retention left may be in a state that is no longer declared."""
        return self._ends.get(thing.state, thing.closed)

    def has_ended(self, state: Stream) -> bool:
        return not state.whole or (self.is_closed(state.whole) and all(map(self.is_closed, state.members.values())))

    def member_id(self, stream: str, member: str) -> str:
        return entity_id(stream, self._member, member)

    def _sketch(self, stream: str, thing: Thing, member: str = "", state: Stream | None = None) -> Sketch:
        """Of a member if one is named, and of the whole of `state` if that is given."""
        fields: dict[str, Any] = dict(zip(self._names, stream_names(stream)))  # noqa: B905 (`strict` costs more)
        kind, key = self._kind, stream
        if member:
            kind, key, fields[self._member] = self._member_kind, self.member_id(stream, member), member
        for name in self._fields:
            fields[name] = thing.fields.get(name)
        detail = (self._describe_whole, state) if state else (describe, thing)
        closed = self._ends.get(thing.state, thing.closed)
        return Sketch(kind, key, thing.state, thing.reason, thing.since, thing.opened, closed, fields, *detail)

    def _describe_whole(self, state: Stream) -> dict[str, Any]:
        counts = Counter(each.state for each in state.members.values() if not self.is_closed(each))
        return {"members": dict(sorted(counts.items()))}

    def whole(self, stream: str, state: Stream) -> Entity:
        assert state.whole
        return self._sketch(stream, state.whole, state=state if self._member else None).in_full()

    def entities(self, stream: str, state: Stream) -> Iterator[Entity]:
        if state.whole:
            yield self.whole(stream, state)
        for name, thing in state.members.items():
            yield self._sketch(stream, thing, name).in_full()

    def _with_fields(self, known: dict[str, str], given: Mapping[str, str]) -> dict[str, str]:
        """`known` itself if nothing changes. An empty value leaves what is known."""
        if not given:
            return known
        fields = {name: clipped(value) for name in self._fields if (value := given.get(name) or known.get(name))}
        return known if fields == known else fields

    def _after(self, was: Thing | None, record: DeclaredRecord, effects: Effects) -> Thing | None:
        """None if the event is flagged."""
        if (state := self.moves.state_after(record.type)) is None:
            effects.unknown_type(record.type)
            return None
        time, closed = record.time, self._ends.get(state, False)
        reason = clipped(record.reason) if record.reason else None
        message = clipped(record.message) if record.message else None
        if was is None:
            attributes = _with_attributes({}, record.attributes) if record.attributes else {}
            return Thing(state, time, time, closed, reason, self._with_fields({}, record.fields), message, attributes)
        if state == was.state:
            time, reason, message = was.since, reason or was.reason, message or was.message
        elif reachable := self.moves.skipped_from(was.state):
            if state not in reachable:
                effects.illegal(f"{self._member_kind} cannot go from {was.state} to {state}")
                return None
            effects.assumed = reachable[state]
        attributes = _with_attributes(was.attributes, record.attributes) if record.attributes else was.attributes
        fields = self._with_fields(was.fields, record.fields)
        return Thing(state, time, was.opened, closed, reason, fields, message, attributes)

    def _report(self, effects: Effects, form: Sketch, was: Thing | None, thing: Thing) -> None:
        """Unlike `Effects.changed`, it starts no stay for a new reason alone."""
        effects.entities.append(form)
        if was is None:
            effects.transitions.append(Transition(form.id, thing.since, None, thing.state, thing.reason))
            return
        if was.fields is not thing.fields:
            effects.renamed += (form,)
        if was.state != thing.state:
            left = (was.state, was.reason, was.since, self.is_closed(was))
            move = Transition(form.id, thing.since, was.state, thing.state, thing.reason, False, "", left)
            effects.transitions.append(move)

    def apply_alone(self, stream: str, before: Stream, record: DeclaredRecord) -> tuple[Stream, Effects]:
        """For a lifecycle with no `member`."""
        effects, was = Effects(), before.whole
        if thing := self._after(was, record, effects):
            self._report(effects, self._sketch(stream, thing), was, thing)
            return Stream(thing), effects
        if was:
            effects.entities.append(self._sketch(stream, was))
        return before, effects

    def _with_new(
        self, stream: str, members: Mapping[str, Thing], name: str, thing: Thing, effects: Effects
    ) -> dict[str, Thing] | None:
        """A full stream forgets the member that ended first, which stays in history. None if all are open."""
        forgotten = None
        if len(members) >= MAX_MEMBERS:
            if not (ended := [(each.since, key) for key, each in members.items() if self.is_closed(each)]):
                effects.anomalies.append(f"too_many_members: one {self._kind} has at most {MAX_MEMBERS} that are open")
                return None
            _, forgotten = min(ended)
            effects.forgotten = [self._sketch(stream, members[forgotten], forgotten)]
        return {key: members.get(key, thing) for key in sorted([*members, name]) if key != forgotten}

    def _worst(self, members: Mapping[str, Thing]) -> tuple[str, bool]:
        """The state of the worst open member, or of the worst of all once they have ended, and whether they have."""
        ends, severity = self._ends, self.moves.severity
        present = {each.state: each.closed for each in members.values()}
        closed, _, state = min([(ends.get(name, was), severity.get(name, -1), name) for name, was in present.items()])
        return state, closed

    def apply_to_member(self, stream: str, before: Stream, record: DeclaredRecord) -> tuple[Stream, Effects]:
        effects, name, whole = Effects(), record.names[self._member], before.whole
        was = before.members.get(name)
        if not (thing := self._after(was, record, effects)):
            if was:
                effects.entities.append(self._sketch(stream, was, name))
            return before, effects
        members = (
            {**before.members, name: thing} if was else self._with_new(stream, before.members, name, thing, effects)
        )
        if not members:
            return before, effects
        self._report(effects, self._sketch(stream, thing, name), was, thing)
        fields = self._with_fields(whole.fields if whole else {}, record.fields)
        if whole and not effects.transitions and fields is whole.fields:
            return Stream(whole, members), effects
        state, closed = self._worst(members)
        since = whole.since if whole and whole.state == state else record.time
        total = Thing(state, since, whole.opened if whole else since, closed, None, fields)
        after = Stream(total, members)
        self._report(effects, self._sketch(stream, total, state=after), whole, total)
        return after, effects
