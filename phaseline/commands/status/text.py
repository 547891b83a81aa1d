"""Put a status into plain lines."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from lifecycles.catalog import Catalog
from phaseline.commands.shared.fetcher import Item
from phaseline.commands.shared.plain_text import span, tally, wrapped
from phaseline.commands.status.availability import availability_note
from phaseline.commands.status.cluster import node_notes, workload_notes
from phaseline.commands.status.declared import is_declared
from phaseline.commands.status.declared_text import entity_notes, state_table
from schemas.times import SECOND, parse_time

Sections = dict[str, list[Item]]

SECTION_OF = {  # by kind
    **{"pipeline": "pipelines", "pool": "pools", "lease": "leases", "emulator_run": "runs"},
    **{"emulator": "emulators", "recording": "recordings", "cleanup": "cleanups", "host": "hosts"},
    **{"workload": "workloads", "node": "nodes"},
}
_MAX_SHOWN = 20


def _workflow(item: Item) -> str:
    return f"{item['namespace']}/{item['workflow_id']}"


def _stay(item: Item, age: str) -> str:
    reason = f" ({item['reason']})" if item["reason"] else ""
    return f"{item['state']}{reason} {age} ago" if item["closed"] else f"{item['state']}{reason} for {age}"


# Each gives a headline, and then notes, of which the empty ones are left out.
def _finding(item: Item, age: str) -> list[str]:
    silence = item["silenced"] and f"silenced until {item['silenced']['end'][:19]}Z: {item['silenced']['reason']}"
    explains = item["explains"] and f"it explains the trouble of {tally(item['explains'])}"
    cause = item["caused_by"] and f"caused by: {item['caused_by']['message']}"
    return [f"{item['rule']}, for {age}", item["message"], explains, cause, silence]


def _pipeline(item: Item, age: str) -> list[str]:
    verdict = "ready" if item["ready"] else "not ready"
    headline = f"{item['engine']}/{item['group']}/{item['pipeline']}: {_stay(item, age)}, {verdict}"
    failing = item.get("failing", [])
    cores = [_core(core) for core in failing[:_MAX_SHOWN]]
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


def _pool(item: Item, _: str) -> list[str]:
    detail = item["detail"]
    capacity = "?" if detail["capacity"] is None else detail["capacity"]
    counts = f"{detail['active']} of {capacity} slots in use, {detail['queued']} queued, {detail['expired']} expired"
    return [f"{_workflow(item)}: {item['state']}, {counts}"]


def _lease(item: Item, age: str) -> list[str]:
    holder = item["holder_workflow_id"] or item["holder_run_id"] or item["lease"]
    overdue, wait_ms = item["detail"]["overdue"], item["detail"]["wait_ms"]
    waited = "" if wait_ms is None else f", waited {span(wait_ms / 1000)}"
    return [f"{holder}: {_stay(item, age)}{', overdue' if overdue else ''}{waited}, in {_workflow(item)}"]


def _run(item: Item, age: str) -> list[str]:
    detail = item["detail"]
    facts = [
        detail["serials"] and f"on {', '.join(detail['serials'])}",
        detail["queue_wait_ms"] is not None and f"waited {span(detail['queue_wait_ms'] / 1000)}",
        detail["boot_ms"] is not None and f"booted in {span(detail['boot_ms'] / 1000)}",
        detail["cleanup"] and f"cleanup {detail['cleanup']}",
    ]
    failure = detail["first_failed_step"] and f"first failed step: {detail['first_failed_step']}"
    where = _stay({**item, "state": item["outcome"] or item["state"]}, age)
    return [f"{_workflow(item)}: {where}", ", ".join(fact for fact in facts if fact), failure, detail["error"]]


def _emulator(item: Item, age: str) -> list[str]:
    name = " ".join(filter(None, [item["serial"], item["name"]])) or "not yet named"
    return [f"{name}: {_stay(item, age)}", f"started by {_workflow(item)} on host {item['host'] or 'default'}"]


def _recording(item: Item, age: str) -> list[str]:
    return [f"{item['serial'] or item['avd']} of {_workflow(item)}: {_stay(item, age)}", *item["detail"]["urls"]]


def _cleanup(item: Item, age: str) -> list[str]:
    count = item["detail"].get("retry_count") or item["detail"].get("tries")
    tries = f", {count} tries" if count and count > 1 else ""
    return [f"{item['step']} of {_workflow(item)}: {_stay(item, age)}{tries}", item["detail"]["error"]]


def _host(item: Item, age: str) -> list[str]:
    detail = item["detail"]
    devices = ", ".join(" ".join(filter(None, [each["serial"], each["name"]])) for each in detail["devices"])
    listed = detail["last_good"] and f"at {detail['last_good'][:19]}Z it ran {devices or 'nothing'}"
    return [f"{item['host']}: {_stay(item, age)}", listed, detail["error"]]


def _other(item: Item, age: str) -> list[str]:
    if item["kind"] == "pod":
        unready = "" if item["closed"] or item["detail"]["ready"] else ", not ready"
        return [f"pod {item['namespace']}/{item['name']}: {_stay(item, age)}{unready}"]
    return [f"{item['kind']}: {_stay(item, age)}"]


def _by_name(catalog: Catalog, item: Item, age: str) -> list[str]:
    lifecycle, kind = catalog.kinds[item["kind"]]
    names = [item[field] for field in kind.shown_as or kind.called_by or (*lifecycle.names, *kind.fields[:1])]
    said = next(filter(None, kind.errors(item, item["detail"])), "")
    return [f"{'/'.join(str(name) for name in names if name not in (None, ''))}: {_stay(item, age)}", said]


def _declared(catalog: Catalog, item: Item, age: str) -> list[str]:
    return entity_notes(catalog, item, _stay(item, age))


# A title for the overview, one for the answer about a name, and how an item is told.
_SECTIONS: dict[str, tuple[str, str, Callable[[Item, str], list[str]]]] = {
    "findings": ("Findings", "Findings", _finding),
    "pipelines": ("Pipelines that are not ready", "Pipelines", _pipeline),
    "workloads": ("Workloads", "Workloads", lambda item, age: workload_notes(item, _stay(item, age))),
    "nodes": ("Nodes", "Nodes", lambda item, age: node_notes(item, _stay(item, age))),
    "pools": ("Pools", "Pools", _pool),
    "leases": ("Slots held and waited for", "Leases", _lease),
    "runs": ("Runs under way", "Runs", _run),
    "emulators": ("Live emulators", "Emulators", _emulator),
    "recordings": ("Recordings", "Recordings", _recording),
    "cleanups": ("Failed cleanups", "Cleanups", _cleanup),
    "hosts": ("Hosts", "Hosts", _host),
    "others": ("Entities", "Entities", _other),
}


def _warning(freshness: Item, width: int) -> list[str]:
    return [*wrapped(f"Stale: {freshness['reason']}", width, 0), ""] if freshness["stale"] else []


def _item_lines(item: Item, tell: Callable[[Item, str], list[str]], now: int, width: int) -> Iterator[str]:
    headline, *notes = tell(item, span((now - parse_time(item["since"])) / SECOND))
    retired = item.get("retired") and f"retired: {item['retired']['reason']}"
    yield from wrapped(headline, width, 2)
    for note in filter(None, [*notes, availability_note(item), retired]):
        yield from wrapped(note, width, 4)


def _times_lines(page: Item, width: int) -> Iterator[str]:
    if "states" in page:
        yield from ("", "Time in each state, of the stays that have ended", *state_table(page["states"], width))
    elif "times_error" in page:
        yield from ("", *wrapped(f"No times in each state: {page['times_error']}", width, 0))


def selected_lines(catalog: Catalog, pages: dict[str, Item], freshness: Item, width: int) -> Iterator[str]:
    """It takes a page of a list for each kind."""
    yield from _warning(freshness, width)
    if not pages:
        yield "Nothing fits these filters."
    for number, (kind, page) in enumerate(pages.items()):
        if number:
            yield ""
        title = catalog.kinds[kind][1].route.replace("-", " ").capitalize() or kind
        counts = ", ".join(f"{count} {state}" for state, count in page["totals"].items())
        yield from wrapped(f"{title} ({counts})", width, 0)
        other = partial(_declared if catalog.kinds[kind][0].name in catalog.declarations else _by_name, catalog)
        tell = _SECTIONS[SECTION_OF[kind]][2] if kind in SECTION_OF else other
        for item in page["items"]:
            yield from _item_lines(item, tell, parse_time(freshness["as_of"]), width)
            yield f"    {item['id']}"
        if (more := page["total"] - len(page["items"])) > 0:
            yield f"  and {more} more; --limit shows them"
        yield from _times_lines(page, width)


def _findings_shown(catalog: Catalog, findings: list[Item]) -> list[Item]:
    """An imported log or a cluster may have thousands, so their kinds show the oldest of each rule."""

    def may_be_many(finding: Item) -> bool:
        return is_declared(catalog, finding) or "cluster" in finding

    shown, counts = [each for each in findings if not may_be_many(each)], Counter[tuple[str, str]]()
    for finding in sorted(findings, key=lambda each: (each["kind"], each["rule"], each["since"])):
        counts[group := (finding["kind"], finding["rule"])] += 1
        if may_be_many(finding) and counts[group] <= _MAX_SHOWN:
            shown.append(finding)
    return shown


def _folded(findings: list[Item]) -> list[Item]:
    """Less those whose cause is among them."""
    keys = {each["key"] for each in findings}
    return [each for each in findings if not (each["caused_by"] and each["caused_by"]["key"] in keys)]


def _by_state(totals: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {state}" for state, count in totals.items())


def _open_lines(table: Item, width: int) -> Iterator[str]:
    kind, rows = table["kind"], table["states"]
    yield from ("", f"{kind} ({sum(row['now'] or 0 for row in rows):,} open; --kind {kind} shows times)")
    yield from state_table(rows, width) if rows else ()


def status_lines(catalog: Catalog, sections: Sections, freshness: Item, width: int, in_full: bool) -> Iterator[str]:
    now = parse_time(freshness["as_of"])
    yield from _warning(freshness, width)
    if not sections["findings"]:
        yield "No findings."
    every = dict(_SECTIONS)
    every["declared"] = ("Not ready", "Entities", partial(_declared, catalog))
    totals = {each["section"]: _by_state(each["totals"]) for each in sections.get("totals", ())}
    for name, (*titles, tell) in every.items():
        items = _folded(sections[name]) if name == "findings" else sections.get(name, [])
        if not items and name not in totals:
            continue
        if name != "findings":
            yield ""
        yield from wrapped(f"{titles[in_full]} ({totals.get(name) or len(items)})", width, 0)
        if name == "leases":  # Holders, and then the queue in its order.
            items = sorted(items, key=lambda each: (_workflow(each), each["state"], each["since"]))
        elif name == "cleanups":
            items = sorted(items, key=lambda each: each["since"], reverse=True)
        shown = _findings_shown(catalog, items) if name == "findings" else items[:_MAX_SHOWN]
        for item in shown:
            yield from _item_lines(item, tell, now, width)
            if in_full:
                yield f"    {item['id']}"  # never broken, so that it can be copied
        if len(items) > len(shown):
            yield f"  and {len(items) - len(shown)} more; --json lists all"
    for table in sections.get("kinds", ()):
        yield from _open_lines(table, width)
