"""A pool's stream: its slots, and the leases on them."""

from typing import Any

from msgspec.structs import replace

from lifecycles.emulator.machines import LEASE, POOL
from lifecycles.engine.model import Effects, Entity, Kind, Lifecycle, Surroundings, ranked
from lifecycles.engine.state_machine import Draft, Entities, all_entities, rules_of, stated
from schemas.keys import entity_id
from schemas.records.emulator import EmulatorRecord
from schemas.times import MILLISECOND, format_time, parse_time

KEPT_CLOSED_LEASES = 32
_POOL_STATES = {"pool.started": "open", "pool.paused": "paused", "pool.resumed": "open", "pool.closed": "closed"}
_RANKS = ranked(
    [
        *("pool.started", "pool.configured", "pool.carried_over", "pool.resumed", "lease.requested", "lease.granted"),
        *("lease.denied", "lease.heartbeat", "lease.ended", "pool.paused", "pool.closed"),
    ]
)
_POOL_DETAIL: dict[str, Any] = {
    **dict.fromkeys(["dialect", "capacity", "max_queue", "lease_timeout_ms", "available", "room_since", "over_since"]),
    **{"queued": 0, "active": 0, "expired": 0, "last_paused": None},
}


def _leases(draft: Draft, *states: str) -> list[Entity]:
    """Oldest first."""
    return [lease for lease in reversed(draft.newest_first("lease")) if lease.state in states]


def _holder(lease: Entity) -> object:
    names = (lease.fields["holder_workflow_id"], lease.fields["holder_run_id"])
    return names if any(names) else lease.id


def _slots_in_use(draft: Draft) -> int:
    """A holder's second request is granted without taking another slot."""
    return len(set(map(_holder, _leases(draft, "active"))))


def _is_over_capacity(draft: Draft, pool: Entity) -> bool:
    return pool.detail["capacity"] is not None and _slots_in_use(draft) > pool.detail["capacity"]


def _end(draft: Draft, pool: Entity, lease: Entity, outcome: str, reason: str, inferred: bool) -> None:
    if not lease.closed and draft.move(LEASE, lease, outcome, reason):
        draft.note(lease, inferred=inferred, expires_at=None)
        if outcome == "expired":
            draft.note(pool, expired=draft.note(pool).detail["expired"] + 1)


def _renew(draft: Draft, pool: Entity, lease: Entity) -> None:
    timeout = pool.detail["lease_timeout_ms"]
    expires_at = format_time(draft.time + timeout * MILLISECOND) if timeout else None
    draft.note(lease, last_heartbeat=format_time(draft.time), expires_at=expires_at)


def _grant(draft: Draft, pool: Entity, lease: Entity) -> None:
    if not draft.move(LEASE, lease, "active") or lease.detail["granted"]:
        return
    wait_ms = (draft.time - lease.since) // MILLISECOND if lease.state == "queued" else None
    draft.note(lease, granted=format_time(draft.time), wait_ms=wait_ms)
    _renew(draft, pool, lease)
    # Expiry writes no event. A grant that needs an overdue lease's slot is what shows it.
    overdue = [each for each in _leases(draft, "active") if each.detail["expires_at"]]
    for each in sorted(overdue, key=lambda each: each.detail["expires_at"]):
        if _is_over_capacity(draft, pool) and parse_time(each.detail["expires_at"]) < draft.time:
            _end(draft, pool, each, "expired", "its slot went to another run", inferred=True)
    # A runner's pause may cancel its runs, and a runner never grants a slot that is taken.
    paused = pool.detail.get("last_paused") if pool.detail["dialect"] == "runner" else None
    for each in _leases(draft, "active") if paused else ():
        if _is_over_capacity(draft, pool) and each.id != lease.id and each.detail["granted"] <= paused:
            _end(draft, pool, each, "released", "the runner was paused", inferred=True)


def _named(draft: Draft, stream: str, record: EmulatorRecord, outcome: str) -> list[Entity]:
    """By id, or else those of the holder that the event can apply to. The pool ignores it for any other."""
    if record.lease:
        return list(filter(None, [draft.get(entity_id(stream, "lease", record.lease))]))
    holder = stated(holder_workflow_id=record.holder_workflow_id, holder_run_id=record.holder_run_id)
    by_type = {"lease.granted": ["queued"], "lease.denied": ["queued"], "lease.ended": LEASE.sources[outcome]}
    wanted = by_type.get(record.type, ["active"])
    return [lease for lease in draft.newest_first("lease", **holder) if holder and lease.state in wanted]


def _lease_changed(draft: Draft, stream: str, pool: Entity, record: EmulatorRecord) -> None:
    event = record.type
    outcome = record.outcome or ("rejected" if event == "lease.denied" else "released")
    if outcome not in LEASE.closed:
        draft.effects.anomalies.append(f"unknown_outcome: {outcome}")
        return
    leases = _named(draft, stream, record, outcome)
    first_state = {"lease.requested": "queued", "lease.granted": "active", "lease.denied": "queued"}.get(event)
    if first_state and (not leases or (event == "lease.requested" and not record.lease)):
        key = record.lease or f"{record.holder_run_id or record.holder_workflow_id}/{record.reported}"
        fields = {**pool.fields, "lease": key, "holder_namespace": record.namespace}
        fields |= {"holder_workflow_id": None, "holder_run_id": None}
        detail = dict.fromkeys(["timeout_ms", "granted", "wait_ms", "last_heartbeat", "expires_at", "inferred"])
        leases = [draft.open(LEASE, entity_id(stream, "lease", key), first_state, fields, detail)]
    holder = stated(
        holder_namespace=record.holder_namespace,
        holder_workflow_id=record.holder_workflow_id,
        holder_run_id=record.holder_run_id,
    )
    for lease in leases:
        lease = draft.note(lease, holder, **stated(timeout_ms=record.timeout_ms))
        if event == "lease.granted":
            _grant(draft, pool, lease)
        elif event == "lease.heartbeat" and lease.state == "active":
            _renew(draft, pool, lease)
        elif event in ("lease.denied", "lease.ended"):
            _end(draft, pool, lease, outcome, record.reason, record.inferred)


def _pool_changed(draft: Draft, pool: Entity, record: EmulatorRecord) -> None:
    event = record.type
    if event == "pool.resumed" and pool.closed:
        draft.effects.illegal("pool cannot be resumed once it is closed")
    elif event in _POOL_STATES:
        draft.move(POOL, pool, _POOL_STATES[event], record.reason)
    draft.note(pool, **stated(capacity=record.capacity, max_queue=record.max_queue, lease_timeout_ms=record.timeout_ms))
    if event == "pool.paused":
        draft.note(pool, last_paused=format_time(draft.time))
    if event in ("pool.started", "pool.closed"):
        why = "the pool was reset" if event == "pool.started" else "the pool closed"
        for lease in _leases(draft, "queued", "active"):
            _end(draft, pool, lease, "lost", why, inferred=True)
    if event == "pool.carried_over":
        for lease in _leases(draft, "active"):
            if not {lease.fields["lease"], lease.fields["holder_run_id"]} & set(record.leases):
                _end(draft, pool, lease, "expired", "the pool continued without it", inferred=True)


def _count(draft: Draft, pool: Entity) -> None:
    pool = draft.note(pool)
    capacity, active, now = pool.detail["capacity"], _slots_in_use(draft), format_time(draft.time)
    has_room = capacity is not None and active < capacity and pool.state == "open"
    draft.note(
        pool,
        active=active,
        queued=len(_leases(draft, "queued")),
        available=None if capacity is None else max(0, capacity - active),
        room_since=(pool.detail["room_since"] or now) if has_room else None,
        over_since=(pool.detail["over_since"] or now) if capacity is not None and active > capacity else None,
    )


def _apply(stream: str, before: Entities, record: EmulatorRecord) -> tuple[Entities, Effects]:
    draft = Draft(before, record.time)
    if record.type not in _RANKS:
        draft.effects.unknown_type(record.type)
        return draft.finish()
    names = {"namespace": record.namespace, "workflow_id": record.workflow_id}
    pool = draft.get(stream) or draft.open(POOL, stream, "open", names, _POOL_DETAIL)
    pool = draft.note(pool, **stated(dialect=record.dialect))
    if record.type.startswith("lease."):
        _lease_changed(draft, stream, pool, record)
    else:
        _pool_changed(draft, pool, record)
    _count(draft, pool)
    closed = sorted(_leases(draft, *LEASE.closed), key=lambda lease: lease.since)
    return draft.finish(closed[:-KEPT_CLOSED_LEASES])


def _with_overdue(lease: Entity, surroundings: Surroundings) -> Entity:
    # A heartbeat may be waiting behind a collector that is out of touch.
    expires_at = lease.detail["expires_at"]
    overdue = bool(expires_at) and parse_time(expires_at) < surroundings.seen_until(lease)
    return replace(lease, detail={**lease.detail, "overdue": overdue})


POOLS = Lifecycle(
    name="pool",
    names=("namespace", "workflow_id"),
    topic="emulator",
    kinds=[
        Kind(
            POOL.kind,
            "pools",
            [*POOL.sources],
            routed_by=["namespace", "pool"],
            synonyms={"pool": "workflow_id"},
            **rules_of(POOL),
        ),
        Kind(
            LEASE.kind,
            "leases",
            [*LEASE.sources],
            ["lease", "holder_namespace", "holder_workflow_id", "holder_run_id"],
            listed_from_history=True,
            routed_by=["namespace", "pool"],
            synonyms={"pool": "workflow_id"},
            found_by=["holder_workflow_id", "holder_run_id"],
            member="lease",
            join=_with_overdue,
            **rules_of(LEASE),
        ),
    ],
    initial=Entities(),
    ranks=_RANKS,
    apply=_apply,
    entities=all_entities,
    closed=lambda state: all(entity.closed for entity in state.by_id.values()),
    version=2,
)
