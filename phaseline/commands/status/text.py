"""Lay a status out in sections of plain lines."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from lifecycles.catalog import Catalog
from phaseline.commands.shared.fetcher import Item
from phaseline.commands.shared.plain_text import span, wrapped
from phaseline.commands.status import item_text
from phaseline.commands.status.availability import availability_note
from phaseline.commands.status.cluster import node_notes, workload_notes
from phaseline.commands.status.declared import is_declared
from phaseline.commands.status.declared_text import state_table
from phaseline.commands.status.item_text import MAX_SHOWN
from schemas.times import SECOND, parse_time

Sections = dict[str, list[Item]]

SECTION_OF = {  # by kind
    **{"pipeline": "pipelines", "pool": "pools", "lease": "leases", "emulator_run": "runs"},
    **{"emulator": "emulators", "recording": "recordings", "cleanup": "cleanups", "host": "hosts"},
    **{"workload": "workloads", "node": "nodes"},
}

# A title for the overview, one for the answer about a name, and how an item is told.
_SECTIONS: dict[str, tuple[str, str, Callable[[Item, str], list[str]]]] = {
    "findings": ("Findings", "Findings", item_text.finding_notes),
    "pipelines": ("Pipelines that are not ready", "Pipelines", item_text.pipeline_notes),
    "workloads": ("Workloads", "Workloads", lambda item, age: workload_notes(item, item_text.stay(item, age))),
    "nodes": ("Nodes", "Nodes", lambda item, age: node_notes(item, item_text.stay(item, age))),
    "pools": ("Pools", "Pools", item_text.pool_notes),
    "leases": ("Slots held and waited for", "Leases", item_text.lease_notes),
    "runs": ("Runs under way", "Runs", item_text.run_notes),
    "emulators": ("Live emulators", "Emulators", item_text.emulator_notes),
    "recordings": ("Recordings", "Recordings", item_text.recording_notes),
    "cleanups": ("Failed cleanups", "Cleanups", item_text.cleanup_notes),
    "hosts": ("Hosts", "Hosts", item_text.host_notes),
    "others": ("Entities", "Entities", item_text.other_notes),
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
        is_declared_kind = catalog.kinds[kind][0].name in catalog.declarations
        other = partial(item_text.declared_notes if is_declared_kind else item_text.named_notes, catalog)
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
        if may_be_many(finding) and counts[group] <= MAX_SHOWN:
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
    every["declared"] = ("Not ready", "Entities", partial(item_text.declared_notes, catalog))
    totals = {each["section"]: _by_state(each["totals"]) for each in sections.get("totals", ())}
    for name, (*titles, tell) in every.items():
        items = _folded(sections[name]) if name == "findings" else sections.get(name, [])
        if not items and name not in totals:
            continue
        if name != "findings":
            yield ""
        yield from wrapped(f"{titles[in_full]} ({totals.get(name) or len(items)})", width, 0)
        if name == "leases":  # Holders, and then the queue in its order.
            items = sorted(items, key=lambda each: (item_text.workflow_name(each), each["state"], each["since"]))
        elif name == "cleanups":
            items = sorted(items, key=lambda each: each["since"], reverse=True)
        shown = _findings_shown(catalog, items) if name == "findings" else items[:MAX_SHOWN]
        for item in shown:
            yield from _item_lines(item, tell, now, width)
            if in_full:
                yield f"    {item['id']}"  # never broken, so that it can be copied
        if len(items) > len(shown):
            yield f"  and {len(items) - len(shown)} more; --json lists all"
    for table in sections.get("kinds", ()):
        yield from _open_lines(table, width)
