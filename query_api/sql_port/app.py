"""The port's routes, and answers and errors in the form that a ClickHouse server gives them."""

import asyncio

from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from starlette.requests import ClientDisconnect

from history.user_sql.errors import Cause, QueryError
from history.user_sql.runner import QueryRunner
from query_api.sql_port.admission import Admission
from query_api.sql_port.compression import accepted_encoding, encoded, in_blocks
from query_api.sql_port.query_request import read_query

_HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
_NAMES_BY_STATUS = {
    400: (
        "SYNTAX_ERROR",
        "BAD_ARGUMENTS",
        "TYPE_MISMATCH",
        "TOO_DEEP_AST",
        "TOO_BIG_AST",
        "CANNOT_PARSE_",
        "CANNOT_DECOMPRESS",
    ),
    403: ("ACCESS_DENIED", "AUTHENTICATION_FAILED", "READONLY"),
    404: tuple(f"UNKNOWN_{what}" for what in ("TABLE", "FUNCTION", "IDENTIFIER", "TYPE", "DATABASE", "FORMAT")),
    408: ("TIMEOUT_EXCEEDED",),
    501: ("NOT_IMPLEMENTED",),
}
_COMPRESS_FROM_BYTES = 1024


def _exception(error: QueryError) -> Response:
    status = next((status for status, names in _NAMES_BY_STATUS.items() if error.name.startswith(names)), 500)
    headers = {**_HEADERS, "X-ClickHouse-Exception-Code": str(error.code)}
    return PlainTextResponse(f"Code: {error.code}. DB::Exception: {error}. ({error.name})\n", status, headers)


async def _answer(runner: QueryRunner, request: Request) -> Response:
    query, wants_blocks = await read_query(request)
    # With the body read, the only message left to receive is that the client has gone.
    result = await runner.run(query, until_abandoned=request.receive)
    content, headers = result.content, {**_HEADERS, "X-ClickHouse-Format": result.output_format}
    encoding = accepted_encoding(request.headers.get("accept-encoding", ""))
    if wants_blocks:
        content = await asyncio.to_thread(in_blocks, content)
    elif encoding and len(content) >= _COMPRESS_FROM_BYTES:
        content, headers["content-encoding"] = await asyncio.to_thread(encoded, content, encoding), encoding
    return Response(content, headers=headers, media_type=result.media_type)


def sql_port_app(runner: QueryRunner, admission: Admission) -> FastAPI:
    app = FastAPI(openapi_url=None)

    @app.get("/ping")
    async def ping() -> Response:
        return PlainTextResponse("Ok.\n")

    @app.api_route("/", methods=["GET", "POST"])
    async def run_query(request: Request) -> Response:
        if request.method == "GET" and "query" not in request.query_params:
            return await ping()
        try:
            admission.admit(request)
            return await _answer(runner, request)
        except QueryError as error:
            return _exception(error)
        except ClientDisconnect:
            return _exception(QueryError(Cause.QUERY_WAS_CANCELLED, "the request ended early"))

    return app
