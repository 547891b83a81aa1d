"""The private routes behind `phaseline dead-letters`."""

import asyncio
from base64 import b64encode
from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import Base64Bytes, BaseModel, BeforeValidator, Field

from history.database import Database
from history.dead_letters import Fate, fates_of, select_dead_letters, settle, waiting_letters
from lifecycles.engine.head import END_OF_TIME
from phaseline.operations.redrive import Redriver
from query_api.http.responses import json_response
from schemas.errors import UserError

_LETTERS_PER_REDRIVE = 200  # each may hold 1 MiB


class Listing(BaseModel):
    cause: Annotated[list[str], BeforeValidator(lambda text: [text] if isinstance(text, str) else text)] = [""]
    limit: Annotated[int, Field(ge=1, le=10_000)]
    before: tuple[int, str] | None = None


class Showing(BaseModel):
    id: str
    raw: bool = False


class Settling(BaseModel):
    ids: Annotated[list[str], Field(min_length=1)]
    body: Base64Bytes | None = None


def _waiting(database: Database, ids: list[str], wanted: Fate) -> list[str]:
    """Those that do not have that fate yet. Having it is no fault, so an interrupted command can be run again."""
    fates = fates_of(database, ids)
    for letter in ids:
        if letter not in fates:
            raise UserError(f"no dead letter has the id {letter!r}; `phaseline dead-letters list` shows them")
        if fates[letter] not in (Fate.WAITING, wanted):
            raise UserError(f"the dead letter {letter} has been {fates[letter].name.lower()}")
    return [letter for letter, fate in fates.items() if fate == Fate.WAITING]


def letter_routes(database: Database, redriver: Redriver) -> APIRouter:
    router = APIRouter(prefix="/dead-letters")

    @router.post("/list")
    async def list_letters(request: Listing) -> Response:
        before = request.before or (END_OF_TIME, "")
        letters = await asyncio.to_thread(select_dead_letters, database, before, request.limit, request.cause)
        resume = (letters[-1].time, letters[-1].id) if len(letters) == request.limit else None
        return json_response({"items": [letter.show() for letter in letters], "next": resume})

    @router.post("/show")
    async def show_letter(request: Showing) -> Response:
        letters = await asyncio.to_thread(waiting_letters, database, [request.id])
        if not letters:
            await asyncio.to_thread(_waiting, database, [request.id], Fate.WAITING)  # which says why not
        raw = {"raw": b64encode(letters[0].raw).decode()} if request.raw else {}
        return json_response({**letters[0].show(), "raw_bytes": len(letters[0].raw), **raw})

    @router.post("/drop")
    async def drop_letters(request: Settling) -> dict[str, str]:
        waiting = await asyncio.to_thread(_waiting, database, request.ids, Fate.DROPPED)
        await asyncio.to_thread(settle, database, waiting, Fate.DROPPED)
        return {}

    @router.post("/redrive")
    async def redrive_letters(request: Settling) -> dict[str, str]:
        """Gives the cause of each that stays."""
        waiting, failed = await asyncio.to_thread(_waiting, database, request.ids, Fate.REDRIVEN), dict[str, str]()
        for start in range(0, len(waiting), _LETTERS_PER_REDRIVE):
            ids = waiting[start : start + _LETTERS_PER_REDRIVE]
            failed |= await redriver.redrive(await asyncio.to_thread(waiting_letters, database, ids), request.body)
        return failed

    return router
