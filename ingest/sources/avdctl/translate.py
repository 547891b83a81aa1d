"""Translate what `avdctl ps --json` prints into a host's snapshot."""

from typing import Any

from schemas.errors import BadRecord
from schemas.events import with_repeat_token
from schemas.records.emulator import PLATFORMS, EmulatorRecord, platform_of
from schemas.times import format_time

SOURCE = "avdctl"


def is_listing(value: dict[str, Any]) -> bool:
    return any(platform in value and isinstance(value[platform], list | None) for platform in PLATFORMS)


def is_row(value: Any) -> bool:
    return isinstance(value, dict) and "booted" in value and ("serial" in value or "udid" in value)


def _device(row: Any) -> dict[str, Any]:
    if not is_row(row):
        raise BadRecord(
            "a row has no `booted`, or neither `serial` nor `udid`; expected the output of `avdctl ps --json`"
        )
    names = {"serial": row.get("serial") or row.get("udid"), "name": row.get("name")}
    return {name: value for name, value in {**names, "booted": row["booted"]}.items() if value is not None}


def _rows(listing: Any) -> list[Any]:
    """Join the platforms' rows. One platform, or an older avdctl, gives a bare array, and an empty one is null."""
    platforms = (
        [listing.get(each) for each in PLATFORMS] if isinstance(listing, dict) and is_listing(listing) else [listing]
    )
    if not all(isinstance(rows, list | None) for rows in platforms):
        raise BadRecord("not a list of emulators; expected the output of `avdctl ps --json`")
    return [row for rows in platforms for row in rows or ()]


def _snapshot(host: str, time: int, **fields: Any) -> dict[str, Any]:
    return {"time": format_time(time), "type": "host.snapshot", "source": SOURCE, "host": host, **fields}


def failed_snapshot(host: str, time: int, cause: str) -> dict[str, Any]:
    return _snapshot(host, time, ok=False, message=cause)


def translate(listing: Any, host: str, time: int) -> dict[str, Any]:
    """Make a snapshot of every row, or raise BadRecord: an emulator that was left out would count as gone."""
    snapshot = _snapshot(host, time, devices=[_device(row) for row in _rows(listing)])
    platforms = {platform_of(str(each.get("serial", ""))) for each in snapshot["devices"]} or {"android"}
    # `ps --json` has both keys, or is an array if avdctl knows no iOS. A saved array may come from `ps android --json`.
    if not isinstance(listing, dict) or listing.keys() >= set(PLATFORMS) or len(platforms) > 1:
        return snapshot
    partial = {**snapshot, "attributes": {"platform": platforms.pop() if "android" in listing else "ios"}}
    return with_repeat_token(partial, snapshot, EmulatorRecord)
