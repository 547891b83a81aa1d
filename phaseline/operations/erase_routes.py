"""The private routes behind `phaseline erase`."""

import asyncio
import time
from dataclasses import dataclass

from fastapi import APIRouter
from pydantic import BaseModel

from history.database import Database
from history.dead_letters import fates_of
from history.erasure.letters import letters_of
from history.erasure.marks import mark_of
from history.erasure.records import open_requests, request_erasure, stored_erasures
from history.erasure.removal import bounds_of, check_deleting, discard_replaced_parts
from lifecycles.builtin.retirement import RETIREMENT
from lifecycles.catalog import Catalog
from query_api.state.annexes import annexes_of
from query_api.state.live_view import LiveView
from query_api.state.reader import Reader
from schemas.errors import Unavailable, UserError
from schemas.keys import lifecycle_name, stream_key, stream_names
from schemas.times import format_time

_CATCH_UP_SECONDS = 60.0
_PROGRESS_SECONDS = 5.0
_POLL_SECONDS = 0.1


class Naming(BaseModel):
    id: str


class Awaiting(Naming):
    number: int


@dataclass
class Contents:
    """What an erasure removes, and what it leaves that may be related."""

    stream: str
    events: int
    first: str | None
    last: str | None
    transitions: int
    entities: int
    dead_letters: list[str]
    other_raw_letters: int  # which hold bytes that could not be read, and may be anyone's
    retirements: list[str]  # streams of their own, which name this one
    own_annexes: list[str]  # streams whose events give only the name of what is in this one. They are to go with it
    shared_annexes: list[str]  # likewise, but others have had that name too


def _stream(catalog: Catalog, name: str) -> str:
    lifecycle = (catalog.lifecycles | catalog.removed).get(lifecycle_name(name))
    if not lifecycle or len(stream_names(stream := lifecycle.stream_of(name))) < len(lifecycle.names):
        raise UserError(f"{name!r} is not a stream's id, such as plugin.NODE.GOAL.PLUGIN; `phaseline status` finds ids")
    if stream != name:
        raise UserError(f"{name!r} is only a part of a stream, which is erased whole; for that, give {stream!r}")
    return stream


def _contents(database: Database, stream: str, retirements: list[str]) -> Contents:
    def ask(columns: str, view: str) -> list[int]:
        return [*database.rows(f"SELECT {columns} FROM phaseline.{view} WHERE stream = %(it)s", {"it": stream})[0]]

    events, first, last = ask("count(), toUnixTimestamp64Nano(min(time)), toUnixTimestamp64Nano(max(time))", "events")
    [transitions], [entities] = ask("count()", "transitions"), ask("count()", "entities")
    has_raw = {letter.id: bool(letter.raw) for letter in letters_of(database, stream)}
    if not (events or has_raw or bounds_of(database, stream).version or mark_of(stream) in stored_erasures(database)):
        raise UserError(f"history has no stream {stream!r}; `phaseline status NAME` finds ids")
    waiting = sorted(letter for letter, fate in fates_of(database, has_raw).items() if not fate) if has_raw else []
    [(raw,)] = database.rows("SELECT count() FROM phaseline.private_dead_letters FINAL WHERE fate = 0 AND raw != ''")
    start, end = (format_time(first), format_time(last)) if events else (None, None)
    others = raw - sum(map(has_raw.__getitem__, waiting))
    annexes = annexes_of(database, stream)
    own, shared = ([key for key in annexes if annexes[key] == is_shared] for is_shared in (False, True))
    return Contents(stream, events, start, end, transitions, entities, waiting, others, retirements, own, shared)


async def _catch_up(view: LiveView) -> None:
    """An event that is still waiting in Kafka would pass for one that came after the erasure."""
    asked, deadline = time.time_ns(), time.monotonic() + _CATCH_UP_SECONDS
    while view.freshness().as_of < asked:
        if time.monotonic() > deadline:
            why = view.freshness().stale_because or "the workers are behind"
            raise Unavailable(f"nothing was erased, since events may be on their way: {why}; try again later")
        await asyncio.sleep(_POLL_SECONDS)


def erase_routes(reader: Reader) -> APIRouter:
    router, database, view = APIRouter(prefix="/erase"), reader.database, reader.view

    async def contents_of(stream: str) -> Contents:
        named = sorted(each for each in view.retirements if f"{each}.".startswith(f"{stream}."))
        return await asyncio.to_thread(_contents, database, stream, [stream_key(RETIREMENT.name, it) for it in named])

    async def is_done(asked: Awaiting) -> bool:
        if any(request.number == asked.number for request in await asyncio.to_thread(open_requests, database)):
            return False
        erasure = (await asyncio.to_thread(stored_erasures, database)).get(mark_of(asked.id))
        if not erasure or asked.number not in erasure.numbers:
            raise UserError("the request for this erasure is gone from history; run the command again")
        return not (head := view.heads.get(asked.id)) or head.version > erasure.version

    @router.post("/show")
    async def show_contents(asked: Naming) -> Contents:
        return await contents_of(_stream(view.catalog, asked.id))

    @router.post("/start")
    async def ask_for_erasure(asked: Naming) -> dict[str, Contents | dict[str, int]]:
        stream = _stream(view.catalog, asked.id)
        await _catch_up(view)
        contents = await contents_of(stream)
        await asyncio.to_thread(check_deleting, database)  # A worker could only log why it cannot.
        # The stream goes last, since only it leads to the others.
        streams = [*contents.own_annexes, stream]
        requests = [await asyncio.to_thread(request_erasure, database, each) for each in streams]
        return {"numbers": {each.stream: each.number for each in requests}, "contents": contents}

    @router.post("/wait")
    async def await_erasure(asked: Awaiting) -> dict[str, bool]:
        """Answers when it is done and this server shows nothing of the stream, or after a while."""
        deadline = time.monotonic() + _PROGRESS_SECONDS
        while not await is_done(asked):
            if time.monotonic() > deadline:
                return {"done": False}
            await asyncio.sleep(_POLL_SECONDS)
        return {"done": True, "files_deleted": await asyncio.to_thread(discard_replaced_parts, database)}

    return router
