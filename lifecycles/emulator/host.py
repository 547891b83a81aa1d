"""A host's stream: which emulators really run there. A failed snapshot leaves the last good one standing."""

from typing import Any

from msgspec.structs import replace

from lifecycles.emulator.machines import HOST
from lifecycles.model import Effects, Entity, Kind, Lifecycle
from lifecycles.table import Draft, Entities, all_entities, stated
from schemas.emulator_records import EmulatorRecord
from schemas.times import format_time, parse_time

_KEPT_DEPARTURES = 64


def _apply(stream: str, before: Entities, record: EmulatorRecord) -> tuple[Entities, Effects]:
    draft, now = Draft(before, record.time), format_time(record.time)
    if record.type != "host.snapshot":
        draft.effects.unknown_type(record.type)
        return draft.finish()
    state = "ok" if record.ok else "unreadable"
    detail: dict[str, Any] = {"last_good": None, "devices": [], "departed": {}}
    host = draft.get(stream) or draft.open(HOST, stream, state, {"host": record.host}, detail)
    draft.move(HOST, host, state)
    draft.note(host, last_snapshot=now, error=stated(error=record.message).get("error"))
    if record.ok:
        known = {(each["serial"], each["name"]): each["first_seen"] for each in host.detail["devices"]}
        devices = [
            {
                "serial": each.serial,
                "name": each.name,
                "booted": each.booted,
                "first_seen": known.pop((each.serial, each.name), now),
            }
            for each in record.devices
        ]
        left = {name or serial: now for serial, name in known}
        departed = [*(pair for pair in host.detail["departed"].items() if pair[0] not in left), *left.items()]
        draft.note(host, last_good=now, devices=devices, departed=dict(departed[-_KEPT_DEPARTURES:]))
    return draft.finish()


def is_device(avd: Entity, device: dict[str, object]) -> bool:
    """By name where both have one. Otherwise by serial, which is a port and so is reused."""
    if avd.fields["name"] and device["name"]:
        return bool(avd.fields["name"] == device["name"])
    return bool(avd.fields["serial"]) and avd.fields["serial"] == device["serial"]


def as_seen_on(avd: Entity, host: Entity | None) -> Entity:
    """The emulator, as `vanished` if it booted and a later good snapshot of its host does not list it."""
    seen = host.detail["last_good"] if host else None
    # One that is stopping is expected to go, and its own stream will say so.
    if not host or not seen or avd.closed or avd.state == "stopping" or not avd.detail["ready_at"]:
        return avd
    if seen <= avd.detail["ready_at"] or any(is_device(avd, device) for device in host.detail["devices"]):
        return avd
    departed = host.detail["departed"].get(avd.fields["name"] or avd.fields["serial"], "")
    since = max(avd.since, parse_time(departed if departed > avd.detail["ready_at"] else seen))
    return replace(avd, state="vanished", reason=f"absent from host {host.fields['host']}", since=since, closed=True)


HOSTS = Lifecycle(
    name="host",
    names=("host",),
    topic="emulator",
    kinds=[Kind(HOST.kind, "hosts", [*HOST.sources])],
    initial=Entities(),
    ranks={},
    apply=_apply,
    entities=all_entities,
    closed=lambda _: False,
)
