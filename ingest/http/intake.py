"""The routes under /api/v1/events/: one takes events, and one says how a declared lifecycle's records are read."""

import asyncio
import gzip
import time
import zlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from difflib import get_close_matches
from io import BytesIO
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import JSONResponse

from ingest.declared.mapper import Mapper
from ingest.http.json_events import read_events
from ingest.http.webhooks import read_delivery
from ingest.publisher import Sink
from lifecycles.declared.declaration import Declaration
from schemas.bodies import Receipt, Rejection
from schemas.records.declared import DeclaredRecord
from schemas.versions import EventSchema

MAX_BODY_BYTES = 64 << 20
_TOO_LARGE = "the body is over the limit of 64 MiB; send it in parts"


async def _body(request: Request) -> bytes:
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip"):
        raise HTTPException(415, f"Content-Encoding {encoding} is not supported; use gzip or none")
    received = bytearray()
    async for chunk in request.stream():
        received += chunk
        if len(received) > MAX_BODY_BYTES:
            raise HTTPException(413, _TOO_LARGE)
    if encoding == "identity":
        return bytes(received)
    try:
        body = await asyncio.to_thread(gzip.GzipFile(fileobj=BytesIO(received)).read, MAX_BODY_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise HTTPException(400, f"the body is not valid gzip: {error}") from None
    if len(body) > MAX_BODY_BYTES:
        raise HTTPException(413, _TOO_LARGE)
    return body


def _refusal(rejected: list[Rejection]) -> Response:
    """A problem document that is a receipt too."""
    more = f"; `rejected` has all {len(rejected)} causes" if len(rejected) > 1 else ""
    detail = f"no event was accepted; item {rejected[0]['index']}: {rejected[0]['cause']}{more}"
    problem = {"type": "about:blank", "title": "Unprocessable Content", "status": 422, "detail": detail}
    return JSONResponse(
        {**problem, **Receipt(accepted=0, rejected=rejected)}, 422, media_type="application/problem+json"
    )


def _not_declared(name: str, declarations: Collection[str]) -> str:
    if nearest := get_close_matches(name[:100], declarations, 1):
        return f"did you mean the lifecycle `{nearest[0]}`?"
    declared = f"the declared lifecycles are {', '.join(declarations)}" if declarations else "no lifecycle is declared"
    return f"{declared}; add yours to `lifecycles` in the config file, and give that with --config"


def intake_routes(
    sink: Sink, schemas: Mapping[str, EventSchema], declarations: Iterable[Declaration] = ()
) -> APIRouter:
    """`schemas` has the newest of each topic that is taken."""
    router = APIRouter(prefix="/api/v1", tags=["events"])
    mappers = {each.name: Mapper(each, schemas[DeclaredRecord.topic]) for each in declarations}

    @router.post("/events/{topic}", response_model=None)
    async def post_events(topic: str, request: Request, wait: bool = False) -> Receipt | Response:
        """Send a JSON array, one object or JSON Lines to a topic or a declared lifecycle.

        Answers once durable; with `wait`, once visible.
        """
        if topic not in schemas and topic not in mappers:
            known = f"the topics are {', '.join(schemas)}; {_not_declared(topic, mappers)}"
            raise HTTPException(404, f"there is no topic {topic!r}; {known}")
        if len(set(request.query_params.getlist("wait"))) > 1:
            raise HTTPException(400, "`wait` is given more than once, and takes only one value")
        body, arrival = await _body(request), time.time_ns()
        if mapper := mappers.get(topic):
            events, rejected = await asyncio.to_thread(read_delivery, body, request.headers, mapper, arrival)
        else:
            events, rejected = await asyncio.to_thread(read_events, body, topic, arrival, schemas)
        if events:
            await sink.send(events, wait)
        return _refusal(rejected) if rejected and not events else Receipt(accepted=len(events), rejected=rejected)

    @router.get("/events/{lifecycle}/declaration", response_model=None)
    async def declaration_of(lifecycle: str) -> dict[str, Any]:
        """The declaration by which a lifecycle's records are read, as the config file has it but without `probes`."""
        if lifecycle not in mappers:
            raise HTTPException(404, f"there is no lifecycle {lifecycle!r}; {_not_declared(lifecycle, mappers)}")
        return replace(mappers[lifecycle].declaration, probes=None).to_plain()

    return router
