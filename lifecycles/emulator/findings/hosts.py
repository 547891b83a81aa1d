"""Emulators that a host lists, and that by the runs' account should not be there."""

from collections.abc import Iterator
from typing import Any

from lifecycles.emulator.findings.joins import emulator_name, run_of, workflow_name
from lifecycles.emulator.host import HOSTS, listed_at
from lifecycles.emulator.machines import BOOTING
from lifecycles.emulator.placement import is_container, is_device, may_be_on
from lifecycles.engine.model import Entity
from lifecycles.findings.facts import Facts, last_reached
from lifecycles.findings.model import Limits, Rule, Suspicion
from schemas.records.emulator import platform_of
from schemas.times import MINUTE, parse_time

_Device = dict[str, Any]


def _last_seen(host: Entity, device: _Device) -> int:
    return parse_time(listed_at(host, platform_of(device["serial"])) or device["first_seen"])


def _was_stopped(avd: Entity, host: Entity, device: _Device) -> bool:
    """Whether this is the very process that the run deleted, rather than a later one of its name or on its port."""
    if avd.state != "deleted":
        return False
    if not (avd.fields["name"] and device["name"]):
        return parse_time(device["first_seen"]) <= avd.since
    departed = host.detail["departed"].get(device["name"])
    return not departed or parse_time(departed) < avd.since


def _unclaimed(facts: Facts) -> Iterator[tuple[Entity, _Device, Entity | None]]:
    """Each listed device that no run held at the time of the snapshot, with the emulator that it was, if deleted."""
    for host in facts.all("host"):
        avds = [avd for avd in facts.all("emulator") if may_be_on(avd, host, facts)]
        for device in host.detail["devices"]:
            seen = _last_seen(host, device)
            # A snapshot from before a retirement cannot contradict it.
            excused = [
                avd
                for avd, how in facts.retired
                if avd.kind == "emulator" and may_be_on(avd, host, facts) and how.time >= seen
            ]
            matches = [avd for avd in avds if is_device(avd, device)]
            is_claimed = any(not avd.closed or avd.opened <= seen <= avd.since for avd in matches)
            if not is_claimed and not any(is_device(avd, device) for avd in excused):
                stopped = [avd for avd in matches if avd.since < seen and _was_stopped(avd, host, device)]
                yield host, device, max(stopped, key=lambda avd: avd.since, default=None)


def _survived_stop(facts: Facts, _: Limits) -> Iterator[Suspicion]:
    for host, device, avd in _unclaimed(facts):
        if avd:
            message = (
                f"{workflow_name(avd)} stopped {emulator_name(avd)}, and host {host.fields['host']} still lists it"
            )
            seen = _last_seen(host, device)
            yield Suspicion(avd, avd.since, message, [host], {"device": device}, seen_until=seen, part=device["serial"])


def _is_booting(facts: Facts, avd: Entity) -> bool:
    run = run_of(facts, avd)
    return avd.state in BOOTING and not is_container(avd) and not (run and run.closed)


def _runs_seen_until(facts: Facts) -> int:
    """That no run claims an emulator is known only for as long as every namespace was in sight."""
    reached = [
        max(map(last_reached, sources))
        for (topic, subject), sources in facts.sources.items()
        if topic == HOSTS.topic and not subject.startswith(HOSTS.subject_prefix)
    ]
    return min([facts.now, *reached])


def _unowned(facts: Facts, limits: Limits) -> Iterator[Suspicion]:
    boots = [avd for avd in facts.open("emulator") if _is_booting(facts, avd)]
    for host, device, stopped in _unclaimed(facts):
        since = parse_time(device["first_seen"])
        # A boot that began much later cannot be this device's, and on a busy host would hide it for good.
        is_booting = any(may_be_on(avd, host, facts) and avd.opened <= since + limits["grace"] for avd in boots)
        if not stopped and not is_booting:
            name = " ".join(filter(None, [device["serial"], device["name"] and f"({device['name']})"]))
            message = f"host {host.fields['host']} runs {name}, which no run claims"
            yield Suspicion(host, since, message, [], {"device": device}, seen_until=_runs_seen_until(facts), part=name)


RULES = [
    Rule("emulator_survived_stop", _survived_stop, {"grace": MINUTE}),
    Rule("emulator_unowned", _unowned, {"grace": 10 * MINUTE}),
]
