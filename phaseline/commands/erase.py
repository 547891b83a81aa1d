"""`phaseline erase`."""

import json
import sys
from collections.abc import Iterator
from typing import Annotated

import typer

from phaseline.client import Client, with_client
from phaseline.commands.shared.fetcher import Item
from phaseline.commands.shared.options import IdleDataDir, Json, Url, client_settings
from phaseline.commands.shared.plain_text import printable

_ROUTE = "/private/erase"
_MAX_NAMED = 10
_ALWAYS_OUT_OF_REACH = [
    "Whoever has seen the secret already. Replace the secret.",
    "Kafka's log, if you use Kafka. The events, older states in the changelog and published transitions stay until"
    " Kafka's retention or compaction deletes them. To be quicker, see docs/operators/erasing.md.",
    "Backups from before now. Make a new one, and delete the old ones.",
    "Other streams that hold the same text, such as the pods of a plugin. Search `record` in the view `events`.",
    "Copies elsewhere: imported files, exports, logs, and what readers of the API have stored. Delete those there.",
]


async def _show(client: Client, stream: str) -> Item:
    return {**(await client.call(f"{_ROUTE}/show", json={"id": stream})).json(), "erased": False}


async def _erase(client: Client, stream: str) -> Item:
    begun = (await client.call(f"{_ROUTE}/start", json={"id": stream})).json()
    for each, number in begun["numbers"].items():
        asked = {"id": each, "number": number}
        while not (progress := (await client.call(f"{_ROUTE}/wait", json=asked)).json()).pop("done"):
            print("still erasing; it needs a running worker, whose log says what it waits for", file=sys.stderr)
    return {**begun["contents"], "erased": True, **progress}


def _some(names: list[str]) -> str:
    return ", ".join(names[:_MAX_NAMED]) + (f" and {len(names) - _MAX_NAMED} more" if names[_MAX_NAMED:] else "")


def _out_of_reach(report: Item) -> Iterator[str]:
    yield from _ALWAYS_OUT_OF_REACH
    if report["other_raw_letters"]:
        yield (
            f"Other dead letters whose bytes could not be read ({report['other_raw_letters']}). Look at them with"
            " `phaseline dead-letters show ID --raw`, drop any that hold the secret, and erase again."
        )
    if report["retirements"]:
        yield f"Retirements that name this stream. Erase them by their own ids: {_some(report['retirements'])}"
    if shared := report["shared_annexes"]:
        yield f"Events that give only a name that others have had too. Erase them all by this id: {_some(shared)}"
    if not report.get("files_deleted", True):
        yield "The files that ClickHouse has just replaced. It deletes them itself, by default after about 8 minutes."


def _lines(report: Item) -> Iterator[str]:
    yield f"{'Erased' if report['erased'] else 'This would erase'} {report['stream']}:"
    span, letters = " (from {first} to {last})".format(**report), report["dead_letters"]
    yield f"  events: {report['events']}{span if report['events'] else ''}"
    yield f"  transitions: {report['transitions']}"
    yield f"  entities: {report['entities']}"
    yield f"  dead letters: {len(letters)}" + (f" ({_some(letters)})" if letters else "")
    yield from (f"  the events that give only its name: {each}" for each in report["own_annexes"])
    yield "It cannot reach:"
    yield from (f"  - {each}" for each in report["out_of_reach"])
    if not report["erased"]:
        yield "Nothing has been erased. To erase it for good, add --yes."


def erase(
    stream: Annotated[str, typer.Argument(metavar="ID", help="A stream's id, such as plugin.NODE.GOAL.PLUGIN.")],
    yes: Annotated[bool, typer.Option("--yes", help="Erase it. Without this, only show what would go.")] = False,
    url: Url = None,
    data_dir: IdleDataDir = None,
    as_json: Json = False,
) -> None:
    """Remove all that one stream holds, for good. Once asked for, it finishes even if this command does not."""
    report = with_client(client_settings(url, data_dir), lambda client: (_erase if yes else _show)(client, stream))
    report["out_of_reach"] = list(_out_of_reach(report))
    print(json.dumps(report) if as_json else "\n".join(map(printable, _lines(report))))
