"""Ask the public API all that one look needs."""

import asyncio
import time
from collections.abc import Awaitable
from typing import Any, TypeVar

from phaseline.client import Client, NotFound
from phaseline.notify.answers import Answers
from phaseline.notify.sight import Item
from phaseline.notify.troubles import PROBES, Look, blind_look
from phaseline.served_catalog import served_catalog
from schemas.errors import Unavailable, UserError
from schemas.times import format_time, parse_time

_Answer = TypeVar("_Answer")
_PAGE = 10_000
_ANSWER_SECONDS = 60
_HISTORY_IS_DOWN = "history is not answering"
_NEW_RULES = "rules have changed"


async def _in_time(client: Client, answer: Awaitable[_Answer]) -> _Answer:
    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            return await answer
    except TimeoutError:
        raise Unavailable(f"{client.place} gave no answer in {_ANSWER_SECONDS} s") from None


async def _page(client: Client, route: str, parameters: dict[str, Any]) -> Item:
    return await _in_time(client, client.page(route, parameters))


async def _items(client: Client, route: str, **parameters: Any) -> list[Item]:
    items: list[Item] = []
    while True:
        page = await _page(client, route, {"limit": _PAGE, **parameters})
        # Any other staleness is that of some sources or streams, and must not hide the rest.
        if (page["freshness"]["reason"] or "").startswith(_HISTORY_IS_DOWN):
            raise Unavailable(_HISTORY_IS_DOWN)
        items += page["items"]
        if not page["next"]:
            return items
        parameters["cursor"] = page["next"]


async def _failing(client: Client, kind: str, probe: str) -> list[Item]:
    try:
        return list((await _page(client, probe, {"kind": kind}))["failing"])
    except NotFound:  # None of this kind has been seen.
        return []


async def _failed_since(client: Client, start: int) -> list[Item]:
    return await _items(client, "verdicts", passed=False, **{"from": format_time(start)})


async def _refolds(client: Client) -> list[Item]:
    """Those that make the present stale. New policies outdate only the history of verdicts."""
    page = await _page(client, "refolds", {})
    is_of_rules = _NEW_RULES in (page["freshness"]["reason"] or "")
    return [each for each in page["items"] if is_of_rules or not each["outdated"]]


async def _answers(client: Client, missed_from: int | None) -> Answers:
    # No source speaks for a silence, so this answer is stale only if Phaseline itself is behind.
    freshness = (await _page(client, "silences", {"limit": 1}))["freshness"]
    if freshness["stale"]:
        raise Unavailable(freshness["reason"])
    catalog = await _in_time(client, served_catalog(client))
    verdicts = [each for kind in catalog.judges for probe in PROBES for each in await _failing(client, kind, probe)]
    failing_kinds = sorted({each["kind"] for each in verdicts})
    return Answers(
        catalog,
        parse_time(freshness["as_of"]),
        findings=await _items(client, "findings"),
        verdicts=verdicts,
        causes=await _items(client, "causes", kind=failing_kinds) if verdicts else [],
        intervals=await _failed_since(client, missed_from) if missed_from else [],
        sources=await _items(client, "sources"),
        silences=await _items(client, "silences"),
        retirements=await _items(client, "retirements", state="retired"),
        refolds=await _refolds(client),
    )


async def take_look(client: Client, missed_from: int | None) -> Look:
    """With `missed_from`, it also has the verdicts that have failed and recovered since then."""
    try:
        return (await _answers(client, missed_from)).look()
    except UserError as error:
        return blind_look(time.time_ns(), str(error).removesuffix(", or give --data-dir"))
