"""Routes that only the command line uses. They are not public API."""

import asyncio
from typing import Literal

from fastapi import APIRouter, Depends, Header, HTTPException, Response
from pydantic import BaseModel

from history.user_sql import run_user_query
from phaseline.verify import Report, verify
from query_api.reader import Reader


class SqlRequest(BaseModel):
    query: str
    format: Literal["PrettyCompact", "JSONEachRow"]


def _from_command_line(phaseline_client: str = Header("")) -> None:
    # A web page cannot add a header to a request for another site without that site's consent.
    if not phaseline_client:
        raise HTTPException(403, "this route is for the `phaseline` command")


def private_routes(reader: Reader) -> APIRouter:
    router = APIRouter(prefix="/private", include_in_schema=False, dependencies=[Depends(_from_command_line)])

    @router.post("/sql")
    async def run_sql(request: SqlRequest) -> Response:
        return Response(await asyncio.to_thread(run_user_query, reader.database, request.query, request.format))

    @router.post("/verify")
    async def run_verify() -> Report:
        return await verify(reader.database, reader.view)

    return router
