"""POST /api/v1/events/{topic}"""

import asyncio
import gzip
import time
import zlib
from collections.abc import Mapping
from io import BytesIO

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import JSONResponse

from ingest.http.json_events import read_events
from ingest.publisher import Sink
from schemas.bodies import Receipt, Rejection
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
    detail = f"no event was accepted; item 0: {rejected[0]['cause']}{more}"
    problem = {"type": "about:blank", "title": "Unprocessable Content", "status": 422, "detail": detail}
    return JSONResponse(
        {**problem, **Receipt(accepted=0, rejected=rejected)}, 422, media_type="application/problem+json"
    )


def intake_routes(sink: Sink, schemas: Mapping[str, EventSchema]) -> APIRouter:
    """`schemas` has the newest of each topic that is taken."""
    router = APIRouter(prefix="/api/v1", tags=["events"])

    @router.post("/events/{topic}", response_model=None)
    async def post_events(topic: str, request: Request, wait: bool = False) -> Receipt | Response:
        """Send a JSON array, one object or JSON Lines. Answers once durable; with `wait`, once visible."""
        if topic not in schemas:
            raise HTTPException(404, f"there is no topic {topic!r}; the topics are {', '.join(schemas)}")
        if len(set(request.query_params.getlist("wait"))) > 1:
            raise HTTPException(400, "`wait` is given more than once, and takes only one value")
        events, causes = await asyncio.to_thread(read_events, await _body(request), topic, time.time_ns(), schemas)
        if events:
            await sink.send(events, wait)
        rejected = [Rejection(index=index, cause=cause) for index, cause in causes.items()]
        return _refusal(rejected) if rejected and not events else Receipt(accepted=len(events), rejected=rejected)

    return router
