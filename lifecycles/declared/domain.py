"""Compile declarations to a domain like any other."""

from collections.abc import Sequence
from dataclasses import replace

from lifecycles.catalog import Column, Domain
from lifecycles.declared.declaration import Declaration
from lifecycles.declared.judge import DeclaredJudge
from lifecycles.declared.moves import digest_of, followers
from lifecycles.declared.rules import Rules
from lifecycles.declared.state import Stream, with_beginnings
from lifecycles.engine.model import Kind, Lifecycle
from schemas.records.declared import DeclaredRecord, record_type_for, subject_prefix
from schemas.versions import NEWEST

_SURELY_SMALL = 12  # members, whose texts are clipped to some 650 KiB each
_EVENT_COLUMNS = [
    Column("lifecycle", "String", "Declared events: the name of the declaration"),
    Column("names", "Map(String, String)", "Declared events: a value for each of its names, and for its member"),
    Column("fields", "Map(String, String)", "Declared events: the fields that this event gave"),
]


def _kinds(declaration: Declaration) -> list[Kind]:
    states, member, has_probes = declaration.states, declaration.member, declaration.probes is not None
    moved = Kind(
        declaration.member_kind,
        route="",
        states=list(states),
        fields=(member, *declaration.fields) if member else declaration.fields,
        member=member,
        in_maps=dict.fromkeys(declaration.fields, "fields") | ({member: "names"} if member else {}),
        moves={name: followers(states, name) for name in states} or None,
        ends=[name for name, state in states.items() if state.end],
        tones={name: state.tone for name, state in states.items()},
        listed_from_history=bool(member) or not has_probes,  # Rows have no verdicts.
        stuck_after={name: state.stuck for name, state in states.items() if state.stuck},
        routed_by=declaration.naming_fields[:-1][:1],  # A sole name is an id.
    )
    if not member:
        return [moved]
    whole = replace(moved, name=declaration.name, fields=declaration.fields, member=None, moves=None, stuck_after={})
    return [replace(whole, listed_from_history=not has_probes), moved]


def _lifecycle(declaration: Declaration, rules: Rules) -> Lifecycle[Stream, DeclaredRecord]:
    member = declaration.member
    return Lifecycle(
        name=declaration.name,
        names=declaration.names,
        topic=DeclaredRecord.topic,
        kinds=_kinds(declaration),
        initial=Stream(),
        ranks=rules.moves.ranks,
        apply=rules.apply_to_member if member else rules.apply_alone,
        entities=rules.entities,
        closed=rules.has_ended,
        lane=lambda record: record.names[member] if member else None,
        may_be_large=lambda state: len(state.members) > _SURELY_SMALL,
        subject_prefix=subject_prefix(declaration.name),
        settings=digest_of(declaration, rules.moves),
        with_beginnings=with_beginnings,
    )


def declared(declarations: Sequence[Declaration], removed: Sequence[Declaration] = ()) -> Domain:
    """They all share one topic. With none, it still takes records, and each becomes a dead letter."""
    compiled = [(each, Rules(each)) for each in declarations]
    record_type = record_type_for({each.name: each.shape for each in declarations})
    return Domain(
        replace(NEWEST[DeclaredRecord.topic], record_type=record_type),
        [_lifecycle(*each) for each in compiled],
        {each.name: DeclaredJudge(each, rules) for each, rules in compiled if each.probes is not None},
        event_columns=_EVENT_COLUMNS,
        declarations=declarations,
        removed=[_lifecycle(each, Rules(each)) for each in removed],
        stored_type=record_type_for({each.name: each.shape for each in (*removed, *declarations)}) if removed else None,
    )
