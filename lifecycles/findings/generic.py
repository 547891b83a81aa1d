"""The rules for every lifecycle."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial

from lifecycles.builtin.heartbeats import Source, next_word_due
from lifecycles.engine.model import Entity, Kind
from lifecycles.findings.facts import Facts
from lifecycles.findings.model import Limits, Rule, Suspects, Suspicion
from schemas.times import HOUR, MINUTE, SECOND, format_time, parse_time

STUCK = "stuck"
CRASH_LOOP_LIMITS = {"grace": 0, "failures": 3, "recovery": 10 * MINUTE}


def _still(facts: Facts, entity: Entity, state: str) -> str:
    return f"{facts.described(entity)} is still {state}" + (f": {entity.reason}" if entity.reason else "")


def _stuck(facts: Facts, limits: Limits) -> Iterator[Suspicion]:
    by_kind: dict[str, dict[str, int]] = defaultdict(dict)
    for name, limit in limits.items():
        kind, _, state = name.partition(".")
        by_kind[kind][state] = limit
    for kind, by_state in by_kind.items():
        details = {state: {"limit_seconds": limit // SECOND} for state, limit in by_state.items()}
        waiting, lingers = facts.kinds[kind].waiting, facts.kinds[kind].lingers
        for entity in (each for each in facts.all(kind) if not each.closed or lingers(each)):
            state, since = waiting(entity) or ("", 0)
            if state in by_state and (due := since + by_state[state]) <= facts.now:
                yield Suspicion(entity, since, partial(_still, facts, entity, state), (), details[state], due)


def _illegal(facts: Facts, _: Limits) -> Iterator[Suspicion]:
    for event in facts.illegal_events:
        entity = facts.get(event.id)
        if entity and not entity.closed and (entity.state, entity.since) == (event.state, event.since):
            what = event.anomaly.partition(": ")[2]
            detail = {"event_id": event.event_id, "time": format_time(event.time), "anomaly": event.anomaly}
            yield Suspicion(
                entity, event.time, f"{facts.described(entity)} had an illegal event: {what}", detail=detail
            )


def _clock_ahead(facts: Facts, limits: Limits) -> Iterator[Suspicion]:
    for event in facts.ahead_events:
        entity = facts.main_entity(event.id)
        if entity and not entity.closed and facts.now < event.received + limits["recovery"]:
            lead = round((event.reported - event.received) / SECOND)
            message = f"{facts.described(entity)} had an event dated {lead} s after its arrival; check its clock"
            times = {"time": format_time(event.reported), "received_at": format_time(event.received)}
            detail = {"event_id": event.event_id, **times, "ahead_seconds": lead}
            yield Suspicion(entity, event.since, message, detail=detail, is_about_sight=True)


def _silent_source(facts: Facts, _: Limits) -> Iterator[Suspicion]:
    unwatched = [entity for entity in facts.self_reporting() if not facts.watchers(entity)]
    for source in (*facts.needed_sources(), *unwatched):
        if not (due := next_word_due(source)):
            continue
        heard, ttl = parse_time(source.detail["last_heard"]), source.detail["ttl"]
        # Judged as a system is that speaks for itself, which excuses a silence that our own outage explains.
        if Source(last_heard=heard, ttl=ttl, speaks_for_itself=True).contact(facts.now, facts.outages) == "silent":
            detail = {"last_heard": source.detail["last_heard"], "ttl": ttl}
            yield Suspicion(
                source, due, f"{facts.described(source)} has fallen silent", detail=detail, is_about_sight=True
            )


def crash_loop(suspects: Suspects) -> Rule:
    """The part of the `crash_loop` rule that one domain judges. All parts have the same limits."""
    return Rule("crash_loop", suspects, CRASH_LOOP_LIMITS, may_be_effect=True)


def generic_rules(kinds: Iterable[Kind]) -> list[Rule]:
    stuck_after = {f"{kind.name}.{state}": limit for kind in kinds for state, limit in kind.stuck_after.items()}
    return [
        Rule(STUCK, _stuck, stuck_after, may_be_effect=True),
        Rule("illegal_transition", _illegal, {"grace": 0}, is_about_events=True),
        Rule("clock_ahead", _clock_ahead, {"grace": 0, "recovery": HOUR}, is_about_events=True),
        Rule("silent_source", _silent_source, {"grace": 0}, may_be_effect=True),
    ]
