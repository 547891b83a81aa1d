"""Read a query, with its settings and parameters, from an HTTP request."""

from collections.abc import AsyncGenerator
from urllib.parse import parse_qsl

from fastapi import Request
from python_multipart.exceptions import FormParserError
from starlette.formparsers import MultiPartException, MultiPartParser

from history.user_sql.allow_list import DATABASE
from history.user_sql.errors import Cause, QueryError
from history.user_sql.runner import Query
from query_api.sql_port.compression import decoded, from_blocks, too_long

MAX_BODY_BYTES = 1 << 18  # ClickHouse's own limit for a query
_PARAMETER = "param_"
# Answers are whole before they leave, and there are no users, quotas or sessions.
_IGNORED = {
    *("user", "password", "quota_key", "query_id", "session_id", "session_timeout", "session_check"),
    *("wait_end_of_query", "buffer_size"),
}


def _is_on(options: dict[str, str], name: str) -> bool:
    value = options.pop(name, "0").lower()
    if value not in ("0", "1", "false", "true"):
        raise QueryError(Cause.BAD_ARGUMENTS, f"{name} takes 0 or 1")
    return value in ("1", "true")


async def _body(request: Request, is_in_blocks: bool) -> bytes:
    """The limit holds both before and after decompression."""
    received = bytearray()
    async for chunk in request.stream():
        received += chunk
        if len(received) > MAX_BODY_BYTES:
            raise too_long(MAX_BODY_BYTES)
    body, encoding = bytes(received), request.headers.get("content-encoding", "").lower()
    if body and encoding not in ("", "identity"):
        body = decoded(body, encoding, MAX_BODY_BYTES)
    return from_blocks(body, MAX_BODY_BYTES) if is_in_blocks else body


async def _form(request: Request, body: bytes) -> dict[str, str]:
    """clickhouse-connect sends long parameters as a form."""

    async def chunks() -> AsyncGenerator[bytes]:
        yield body

    try:
        form = await MultiPartParser(request.headers, chunks(), max_files=0).parse()
    except (MultiPartException, FormParserError):
        raise QueryError(Cause.BAD_ARGUMENTS, "a form may hold a query and its parameters, and no file") from None
    return {name: str(value) for name, value in form.items()}


async def _options(request: Request) -> dict[str, str]:
    """The URL's and the form's. `query` is the URL's part of the text followed by the body's."""
    try:
        pairs = parse_qsl(request.scope["query_string"].decode(), keep_blank_values=True, errors="strict")
        options = dict(pairs)
        if repeated := next((name for name, value in pairs if options[name] != value), None):
            raise QueryError(Cause.BAD_ARGUMENTS, f"{repeated[:40]!r} is given more than once, and takes one value")
        body = await _body(request, _is_on(options, "decompress"))
        if request.headers.get("content-type", "").startswith("multipart/form-data"):
            return options | await _form(request, body)
        return options | {"query": "\n".join(filter(None, [options.get("query"), body.decode()]))}
    except UnicodeError:
        raise QueryError(Cause.BAD_ARGUMENTS, "the request is not UTF-8") from None


async def read_query(request: Request) -> tuple[Query, bool]:
    """With whether the answer is to be in compressed blocks."""
    options, headers = await _options(request), request.headers
    text, version = options.pop("query", ""), options.pop("client_protocol_version", "0")
    output_format = options.pop("default_format", headers.get("x-clickhouse-format", Query.default_format))
    database = options.pop("database", headers.get("x-clickhouse-database", ""))
    if database not in ("", "default", DATABASE):
        raise QueryError(Cause.UNKNOWN_DATABASE, f"Database {database} does not exist; the only one is {DATABASE}")
    wants_blocks = _is_on(options, "compress")
    if not version.isdecimal() or len(version) > 20:
        raise QueryError(Cause.BAD_ARGUMENTS, "client_protocol_version takes a number")
    if options.pop("readonly", "1") not in ("1", "2"):
        raise QueryError(Cause.READONLY, "Cannot modify 'readonly' setting in readonly mode")
    parameters = {name[len(_PARAMETER) :]: options.pop(name) for name in list(options) if name.startswith(_PARAMETER)}
    settings = {name: value for name, value in options.items() if name not in _IGNORED}
    return Query(text, output_format, settings, parameters, int(version)), wants_blocks
