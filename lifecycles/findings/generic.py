"""The rules for every lifecycle."""

from collections.abc import Iterator

from lifecycles.builtin.heartbeats import Source, next_word_due
from lifecycles.catalog import stream_of
from lifecycles.engine.model import Entity
from lifecycles.findings.facts import Facts
from lifecycles.findings.model import Limits, Rule, Suspicion
from schemas.keys import stream_names
from schemas.times import MINUTE, SECOND, format_time, parse_time

# Only states that end by themselves. A plugin may rightly stay queued or running for weeks.
_STUCK_MINUTES = {
    "core": dict.fromkeys(["Pending", "Starting", "Updating", "RollingBack", "Draining", "Deleting"], 10),
    "plugin_run": {"selected": 10, "scheduled": 30, "initializing": 60},
    "pod": {"scheduled": 30, "initializing": 60},
    "emulator_run": {"booting": 60, "cleanup": 120},
    "emulator": {"cloned": 15, "booting": 60, "stopping": 15},
    "recording": {"starting": 40, "stopping": 40},
}


def described(entity: Entity) -> str:
    """Its kind, its stream's names, and its own name in the stream."""
    own = stream_names(entity.id.removeprefix(stream_of(entity.id) or ""))[1:]
    names = [entity.fields[name] for name in ("cluster", "namespace", "name")] if entity.kind == "pod" else None
    return f"{entity.kind} {'/'.join(filter(None, names or [*stream_names(stream_of(entity.id) or ''), *own]))}"


def _stuck(facts: Facts, limits: Limits) -> Iterator[Suspicion]:
    for name, limit in limits.items():
        kind, _, state = name.partition(".")
        for entity in facts.open(kind):
            if entity.state == state:
                message = f"{described(entity)} is still {state}" + (f": {entity.reason}" if entity.reason else "")
                detail = {"limit_seconds": limit // SECOND}
                yield Suspicion(entity, entity.since, message, detail=detail, due=entity.since + limit)


def _illegal(facts: Facts, _: Limits) -> Iterator[Suspicion]:
    for event in facts.illegal_events:
        entity = facts.get(event.id)
        if entity and not entity.closed and (entity.state, entity.since) == (event.state, event.since):
            what = event.anomaly.partition(": ")[2]
            detail = {"event_id": event.event_id, "time": format_time(event.time), "anomaly": event.anomaly}
            yield Suspicion(entity, event.time, f"{described(entity)} had an illegal event: {what}", detail=detail)


def _silent_source(facts: Facts, _: Limits) -> Iterator[Suspicion]:
    # A host's snapshots stand in for heartbeats where it has none.
    hosts = [host for host in facts.all("host") if not facts.watchers(host)]
    for source in (*facts.all("source"), *hosts):
        if not (due := next_word_due(source)):
            continue
        heard, ttl = parse_time(source.detail["last_heard"]), source.detail["ttl"]
        # Judged as a system is that speaks for itself, which excuses a silence that our own outage explains.
        if Source(last_heard=heard, ttl=ttl, speaks_for_itself=True).contact(facts.now, facts.outage) == "silent":
            detail = {"last_heard": source.detail["last_heard"], "ttl": ttl}
            yield Suspicion(source, due, f"{described(source)} has fallen silent", detail=detail, is_about_sight=True)


STUCK = Rule(
    "stuck",
    _stuck,
    {f"{kind}.{state}": limit * MINUTE for kind, states in _STUCK_MINUTES.items() for state, limit in states.items()},
)
RULES = [STUCK, Rule("illegal_transition", _illegal, {"grace": 0}), Rule("silent_source", _silent_source, {"grace": 0})]
