"""`phaseline status`: gather what an operator asks first."""

import asyncio
import json
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Annotated

import typer

from lifecycles.engine.order import OrderName
from lifecycles.pipeline.state import NAMES as PIPELINE_NAMES
from phaseline.client import Client, with_client
from phaseline.commands.shared.fetcher import Fetcher, Item
from phaseline.commands.shared.names import NAME_HELP, named, no_such_name
from phaseline.commands.shared.options import IdleDataDir, Json, Url, client_settings
from phaseline.commands.shared.plain_text import terminal_width
from phaseline.commands.shared.times import checked_time, resolved
from phaseline.commands.status.availability import add_availability
from phaseline.commands.status.cluster import causes_of, notable, open_totals, pods_of
from phaseline.commands.status.declared import (
    MAX_EXPLAINED,
    is_declared,
    members_of,
    not_ready,
    open_by_state,
    with_verdicts,
)
from phaseline.commands.status.rollouts import last_rollout
from phaseline.commands.status.selected import read_filters, selected
from phaseline.commands.status.text import SECTION_OF, Sections, selected_lines, status_lines
from schemas.errors import Unavailable, WrongCall

_RUN_NAMES = ("namespace", "workflow_id", "run_id")
_WATCH_SECONDS = 2
_CLEAR_SCREEN = "\x1b[H\x1b[2J"
_MAX_RUNS = 5  # a serial or a pipeline has thousands

_filter = partial(typer.Option, rich_help_panel="Filters")
Names = Annotated[list[str] | None, _filter(metavar="NAME", help="Only what has this name.")]


async def _overview(fetcher: Fetcher) -> Sections:
    sections = {
        "pipelines": await fetcher.items("pipelines", ready="false", closed="false"),
        "pools": await fetcher.items("pools", state="open,paused"),
        "leases": await fetcher.items("leases", closed="false"),
        "runs": await fetcher.items("emulator-runs", closed="false"),
        "emulators": await fetcher.items("emulators", closed="false"),
        "cleanups": await fetcher.items("cleanups", state="retrying,failed,pending,abandoned"),
        "hosts": await fetcher.items("hosts"),
        "declared": await not_ready(fetcher),
    }
    return {name: [each for each in items if not each["retired"]] for name, items in sections.items()}


async def _explained(fetcher: Fetcher, pipeline: Item) -> Item:
    names = {name: pipeline[name] for name in PIPELINE_NAMES}
    failing = (await fetcher.verdict("readyz", **names))["failing"]
    return {**pipeline, "failing": failing, "last_rollout": await last_rollout(fetcher, pipeline)}


def _run_of(entity: Item) -> tuple[str, ...] | None:
    names = [entity.get(f"holder_{name}" if entity["kind"] == "lease" else name) for name in _RUN_NAMES]
    return tuple(map(str, names)) if all(names) else None


async def _about(fetcher: Fetcher, matches: list[Item]) -> Sections:
    """What has the name, with the whole of the runs that it is part of: open ones first, and then the newest."""
    matches = sorted(matches, key=lambda each: (not each["closed"], each["opened"]), reverse=True)
    runs = list(dict.fromkeys(filter(None, map(_run_of, matches))))[:_MAX_RUNS]
    found = [each for each in matches if _run_of(each) in (None, *runs)]
    for run in runs:
        names = dict(zip(_RUN_NAMES, run, strict=True))
        for route in ("emulator-runs", "emulators", "recordings", "cleanups"):
            found += await fetcher.items(route, **names)
        found += await fetcher.items("leases", holder_run_id=names["run_id"], holder_namespace=names["namespace"])
    for pool in [each for each in matches if each["kind"] == "pool"]:
        names = {"namespace": pool["namespace"], "workflow_id": pool["workflow_id"]}
        found += await fetcher.items("leases", closed="false", **names)
    if len(matches) == 1:
        found += await members_of(fetcher, matches[0]) + await pods_of(fetcher, matches[0])
    catalog = await fetcher.catalog()
    sections: Sections = {name: [] for name in (*SECTION_OF.values(), "declared", "others")}
    for entity in {each["id"]: each for each in found}.values():
        sections["declared" if is_declared(catalog, entity) else SECTION_OF.get(entity["kind"], "others")].append(
            entity
        )
    sections["declared"] = await with_verdicts(fetcher, sections["declared"])
    if len(sections["pipelines"]) <= MAX_EXPLAINED:
        sections["pipelines"] = [await _explained(fetcher, each) for each in sections["pipelines"]]
    return sections


def _concerns(finding: Item, ids: list[str], name: str) -> bool:
    evidence = finding["evidence"]
    device = evidence.get("device", {})  # An emulator that no run claims is no entity.
    return name in (device.get("serial"), device.get("name")) or any(
        f"{cited['id']}.".startswith(f"{each}.") for cited in evidence["entities"] for each in ids
    )


async def _status(fetcher: Fetcher, name: str | None, at: str | None) -> Sections:
    findings = await fetcher.items("findings")
    if not name:
        totals = await open_totals(fetcher)
        cluster = {**await notable(fetcher, [each["section"] for each in totals], findings), "totals": totals}
        kinds = await open_by_state(fetcher, findings)
        return {"findings": findings, **await _overview(fetcher), **cluster, "kinds": kinds}
    sections = await _about(fetcher, await named(fetcher, name))
    ids = [each["id"] for items in sections.values() for each in items]
    own = [each for each in findings if each["id"] == name or _concerns(each, ids, name)]
    # A workload's trouble can have a known cause long before it has a finding that names that.
    shown = {(each["caused_by"] or each)["key"] for each in own}
    further = await causes_of(fetcher, sections["workloads"]) - shown
    findings = own + [each for each in findings if each["key"] in further]
    if not ids and not findings:
        raise no_such_name(name, at)
    return {"findings": findings, **sections}


def status(
    name: Annotated[str | None, typer.Argument(help=NAME_HELP)] = None,
    at: Annotated[str | None, typer.Option(callback=checked_time, help="As it was at a time, or an age: -15m.")] = None,
    watch: Annotated[bool, typer.Option("--watch", help="Show it anew every 2 seconds, until Ctrl-C.")] = False,
    search: Annotated[list[str] | None, _filter("--search", "-q", help="Words in its names, state or error.")] = None,
    kind: Annotated[list[str] | None, _filter(help="Such as core, or one that you have declared.")] = None,
    state: Annotated[list[str] | None, _filter(help="One, or several with commas.")] = None,
    reason: Annotated[list[str] | None, _filter(help="The whole reason for its state.")] = None,
    ids: Annotated[list[str] | None, _filter("--id", help="Only this entity.")] = None,
    closed: Annotated[bool | None, _filter("--closed/--open", help="Whether its life has ended.")] = None,
    interrupted: Annotated[bool | None, _filter("--interrupted/--not-interrupted", help="Cut short, or not.")] = None,
    ready: Annotated[bool | None, _filter("--ready/--not-ready", help="For pods, and kinds with probes.")] = None,
    label: Annotated[list[str] | None, _filter(metavar="KEY=VALUE", help="Only pods with this label.")] = None,
    cluster: Names = None,
    namespace: Names = None,
    engine: Names = None,
    group: Names = None,
    pipeline: Names = None,
    node: Names = None,
    plugin: Names = None,
    host: Names = None,
    match: Annotated[list[str] | None, _filter(metavar="FIELD=VALUE", help="Any other naming field.")] = None,
    start: Annotated[str | None, _filter("--from", callback=checked_time, help="Not closed before this time.")] = None,
    end: Annotated[str | None, _filter("--to", callback=checked_time, help="Opened before this time.")] = None,
    order: Annotated[OrderName | None, _filter(help="By default -since, the latest change first.")] = None,
    limit: Annotated[int | None, _filter(min=1, max=10_000, help="How many of each kind. By default 20.")] = None,
    url: Url = None,
    data_dir: IdleDataDir = None,
    as_json: Json = False,
) -> None:
    """Show findings, pipelines that are not ready, workloads, nodes, pools and runs; or all about one NAME.

    With filters, list the entities that fit them. A declared --kind also gets the time in each state.
    """
    names = {"cluster": cluster, "namespace": namespace, "engine": engine, "group": group, "pipeline": pipeline}
    names |= {"node": node, "plugin": plugin, "host": host, "id": ids}
    facts = {"state": state, "reason": reason, "closed": closed, "interrupted": interrupted, "ready": ready}
    rest = {"q": search, "label": label, "from": start, "to": end, "order": order, "limit": limit}
    filters = read_filters(kind or [], {**names, **facts, **rest}, match or [])
    if filters and name:
        raise WrongCall("give a NAME or filters, not both; --search finds a name among the filtered")

    def titled(lines: Iterable[str], freshness: Item) -> str:
        return "\n".join([*([f"As at {freshness['as_of'][:19]}Z", ""] if at or watch else []), *lines])

    async def text(client: Client) -> str:
        fetcher = Fetcher(client, at and resolved(at))
        catalog = await fetcher.catalog()
        if filters:
            pages = await selected(fetcher, filters)
            freshness = fetcher.freshness
            await add_availability(client, [page["items"] for page in pages.values()], at)
            if not as_json:
                return titled(selected_lines(catalog, pages, freshness, terminal_width()), freshness)
            items = [item for page in pages.values() for item in page["items"]]
            totals = {kind: page["totals"] for kind, page in pages.items()}
            total = sum(page["total"] for page in pages.values())
            kinds = [{"kind": kind, "states": page["states"]} for kind, page in pages.items() if "states" in page]
            return json.dumps(
                {"items": items, "total": total, "totals": totals, "kinds": kinds, "freshness": freshness}
            )
        sections = await _status(fetcher, name, at)
        freshness = fetcher.freshness
        await add_availability(client, sections.values(), at)
        if as_json:
            return json.dumps({**sections, "freshness": freshness})
        return titled(status_lines(catalog, sections, freshness, terminal_width(), in_full=bool(name)), freshness)

    async def keep_showing(client: Client) -> None:
        shown = await text(client)
        while True:
            print(_CLEAR_SCREEN + shown if sys.stdout.isatty() and not as_json else shown, flush=True)
            await asyncio.sleep(_WATCH_SECONDS)
            try:
                shown = await text(client)
            except Unavailable as error:
                shown = json.dumps({"error": str(error)}) if as_json else f"Trying again: {error}"

    if watch:
        with suppress(KeyboardInterrupt):
            with_client(client_settings(url, data_dir), keep_showing)
    else:
        print(with_client(client_settings(url, data_dir), text))
