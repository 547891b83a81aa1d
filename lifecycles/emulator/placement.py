"""Which host an emulator is on, and what that host's snapshots say of it."""

from typing import Any

from msgspec.structs import replace

from lifecycles.emulator.host import KEPT_DEPARTURES, listed_at
from lifecycles.emulator.machines import BOOTING
from lifecycles.engine.model import Entity, Surroundings
from schemas.keys import stream_key
from schemas.records.emulator import DEFAULT_HOST, HOST_LIFECYCLE, platform_of
from schemas.times import format_time, parse_time

_DEFAULT_HOST_ID = stream_key(HOST_LIFECYCLE, DEFAULT_HOST)


def host_id(avd: Entity) -> str:
    return stream_key(HOST_LIFECYCLE, avd.fields["host"] or DEFAULT_HOST)


def up_since(avd: Entity) -> str | None:
    """From when a snapshot must list it. Its boot may have failed, or lie before the start of its history."""
    return avd.detail["ready_at"] or (None if avd.state in BOOTING else format_time(avd.since))


def is_container(avd: Entity) -> bool:
    """Whether it is a redroid, which avdctl never lists. If no event says, the address that is its serial does."""
    device_type = avd.detail.get("device_type")
    return bool(device_type == "redroid" if device_type else ":" in (avd.fields["serial"] or ""))


def is_device(avd: Entity, device: dict[str, Any]) -> bool:
    """By name where both have one. Otherwise by serial, unless that port has been free since the emulator had it."""
    if avd.fields["name"] and device["name"]:
        return bool(avd.fields["name"] == device["name"])
    if not avd.fields["serial"] or avd.fields["serial"] != device["serial"]:
        return False
    free_at, up = device["serial_free_at"], up_since(avd)
    return not (free_at and up and free_at > up)


def may_be_on(avd: Entity, host: Entity, surroundings: Surroundings) -> bool:
    """Whether a device on the host can be this emulator. Snapshots that name no host can be any unwatched runner's."""
    if host.id == host_id(avd):
        return True
    is_on_runner = bool(avd.fields["host"]) and avd.fields["host"] == avd.detail.get("runner")
    return host.id == _DEFAULT_HOST_ID and is_on_runner and not surroundings.get(host_id(avd))


def host_of(avd: Entity, surroundings: Surroundings) -> Entity | None:
    """The host whose snapshots list the emulator for as long as it runs."""
    if (host := surroundings.get(host_id(avd))) and not is_container(avd):
        return host
    if not (host := host or surroundings.get(_DEFAULT_HOST_ID)) or not may_be_on(avd, host, surroundings):
        return None
    # This host may never have had it, so its absence says nothing unless it has been there.
    departed, opened = host.detail["departed"], format_time(avd.opened)
    if departed.get(avd.fields["name"], "") > opened or any(is_device(avd, each) for each in host.detail["devices"]):
        return host
    has_forgotten = len(departed) == KEPT_DEPARTURES and min(departed.values()) > opened
    return host if has_forgotten and not is_container(avd) else None


def last_looked_for(avd: Entity, host: Entity) -> str:
    """The time of the host's last good snapshot of the emulator's platform, or empty."""
    is_simulator = avd.detail.get("device_type") == "ios_simulator"
    return listed_at(host, "ios" if is_simulator else platform_of(avd.fields["serial"] or "")) or ""


def as_seen_on_host(avd: Entity, surroundings: Surroundings) -> Entity:
    """The emulator, as `vanished` if it was up and a later good snapshot of its host does not list it."""
    if avd.closed or not (up := up_since(avd)) or not (host := host_of(avd, surroundings)):
        return avd
    if (seen := last_looked_for(avd, host)) <= up:
        return avd
    is_nameless = not (avd.fields["name"] or avd.fields["serial"])  # so any device could be it
    if any(is_nameless or is_device(avd, device) for device in host.detail["devices"]):
        return avd
    departures = [host.detail["departed"].get(avd.fields[key], "") for key in ("name", "serial")]
    since = max(avd.since, parse_time(next((each for each in departures if each > up), seen)))
    return replace(avd, state="vanished", reason=f"absent from host {host.fields['host']}", since=since, closed=True)
