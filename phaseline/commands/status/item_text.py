"""How `status` tells of one finding or entity: a headline, and then notes, of which the empty ones are left out."""

from lifecycles.catalog import Catalog
from phaseline.commands.shared.fetcher import Item
from phaseline.commands.shared.plain_text import span, tally
from phaseline.commands.status.declared_text import entity_notes
from schemas.times import SECOND, parse_time

MAX_SHOWN = 20


def workflow_name(item: Item) -> str:
    return f"{item['namespace']}/{item['workflow_id']}"


def stay(item: Item, age: str) -> str:
    reason = f" ({item['reason']})" if item["reason"] else ""
    return f"{item['state']}{reason} {age} ago" if item["closed"] else f"{item['state']}{reason} for {age}"


def finding_notes(item: Item, age: str) -> list[str]:
    silence = item["silenced"] and f"silenced until {item['silenced']['end'][:19]}Z: {item['silenced']['reason']}"
    explains = item["explains"] and f"it explains the trouble of {tally(item['explains'])}"
    cause = item["caused_by"] and f"caused by: {item['caused_by']['message']}"
    return [f"{item['rule']}, for {age}", item["message"], explains, cause, silence]


def pipeline_notes(item: Item, age: str) -> list[str]:
    verdict = "ready" if item["ready"] else "not ready"
    headline = f"{item['engine']}/{item['group']}/{item['pipeline']}: {stay(item, age)}, {verdict}"
    failing = item.get("failing", [])
    cores = [_core(core) for core in failing[:MAX_SHOWN]]
    more = f"and {len(failing) - len(cores)} more cores" if len(failing) > len(cores) else ""
    rollout = _rollout(item["last_rollout"]) if "last_rollout" in item else ""
    return [headline, item["conditions"][-1]["message"], *cores, more, rollout]


def _core(core: Item) -> str:
    error = core["detail"]["error"] or {}
    said = error.get("message") or core["detail"]["conditions"][-1].get("message")
    why = ": ".join(filter(None, [core["reason"], error.get("node"), error.get("error_kind"), said]))
    return f"core {core['core']} is {core['state']} since {core['since'][:19]}Z{' (' + why + ')' if why else ''}"


def _rollout(rollout: Item | None) -> str:
    if rollout is None:
        return "no rollout seen"
    took = (parse_time(rollout["end"] or rollout["start"]) - parse_time(rollout["start"])) / SECOND
    ending = f"{rollout['outcome']}{f' after {span(took)}' if took else ''}"
    error = f" ({rollout['error']})" if rollout["error"] else ""
    return f"last rollout: generation {rollout['generation']} at {rollout['start'][:19]}Z, {ending}{error}"


def pool_notes(item: Item, _: str) -> list[str]:
    detail = item["detail"]
    capacity = "?" if detail["capacity"] is None else detail["capacity"]
    counts = f"{detail['active']} of {capacity} slots in use, {detail['queued']} queued, {detail['expired']} expired"
    return [f"{workflow_name(item)}: {item['state']}, {counts}"]


def lease_notes(item: Item, age: str) -> list[str]:
    holder = item["holder_workflow_id"] or item["holder_run_id"] or item["lease"]
    overdue, wait_ms = item["detail"]["overdue"], item["detail"]["wait_ms"]
    waited = "" if wait_ms is None else f", waited {span(wait_ms / 1000)}"
    return [f"{holder}: {stay(item, age)}{', overdue' if overdue else ''}{waited}, in {workflow_name(item)}"]


def run_notes(item: Item, age: str) -> list[str]:
    detail = item["detail"]
    facts = [
        detail["serials"] and f"on {', '.join(detail['serials'])}",
        detail["queue_wait_ms"] is not None and f"waited {span(detail['queue_wait_ms'] / 1000)}",
        detail["boot_ms"] is not None and f"booted in {span(detail['boot_ms'] / 1000)}",
        detail["cleanup"] and f"cleanup {detail['cleanup']}",
    ]
    failure = detail["first_failed_step"] and f"first failed step: {detail['first_failed_step']}"
    where = stay({**item, "state": item["outcome"] or item["state"]}, age)
    return [f"{workflow_name(item)}: {where}", ", ".join(fact for fact in facts if fact), failure, detail["error"]]


def emulator_notes(item: Item, age: str) -> list[str]:
    name = " ".join(filter(None, [item["serial"], item["name"]])) or "not yet named"
    return [f"{name}: {stay(item, age)}", f"started by {workflow_name(item)} on host {item['host'] or 'default'}"]


def recording_notes(item: Item, age: str) -> list[str]:
    return [f"{item['serial'] or item['avd']} of {workflow_name(item)}: {stay(item, age)}", *item["detail"]["urls"]]


def cleanup_notes(item: Item, age: str) -> list[str]:
    count = item["detail"].get("retry_count") or item["detail"].get("tries")
    tries = f", {count} tries" if count and count > 1 else ""
    return [f"{item['step']} of {workflow_name(item)}: {stay(item, age)}{tries}", item["detail"]["error"]]


def host_notes(item: Item, age: str) -> list[str]:
    detail = item["detail"]
    devices = ", ".join(" ".join(filter(None, [each["serial"], each["name"]])) for each in detail["devices"])
    listed = detail["last_good"] and f"at {detail['last_good'][:19]}Z it ran {devices or 'nothing'}"
    return [f"{item['host']}: {stay(item, age)}", listed, detail["error"]]


def other_notes(item: Item, age: str) -> list[str]:
    if item["kind"] == "pod":
        unready = "" if item["closed"] or item["detail"]["ready"] else ", not ready"
        return [f"pod {item['namespace']}/{item['name']}: {stay(item, age)}{unready}"]
    return [f"{item['kind']}: {stay(item, age)}"]


def named_notes(catalog: Catalog, item: Item, age: str) -> list[str]:
    lifecycle, kind = catalog.kinds[item["kind"]]
    names = [item[field] for field in kind.shown_as or kind.called_by or (*lifecycle.names, *kind.fields[:1])]
    said = next(filter(None, kind.errors(item, item["detail"])), "")
    return [f"{'/'.join(str(name) for name in names if name not in (None, ''))}: {stay(item, age)}", said]


def declared_notes(catalog: Catalog, item: Item, age: str) -> list[str]:
    return entity_notes(catalog, item, stay(item, age))
