"""A host's stream: which emulators really run there. A failed snapshot leaves the last good one standing."""

from collections.abc import Sequence
from typing import Any

from lifecycles.builtin.heartbeats import is_overdue
from lifecycles.emulator.machines import HOST
from lifecycles.engine.model import Effects, Entity, Kind, Lifecycle, SelfReporting
from lifecycles.engine.state_machine import Draft, Entities, all_entities, rules_of, stated
from schemas.records.emulator import HOST_LIFECYCLE, HOST_SUBJECT, PLATFORMS, EmulatorRecord, platform_of
from schemas.times import format_time, parse_time

KEPT_DEPARTURES = 64
_MOST_LEFT_OUT = 1024  # as many as one snapshot holds


def _apply(stream: str, before: Entities, record: EmulatorRecord) -> tuple[Entities, Effects]:
    draft, now = Draft(before, record.time), format_time(record.time)
    if record.type != "host.snapshot":
        draft.effects.unknown_type(record.type)
        return draft.finish()
    state = "ok" if record.ok else "unreadable"
    detail: dict[str, Any] = {"last_good": None, "known_until": None, "devices": [], "departed": {}}
    host = draft.get(stream) or draft.open(HOST, stream, state, {"host": record.host}, detail)
    draft.move(HOST, host, state)
    draft.note(host, last_heard=now, ttl=record.ttl or None, error=stated(error=record.message).get("error"))
    # A list with no ttl, such as an imported one, stands until a snapshot fails.
    known_until = (now if record.ttl else None) if record.ok else host.detail["known_until"] or now
    draft.note(host, known_until=known_until)
    if record.ok:
        _take_list(draft, host, record)
    return draft.finish()


def _take_list(draft: Draft, host: Entity, record: EmulatorRecord) -> None:
    """A list of one platform leaves the other's devices as they were."""
    now, only = format_time(record.time), record.attributes.get("platform")
    left_out = {each: listed_at(host, each) for each in PLATFORMS if only in PLATFORMS and each != only}
    known = {(each["serial"], each["name"]): each for each in host.detail["devices"]}
    # The last snapshot without each serial.
    free_at = {each["serial"]: each["serial_free_at"] for each in host.detail["devices"]}
    devices = [
        {
            "serial": each.serial,
            "name": each.name,
            "booted": each.booted,
            "first_seen": known.pop((each.serial, each.name), {}).get("first_seen", now),
            "serial_free_at": free_at.get(each.serial, listed_at(host, platform_of(each.serial))),
        }
        for each in record.devices
    ]
    devices += [each for (serial, _), each in known.items() if platform_of(serial) in left_out][:_MOST_LEFT_OUT]
    left = {name or serial: now for serial, name in known if platform_of(serial) not in left_out}
    departed = [*(pair for pair in host.detail["departed"].items() if pair[0] not in left), *left.items()]
    draft.note(host, last_good=now, devices=devices, departed=dict(departed[-KEPT_DEPARTURES:]))
    if left_out or "left_out" in host.detail:
        draft.note(host, left_out=left_out)


def listed_at(host: Entity, platform: str) -> str | None:
    """The time of the host's last good snapshot of a platform."""
    time: str | None = host.detail.get("left_out", {}).get(platform, host.detail["last_good"])
    return time


def _known_until(host: Entity, watchers: Sequence[Entity]) -> int | None:
    if not watchers:
        return parse_time(host.detail["known_until"]) if host.detail["known_until"] else None
    last_good = parse_time(host.detail["last_good"]) if host.detail["last_good"] else 0
    return max(last_good, min(each.opened for each in watchers))


def _snapshot_fault(host: Entity, now: int) -> str | None:
    fault = "failed" if host.state != "ok" else "is older than its ttl" if is_overdue(host, now) else None
    return fault and f"the last snapshot of host {host.fields['host']} {fault}"


HOSTS = Lifecycle(
    name=HOST_LIFECYCLE,
    names=("host",),
    topic="emulator",
    kinds=[
        Kind(
            HOST.kind,
            "hosts",
            [*HOST.sources],
            routed_by=["host"],
            self_reporting=SelfReporting(_known_until, _snapshot_fault),
            **rules_of(HOST),
        )
    ],
    initial=Entities(),
    ranks={},
    apply=_apply,
    entities=all_entities,
    closed=lambda _: False,
    in_background=True,
    subject_prefix=HOST_SUBJECT,
)
