"""Routes that only the command line uses. They are not public API."""

import asyncio
import logging
import time
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from fastapi import APIRouter, Depends, Header, HTTPException, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from history.maintenance.backup import back_up
from history.maintenance.rebuild_requests import latest_rebuild, progress_of, request_rebuild
from history.schema.migrate import remake_views
from history.user_sql.runner import Query, QueryRunner
from phaseline.operations.dead_letter_routes import letter_routes
from phaseline.operations.erase_routes import erase_routes
from phaseline.operations.redrive import Redriver
from phaseline.operations.verify import Report, verify
from query_api.access.middleware import may_read_raw
from query_api.http.stopping import while_wanted
from query_api.state.reader import Reader
from schemas.errors import Unavailable

_log = logging.getLogger(__name__)
_PROGRESS_SECONDS = 5.0


class SqlRequest(BaseModel):
    query: str
    format: str


def _from_command_line(phaseline_client: str = Header(""), origin: str | None = Header(None)) -> None:
    # A web page cannot add a header to a request for another site without that site's consent.
    # One that points its own site's name at this machine can, but its POST names an origin.
    if not phaseline_client or origin is not None:
        raise HTTPException(403, "this route is for the `phaseline` command")


def _private_router() -> APIRouter:
    return APIRouter(prefix="/private", include_in_schema=False, dependencies=[Depends(_from_command_line)])


def sql_routes(runner: QueryRunner) -> APIRouter:
    router = _private_router()

    @router.post("/sql")
    async def run_sql(asked: SqlRequest, request: Request) -> Response:
        query = Query(asked.query, asked.format, from_command_line=True, may_read_private=may_read_raw(request.scope))
        return Response((await runner.run(query, until_abandoned=request.receive)).content)

    return router


def _until_failure(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """The status has gone out by then. The client finds that the backup has no end."""
    try:
        yield from chunks
    except Unavailable as error:
        _log.error("a backup failed: %s", error)


def private_routes(reader: Reader, redriver: Redriver, stopping: asyncio.Event) -> APIRouter:
    router = _private_router()

    @router.post("/verify")
    async def run_verify(request: Request) -> Report:
        return await while_wanted(verify(reader.database, reader.view), request, stopping)

    @router.post("/rebuild")
    async def ask_for_rebuild() -> dict[str, int]:
        await asyncio.to_thread(remake_views, reader.database)
        return {"rebuild": await asyncio.to_thread(request_rebuild, reader.database)}

    @router.post("/rebuild/{number}")
    async def await_rebuild(number: int) -> dict[str, Any]:
        """Answers when it is done, or after a while with how far it has come."""
        deadline = time.monotonic() + _PROGRESS_SECONDS
        while not (done := (await asyncio.to_thread(latest_rebuild, reader.database)).is_complete):
            if time.monotonic() > deadline:
                break
            await asyncio.sleep(0.2)
        return {"done": done, **asdict(await asyncio.to_thread(progress_of, reader.database, number))}

    @router.post("/backup")
    async def send_backup() -> Response:
        chunks = await asyncio.to_thread(back_up, reader.database)
        return StreamingResponse(_until_failure(chunks), media_type="application/gzip")

    router.include_router(letter_routes(reader.database, redriver))
    router.include_router(erase_routes(reader))
    return router
