"""Slots that are held too long, given out too often, or not given out."""

from collections import Counter
from collections.abc import Iterator

from lifecycles.emulator.findings.joins import leaks_on_purpose, leases_by_emulator, run_of, workflow_name
from lifecycles.emulator.placement import host_of
from lifecycles.engine.model import Entity
from lifecycles.findings.facts import Facts
from lifecycles.findings.model import Limits, Rule, Suspicion
from schemas.times import MINUTE, SECOND, parse_time


def _lease_name(lease: Entity) -> str:
    holder = lease.fields["holder_workflow_id"] or lease.fields["holder_run_id"]
    return f"the lease {f'of {holder}' if holder else lease.fields['lease']} in pool {workflow_name(lease)}"


def _outlived_run(facts: Facts, _: Limits) -> Iterator[Suspicion]:
    for lease in facts.open("lease"):
        if (run := run_of(facts, lease)) and run.closed:
            message = f"{_lease_name(lease)} is {lease.state} after its run ended ({run.fields['outcome']})"
            yield Suspicion(lease, max(run.since, lease.opened), message, [run])


def _overdue(facts: Facts, _: Limits) -> Iterator[Suspicion]:
    for lease in facts.open("lease"):
        if expires_at := lease.detail["expires_at"]:
            message, detail = f"{_lease_name(lease)} has had no heartbeat in time", lease.detail["last_heartbeat"]
            yield Suspicion(lease, parse_time(expires_at), message, detail={"last_heartbeat": detail})


def _over_capacity(facts: Facts, _: Limits) -> Iterator[Suspicion]:
    held = leases_by_emulator(facts)
    avds = [avd for avd in facts.open("emulator") if not leaks_on_purpose(run_of(facts, avd), avd)]
    for pool in facts.open("pool"):
        if (capacity := pool.detail["capacity"]) is None:
            continue
        leases = [each for each in facts.open("lease") if each.state == "active" and facts.stream_of(each) == pool.id]
        # A holder's second lease takes no slot.
        slots = len({each.fields["holder_run_id"] or each.fields["holder_workflow_id"] or each.id for each in leases})
        live = [avd for avd in avds if any(facts.stream_of(lease) == pool.id for lease in held[avd.id])]
        live.sort(key=lambda avd: avd.opened)
        counts = {"capacity": capacity, "active_leases": slots, "live_emulators": len(live)}
        message = f"pool {workflow_name(pool)} has {slots} active leases and {len(live)} live emulators"
        message += f", and a capacity of {capacity}"
        if slots > capacity and pool.detail["over_since"]:
            yield Suspicion(pool, parse_time(pool.detail["over_since"]), message, leases, counts)
        if len(live) > capacity:
            hosts = [host_of(avd, facts) for avd in live]
            yield Suspicion(pool, live[capacity].opened, message, [*live, *hosts], counts)


def _slots_kept_back(facts: Facts) -> Counter[str]:
    """By pool, the queued tickets that need another runner too. Their leader takes its slot without a word."""
    pools = {pool.id for pool in facts.open("pool") if pool.detail["dialect"] == "runner"}
    tickets = [lease for lease in facts.open("lease") if facts.stream_of(lease) in pools]
    runners = Counter(each.fields["lease"] for each in tickets)
    return Counter(
        facts.stream_of(each) for each in tickets if each.state == "queued" and runners[each.fields["lease"]] > 1
    )


def _stalled(facts: Facts, limits: Limits) -> Iterator[Suspicion]:
    kept_back = _slots_kept_back(facts)
    for lease in facts.open("lease"):
        if lease.state != "queued":
            continue
        pool = facts.get(facts.stream_of(lease))
        if pool and (room_since := pool.detail["room_since"]) and pool.detail["available"] > kept_back[pool.id]:
            message = f"{_lease_name(lease)} is queued while the pool has room"
            yield Suspicion(lease, max(lease.since, parse_time(room_since)), message, [pool])
        yield Suspicion(lease, lease.since + limits["max_wait"], f"{_lease_name(lease)} has queued too long", [pool])


RULES = [
    Rule("lease_outlived_run", _outlived_run, {"grace": 90 * SECOND}),
    Rule("lease_overdue", _overdue, {"grace": MINUTE}),
    Rule("pool_over_capacity", _over_capacity, {"grace": MINUTE}),
    Rule("queue_stalled", _stalled, {"grace": MINUTE, "max_wait": 10 * MINUTE}),
]
