"""Read the query parameters that several routes share."""

import base64
import time
from collections.abc import Collection
from typing import Annotated, TypeVar

import msgspec
from fastapi import HTTPException, Query, Request

from schemas.times import parse_query_time

T = TypeVar("T")

Limit = Annotated[int, Query(ge=1, le=10_000)]
DEFAULT_LIMIT = 1_000
LATEST = 2**63 - 1
TIME_HELP = "RFC 3339, epoch milliseconds, or an age such as -15m"


def read_time(name: str, text: str | None) -> int | None:
    try:
        return None if text is None else max(0, min(LATEST, parse_query_time(text, time.time_ns())))
    except ValueError as error:
        raise HTTPException(400, f"`{name}`: {error}; it takes {TIME_HELP}") from None


def write_cursor(resume_after: object) -> str:
    return base64.urlsafe_b64encode(msgspec.json.encode(resume_after)).decode().rstrip("=")


def read_cursor(cursor: str, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(cursor + "=="), type=shape)
    except (ValueError, msgspec.DecodeError):
        raise HTTPException(400, "`cursor` is not the `next` of an earlier page") from None


def refuse_unknown_parameters(request: Request, known: Collection[str]) -> None:
    """A misspelt filter or override would otherwise give a confident wrong answer."""
    for name in request.query_params:
        if name not in known:
            takes = ", ".join(sorted(known)) or "none"
            raise HTTPException(400, f"unknown parameter `{name}`; this route takes {takes}")
