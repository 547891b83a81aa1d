"""The change feed: a snapshot, then updates."""

import asyncio
import time
from collections.abc import AsyncGenerator, Iterator, Sequence
from typing import TypedDict

import msgspec
from fastapi import APIRouter, Request, Response

from lifecycles.engine.selection import Selection
from query_api.change_feed.event_stream import EventStream
from query_api.change_feed.feeds import Difference, Feed, Feeds
from query_api.change_feed.findings import FINDING, FindingFeed, Rounds
from query_api.event_loop import without_blocking
from query_api.http.entity_filters import FleetFilters
from query_api.http.parameters import NAMING_FIELD, Several, check_parameters, choose, described, given
from query_api.state.freshness import FreshnessBody
from schemas.bodies import Id

_PAUSE_SECONDS = 0.1
_QUIET_SECONDS = 1.0
_ITEMS_PER_CHUNK = 100
# JSON and SSE allow these inside a line, but many clients split lines at them.
_LINE_BREAKS = {char.encode(): rb"\u%04x" % ord(char) for char in "\x85\u2028\u2029"}


class FreshnessEvent(TypedDict):
    freshness: FreshnessBody


class Removals(FreshnessEvent):
    removed: list[Id]


# The data of each event, less the `items` that go before it in all but `freshness`.
EVENT_ENDINGS = {"snapshot": FreshnessEvent, "update": Removals, "freshness": FreshnessEvent}


def _one_line(json: bytes) -> bytes:
    for char, escaped in () if json.isascii() else _LINE_BREAKS.items():
        json = json.replace(char, escaped)
    return json


def _event(name: str, difference: Difference) -> Iterator[bytes]:
    """In chunks, since a snapshot can have many megabytes."""
    freshness = difference.freshness.show()
    rest = (
        Removals(removed=difference.removed, freshness=freshness)
        if name == "update"
        else FreshnessEvent(freshness=freshness)
    )
    ending = _one_line(msgspec.json.encode(rest))
    if name == "freshness":
        yield b"event: freshness\ndata: %b\n\n" % ending
        return
    yield b'event: %b\ndata: {"items":[' % name.encode()
    for start in range(0, len(difference.items), _ITEMS_PER_CHUNK):
        yield (b"," if start else b"") + _one_line(b",".join(difference.items[start : start + _ITEMS_PER_CHUNK]))
    yield b"],%b\n\n" % ending.removeprefix(b"{")


async def _difference(feed: Feed, findings: FindingFeed | None) -> Difference:
    difference = await feed.difference()
    if findings:
        await findings.add_to(difference)
    return difference


async def _events(
    feeds: Feeds, selections: Sequence[Selection], findings: FindingFeed | None
) -> AsyncGenerator[bytes, None]:
    with feeds.open(selections) as feed:
        async for chunk in without_blocking(_event("snapshot", await _difference(feed, findings))):
            yield chunk
        spoke_at, busy = time.monotonic(), 0.0
        while True:
            # Under load it rests for longer than it works, and so sends fewer and larger updates.
            await asyncio.sleep(min(_QUIET_SECONDS, max(_PAUSE_SECONDS, 3 * busy)))
            started = time.monotonic()
            is_due = started - spoke_at >= _QUIET_SECONDS
            if is_due or feed.outdated:
                difference = await _difference(feed, findings)
                if (has_news := difference.items or difference.removed) or is_due:
                    async for chunk in without_blocking(_event("update" if has_news else "freshness", difference)):
                        yield chunk
                    spoke_at = started
            busy = time.monotonic() - started


def change_routes(feeds: Feeds, rounds: Rounds, stopping: asyncio.Event) -> APIRouter:
    router, catalog = APIRouter(prefix="/api/v1", tags=["changes"]), rounds.catalog
    filters, of_findings = FleetFilters(catalog), {*catalog.naming.every_name, "id"}
    documented = described(dict.fromkeys(sorted(of_findings), NAMING_FIELD) | filters.described)

    @router.get("/changes", response_class=EventStream, openapi_extra=documented)
    async def follow_changes(request: Request, kind: Several = None, rule: Several = None) -> Response:
        """Server-Sent Events: a `snapshot` of the entities in memory, then each `update`, or else `freshness`.

        Findings come only with `kind=finding`, and `rule` narrows them.
        """
        kinds = choose("kind", kind or [], [*catalog.kinds, FINDING])
        has_findings, has_entities = FINDING in kinds, kinds != [FINDING]
        known = [*(filters.described if has_entities else ()), *((*of_findings, "rule") if has_findings else ())]
        check_parameters(request, {*known, "kind"})
        findings = None
        if has_findings:
            kinds.remove(FINDING)
            rules = {"rule": choose("rule", rule, catalog.rules)} if rule else {}
            findings = FindingFeed(rounds, given(request, of_findings) | rules)
        selections = filters.selections(request, kinds) if has_entities else []
        return EventStream(_events(feeds, selections, findings), stopping)

    return router
