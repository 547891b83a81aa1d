"""A host's stream: which emulators really run there. A failed snapshot leaves the last good one standing."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from lifecycles.builtin.heartbeats import is_overdue
from lifecycles.emulator.machines import BOOTING, HOST
from lifecycles.engine.model import Effects, Entity, Kind, Lifecycle, SelfReporting, Surroundings
from lifecycles.engine.state_machine import Draft, Entities, all_entities, stated
from schemas.keys import stream_key
from schemas.records.emulator import HOST_LIFECYCLE, HOST_SUBJECT, EmulatorRecord
from schemas.times import format_time, parse_time

_KEPT_DEPARTURES = 64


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
        known = {(each["serial"], each["name"]): each["first_seen"] for each in host.detail["devices"]}
        free_at = {each["serial"]: each["serial_free_at"] for each in host.detail["devices"]}
        devices = [
            {
                "serial": each.serial,
                "name": each.name,
                "booted": each.booted,
                "first_seen": known.pop((each.serial, each.name), now),
                "serial_free_at": free_at.get(each.serial, host.detail["last_good"]),  # the last snapshot without it
            }
            for each in record.devices
        ]
        left = {name or serial: now for serial, name in known}
        departed = [*(pair for pair in host.detail["departed"].items() if pair[0] not in left), *left.items()]
        draft.note(host, last_good=now, devices=devices, departed=dict(departed[-_KEPT_DEPARTURES:]))
    return draft.finish()


def host_id(avd: Entity) -> str:
    return stream_key(HOST_LIFECYCLE, avd.fields["host"] or "default")


def up_since(avd: Entity) -> str | None:
    """From when a snapshot must list it. Its boot may have failed, or lie before the start of its history."""
    return avd.detail["ready_at"] or (None if avd.state in BOOTING else format_time(avd.since))


def is_device(avd: Entity, device: dict[str, Any]) -> bool:
    """By name where both have one. Otherwise by serial, unless that port has been free since the emulator had it."""
    if avd.fields["name"] and device["name"]:
        return bool(avd.fields["name"] == device["name"])
    if not avd.fields["serial"] or avd.fields["serial"] != device["serial"]:
        return False
    free_at, up = device["serial_free_at"], up_since(avd)
    return not (free_at and up and free_at > up)


def as_seen_on_host(avd: Entity, surroundings: Surroundings) -> Entity:
    """The emulator, as `vanished` if it was up and a later good snapshot of its host does not list it."""
    host = surroundings.get(host_id(avd))
    if not host or avd.closed or not (up := up_since(avd)) or (seen := host.detail["last_good"] or "") <= up:
        return avd
    is_nameless = not (avd.fields["name"] or avd.fields["serial"])  # so any device could be it
    if any(is_nameless or is_device(avd, device) for device in host.detail["devices"]):
        return avd
    departures = [host.detail["departed"].get(avd.fields[key], "") for key in ("name", "serial")]
    since = max(avd.since, parse_time(next((each for each in departures if each > up), seen)))
    return replace(avd, state="vanished", reason=f"absent from host {host.fields['host']}", since=since, closed=True)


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
    kinds=[Kind(HOST.kind, "hosts", [*HOST.sources], self_reporting=SelfReporting(_known_until, _snapshot_fault))],
    initial=Entities(),
    ranks={},
    apply=_apply,
    entities=all_entities,
    closed=lambda _: False,
    in_background=True,
    subject_prefix=HOST_SUBJECT,
)
