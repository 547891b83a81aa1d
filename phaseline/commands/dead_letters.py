"""`phaseline dead-letters`."""

import json
import sys
from base64 import b64decode, b64encode
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated, Any

import typer

from phaseline.client import Client, with_client
from phaseline.commands.shared.fetcher import Item
from phaseline.commands.shared.options import IdleDataDir, Json, Url, client_settings
from phaseline.commands.shared.plain_text import printable
from schemas.errors import UserError, WrongCall
from schemas.events import MAX_EVENT_BYTES

_ROUTE = "/private/dead-letters"
_PAGE = 500
_MAX_BODY_BYTES = 8 * MAX_EVENT_BYTES  # room for indentation

Ids = Annotated[list[str] | None, typer.Argument(metavar="[ID]...")]
Every = Annotated[bool, typer.Option("--all", help="Every letter.")]
Cause = Annotated[list[str] | None, typer.Option(metavar="TEXT", help="The letters whose cause holds any such text.")]

dead_letters = typer.Typer(no_args_is_help=True, help="Records that were acknowledged and could not be folded.")


def _print_plain(line: str) -> None:
    print(printable(line))


async def _pages(client: Client, cause: list[str] | None, size: int) -> AsyncIterator[list[Item]]:
    request: Item = {"cause": cause or [""], "limit": size}
    while True:
        page = (await client.call(f"{_ROUTE}/list", json=request)).json()
        if page["items"]:
            yield page["items"]
        if not page["next"]:
            return
        request["before"] = page["next"]


@dead_letters.command("list")
def list_(
    cause: Cause = None,
    limit: Annotated[int, typer.Option(min=1, help="The most to show.")] = 1000,
    url: Url = None,
    data_dir: IdleDataDir = None,
    as_json: Json = False,
) -> None:
    """List them, newest first and without raw bytes."""

    async def newest(client: Client) -> list[Item]:
        found: list[Item] = []
        async for page in _pages(client, cause, min(limit + 1, _PAGE)):
            found += page
            if len(found) > limit:
                break
        return found

    found = with_client(client_settings(url, data_dir), newest)
    if as_json:
        print(json.dumps({"items": found[:limit], "more": len(found) > limit}))
        return
    for letter in found[:limit]:
        _print_plain("{id}  {time}  {origin}: {cause}".format(**letter))
    print(f"the newest {limit}; --limit shows more" if len(found) > limit else f"{len(found)} dead letters")


@dead_letters.command()
def show(
    letter_id: Annotated[str, typer.Argument(metavar="ID")],
    raw: Annotated[bool, typer.Option("--raw", help="Give the bytes that could not be decoded.")] = False,
    url: Url = None,
    data_dir: IdleDataDir = None,
    as_json: Json = False,
) -> None:
    """Show one, with its masked content."""
    request = {"id": letter_id, "raw": raw}
    letter = with_client(client_settings(url, data_dir), lambda to: to.call(f"{_ROUTE}/show", json=request)).json()
    if as_json:
        print(json.dumps(letter))
    elif raw and not letter["raw_bytes"]:
        raise UserError(f"the dead letter {letter_id} has no raw bytes; without --raw, this shows what it has")
    elif raw:
        sys.stdout.buffer.write(b64decode(letter["raw"]))
    else:
        for name in ("id", "time", "topic", "origin", "cause"):
            _print_plain(f"{name:8} {letter[name]}")
        if letter["content"] is not None:
            print(f"{'content':8} {json.dumps(letter['content'])}")
        if letter["raw_bytes"]:
            print(f"{'raw':8} {letter['raw_bytes']} bytes, which may hold secrets; --raw writes them")


async def _settle(
    client: Client, action: str, ids: list[str] | None, cause: list[str] | None, body: str | None = None
) -> tuple[int, dict[str, str]]:
    """How many went, and why the others stay."""

    async def chosen() -> AsyncIterator[list[str]]:
        if ids:
            yield list(dict.fromkeys(ids))
        else:
            async for page in _pages(client, cause, _PAGE):
                yield [letter["id"] for letter in page]

    tried, failed = 0, dict[str, str]()
    async for batch in chosen():
        tried += len(batch)
        failed |= (await client.call(f"{_ROUTE}/{action}", json={"ids": batch, "body": body})).json()
    return tried - len(failed), failed


def _set(holder: Any, field: str, value: Any) -> None:
    """Dots part the steps to a field, unless a key has them. Raises LookupError, TypeError or ValueError."""
    step, _, rest = (field, "", "") if field in holder else field.partition(".")
    key = int(step) if isinstance(holder, list) else step
    if rest:
        _set(holder.setdefault(key, {}) if isinstance(holder, dict) else holder[key], rest, value)
    else:
        holder[key] = value


async def _corrected(client: Client, letter_id: str, changes: list[str]) -> bytes:
    content = (await client.call(f"{_ROUTE}/show", json={"id": letter_id})).json()["content"]
    if not isinstance(content, dict):
        raise UserError(f"the dead letter {letter_id} has no fields to set; give a whole event with --body")
    for change in changes:
        field, equals, value = change.partition("=")
        if not (field and equals):
            raise WrongCall(f"--set takes FIELD=VALUE, and not {change[:40]!r}")
        with suppress(ValueError):
            value = json.loads(value)
        try:
            _set(content, field, value)
        except (LookupError, TypeError, ValueError):
            raise UserError(f"--set: the record has no place for {field[:100]!r}") from None
    return json.dumps(content).encode()


def _require_one_choice(ids: list[str] | None, every: bool, cause: list[str] | None) -> None:
    if sum(map(bool, (ids, every, cause))) != 1 or not all(cause or ()):
        raise WrongCall("give IDs, or --cause TEXT, or --all")


@dead_letters.command()
def redrive(
    ids: Ids = None,
    every: Every = False,
    cause: Cause = None,
    body: Annotated[
        typer.FileBinaryRead | None, typer.Option(metavar="FILE", help="A corrected event for one ID, as JSON or Avro.")
    ] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="FIELD=VALUE", help="Correct a field of one ID. VALUE is JSON or text."),
    ] = None,
    url: Url = None,
    data_dir: IdleDataDir = None,
    as_json: Json = False,
) -> None:
    """Fold them again, each at its own time. One that still fails stays."""
    _require_one_choice(ids, every, cause)
    if body and len(ids or ()) != 1:
        raise WrongCall("--body corrects one letter; give exactly one ID")
    if changes and (body or len(ids or ()) != 1):
        raise WrongCall("--set corrects one letter; give exactly one ID, and no --body")
    content = body.read(_MAX_BODY_BYTES + 1) if body else None
    if content and len(content) > _MAX_BODY_BYTES:
        raise UserError("--body is over the limit of 1 MiB for an event")

    async def send(client: Client) -> tuple[int, dict[str, str]]:
        event = await _corrected(client, ids[0], changes) if ids and changes else content
        return await _settle(client, "redrive", ids, cause, None if event is None else b64encode(event).decode())

    count, failed = with_client(client_settings(url, data_dir), send)
    if as_json:
        print(json.dumps({"redriven": count, "failed": [{"id": id_, "cause": why} for id_, why in failed.items()]}))
    else:
        for letter, why in failed.items():
            _print_plain(f"{letter} stays: {why}")
        print(f"{count} redriven, {len(failed)} still fail")
    raise typer.Exit(1 if failed else 0)


@dead_letters.command()
def drop(
    ids: Ids = None,
    every: Every = False,
    cause: Cause = None,
    url: Url = None,
    data_dir: IdleDataDir = None,
    as_json: Json = False,
) -> None:
    """Discard them for good."""
    _require_one_choice(ids, every, cause)
    count, _ = with_client(client_settings(url, data_dir), lambda client: _settle(client, "drop", ids, cause))
    print(json.dumps({"dropped": count}) if as_json else f"{count} dropped")
