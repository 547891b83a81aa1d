"""`phaseline timeline`: how something got to its state."""

import json
from collections.abc import Iterator
from typing import Annotated

import typer

from lifecycles.catalog import Catalog
from phaseline.client import Client, with_client
from phaseline.commands.shared.fetcher import Fetcher, Item
from phaseline.commands.shared.names import NAME_HELP, named, no_such_name
from phaseline.commands.shared.options import IdleDataDir, Json, Url, client_settings
from phaseline.commands.shared.plain_text import terminal_width, wrapped
from phaseline.commands.shared.times import checked_time
from phaseline.commands.status.rollouts import error_of
from schemas.errors import UserError
from schemas.keys import stream_names

_INDENT = 14
_MAX_CHOICES = 10


async def _one(fetcher: Fetcher, name: str) -> str:
    """Of runs that share a name, the newest. Things that last, such as pipelines, must be told apart."""
    matches = list({each["id"]: each for each in await named(fetcher, name)}.values())
    if not matches:
        raise no_such_name(name)
    matches = [each for each in matches if each["kind"] == matches[0]["kind"]]
    open_ones = [each["id"] for each in matches if not each["closed"]]
    if len(open_ones) > 1:
        raise UserError(f"{len(open_ones)} have the name {name!r}; give an id: {', '.join(open_ones[:_MAX_CHOICES])}")
    return str(open_ones[0] if open_ones else max(matches, key=lambda each: each["opened"])["id"])


def _move(move: Item, event: Item) -> str:
    names = stream_names(move["id"])
    subject = " ".join(names[len(stream_names(event["stream"])) :][-2:]) or move["id"].partition(".")[0]
    reason = f" ({move['reason']})" if move["reason"] else ""
    when = "" if move["time"] == event["time"] else f" at {move['time'][11:19]}"
    change = f"{move['previous']} -> {move['state']}" if move["previous"] else move["state"]
    return f"{subject}: {change}{reason}{when}{', estimated' if move['estimated'] else ''}"


def _part(catalog: Catalog, event: Item, kinds: set[str]) -> str:
    """The core, the member or the workload's pod that it is about, if any."""
    if event["stream"].startswith("pod.") and "pod" not in kinds:
        return f"pod {event.get('name') or event['uid']}"
    declaration = catalog.declarations.get(event.get("lifecycle", ""))
    if declaration and declaration.member in event.get("names", ()):
        return f"{declaration.member} {event['names'][declaration.member]}"
    return "" if event.get("core") is None else f"core {event['core']}"


def _lines(catalog: Catalog, page: Item, width: int) -> Iterator[str]:
    if page["freshness"]["stale"]:
        yield from wrapped(f"Stale: {page['freshness']['reason']}", width, 0)
    for entity in page["entities"]:
        reason = f" ({entity['reason']})" if entity["reason"] else ""
        yield from wrapped(f"{entity['kind']}: {entity['state']}{reason} since {entity['since'][:19]}Z", width, 0)
        yield f"  {entity['id']}"
    if page["next"]:
        yield f"The last {len(page['items'])} events; --limit or --to shows earlier ones."
    day, kinds = None, {entity["kind"] for entity in page["entities"]}
    for event in page["items"]:
        if day != event["time"][:10]:
            day = event["time"][:10]
            yield from ("", f"{day}, UTC")
        headline = ", ".join(
            filter(None, [event["type"], _part(catalog, event, kinds), event.get("step"), event.get("reason")])
        )
        yield from wrapped(headline, width, _INDENT, lead=event["time"][11:23])
        facts = ", ".join(f"{name}={value}" for name, value in event.get("fields", {}).items())
        notes = [*(_move(move, event) for move in event["transitions"]), facts, error_of(event), event.get("error_log")]
        for note in filter(
            None, [*event.get("changes", ()), *notes, *(f"flagged: {anomaly}" for anomaly in event["anomalies"])]
        ):
            yield from wrapped(note, width, _INDENT + 2)
    if not page["items"]:
        yield "No events in that time."


def timeline(
    name: Annotated[str, typer.Argument(help=NAME_HELP)],
    start: Annotated[str | None, typer.Option("--from", callback=checked_time, help="A time, or an age: -15m.")] = None,
    end: Annotated[str | None, typer.Option("--to", callback=checked_time, help="A time, or an age.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10_000, help="Show the last so many events.")] = 200,
    url: Url = None,
    data_dir: IdleDataDir = None,
    as_json: Json = False,
) -> None:
    """Show the events about one thing, and what each did."""

    async def read(client: Client) -> tuple[Catalog, Item]:
        fetcher = Fetcher(client)
        bounds = {parameter: time for parameter, time in (("from", start), ("to", end)) if time}
        return await fetcher.catalog(), await fetcher.last_events(await _one(fetcher, name), limit, **bounds)

    catalog, page = with_client(client_settings(url, data_dir), read)
    page["items"].reverse()
    if as_json:
        print(json.dumps({**page, "next": None, "truncated": bool(page["next"])}))
    else:
        print("\n".join(_lines(catalog, page, terminal_width())))
