"""Read a query, with its settings and parameters, from an HTTP request."""

from collections.abc import AsyncGenerator
from urllib.parse import parse_qsl

from fastapi import Request
from python_multipart.exceptions import FormParserError
from starlette.formparsers import MultiPartException, MultiPartParser

from history.user_sql.allow_list import DATABASE
from history.user_sql.errors import Cause, QueryError
from history.user_sql.runner import Query

MAX_BODY_BYTES = 1 << 18  # ClickHouse's own limit for a query
_PARAMETER = "param_"
# Answers are whole before they leave, and there are no users, quotas or sessions.
_IGNORED = {
    *("user", "password", "quota_key", "query_id", "session_id", "session_timeout", "session_check"),
    *("wait_end_of_query", "buffer_size"),
}


async def _body(request: Request) -> AsyncGenerator[bytes]:
    size = 0
    async for chunk in request.stream():
        if (size := size + len(chunk)) > MAX_BODY_BYTES:
            raise QueryError(Cause.SYNTAX_ERROR, f"Max query size exceeded: the limit is {MAX_BODY_BYTES} bytes")
        yield chunk


async def _form(request: Request) -> dict[str, str]:
    """clickhouse-connect sends long parameters as a form."""
    try:
        form = await MultiPartParser(request.headers, _body(request), max_files=0).parse()
    except (MultiPartException, FormParserError):
        raise QueryError(Cause.BAD_ARGUMENTS, "a form may hold a query and its parameters, and no file") from None
    return {name: str(value) for name, value in form.items()}


async def _options(request: Request) -> dict[str, str]:
    """The URL's and the form's. `query` is the URL's part of the text followed by the body's."""
    if request.headers.get("content-encoding", "identity") != "identity":
        raise QueryError(Cause.READONLY, "this port is read-only, and takes no compressed request")
    try:
        options = dict(parse_qsl(request.scope["query_string"].decode(), keep_blank_values=True, errors="strict"))
        if request.headers.get("content-type", "").startswith("multipart/form-data"):
            return options | await _form(request)
        body = b"".join([chunk async for chunk in _body(request)]).decode()
    except UnicodeError:
        raise QueryError(Cause.BAD_ARGUMENTS, "the request is not UTF-8") from None
    return options | {"query": "\n".join(filter(None, [options.get("query"), body]))}


async def read_query(request: Request) -> Query:
    options, headers = await _options(request), request.headers
    text, version = options.pop("query", ""), options.pop("client_protocol_version", "0")
    output_format = options.pop("default_format", headers.get("x-clickhouse-format", Query.default_format))
    database = options.pop("database", headers.get("x-clickhouse-database", ""))
    if database not in ("", "default", DATABASE):
        raise QueryError(Cause.UNKNOWN_DATABASE, f"Database {database} does not exist; the only one is {DATABASE}")
    if {options.pop("compress", "0"), options.pop("decompress", "0")} != {"0"}:
        raise QueryError(Cause.NOT_IMPLEMENTED, "ClickHouse's own compression is not offered; choose gzip or none")
    if not version.isdecimal() or len(version) > 20:
        raise QueryError(Cause.BAD_ARGUMENTS, "client_protocol_version takes a number")
    if options.pop("readonly", "1") not in ("1", "2"):
        raise QueryError(Cause.READONLY, "Cannot modify 'readonly' setting in readonly mode")
    parameters = {name[len(_PARAMETER) :]: options.pop(name) for name in list(options) if name.startswith(_PARAMETER)}
    settings = {name: value for name, value in options.items() if name not in _IGNORED}
    return Query(text, output_format, settings, parameters, int(version))
