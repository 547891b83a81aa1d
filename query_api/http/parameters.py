"""Read the query parameters that several routes share."""

import base64
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any, TypeVar, get_args, get_origin

import msgspec
from fastapi import HTTPException, Query, Request
from fastapi.routing import APIRoute

from lifecycles.engine.head import END_OF_TIME
from lifecycles.engine.model import Kind
from schemas.times import parse_query_time

T = TypeVar("T", bound=tuple[int | str, ...])

Limit = Annotated[int, Query(ge=1, le=10_000)]
SEVERAL_HELP = "One or more, repeated or joined by commas"
Several = Annotated[list[str] | None, Query(description=SEVERAL_HELP)]
DEFAULT_LIMIT = 1_000
TIME_HELP = "RFC 3339, epoch milliseconds, or an age such as -15m"
At = Annotated[str | None, Query(description=f"As it was at this time. {TIME_HELP}")]
NAMING_FIELD = "A naming field. Repeat it for either of several values"
# Of the parameters that routes read from the request itself, all others are filters, which take several values.
_SINGLE = ("at", "from", "to", "limit", "cursor", "order", "live_quorum", "ready_quorum")


def described(parameters: Mapping[str, str]) -> dict[str, Any]:
    """For OpenAPI: text parameters that a route reads from the request itself."""
    one, several = {"type": "string"}, {"type": "array", "items": {"type": "string"}}
    return {
        "parameters": [
            {"name": name, "in": "query", "description": text, "schema": one if name in _SINGLE else several}
            for name, text in parameters.items()
        ]
    }


def given(request: Request, names: Collection[str]) -> dict[str, list[str]]:
    """The distinct values of each of these parameters that the request has."""
    asked = request.query_params
    return {name: list(dict.fromkeys(asked.getlist(name))) for name in asked if name in names}


def split(values: Iterable[str] | None) -> list[str]:
    """The names in values that may hold several, joined by commas."""
    return [name for value in values or () for part in value.split(",") if (name := part.strip())]


def choose(parameter: str, values: Iterable[str], known: Collection[str]) -> list[str]:
    """Those of `known` that the values name, in any case. A comma parts two, unless it is part of a known one."""
    folded = set(map(str.lower, known))
    names = (name for value in values for name in ([value] if value.lower() in folded else value.split(",")))
    asked = [name.strip().lower() for name in names]
    if unknown := [name for name in asked if name not in folded]:
        raise HTTPException(400, f"`{parameter}`: {unknown[0]!r} is not one of {', '.join(dict.fromkeys(known))}")
    return [name for name in dict.fromkeys(known) if name.lower() in asked]


def choose_states(parameter: str, values: Sequence[str], kinds: Sequence[Kind]) -> list[str]:
    """A kind that lists no states may have any, so for that each value counts as it is spelt."""
    known = [state for kind in kinds for state in kind.states]
    if all(kind.states for kind in kinds):
        return choose(parameter, values, known)
    spelt = [name.strip() for value in values for name in (value, *value.split(","))]
    return [*dict.fromkeys([*(state for state in known if state.lower() in map(str.lower, spelt)), *values, *spelt])]


def read_time(name: str, text: str | None, now: int | None = None) -> int | None:
    """An age counts back from `now`, which is the clock's time unless it is given."""
    try:
        return None if text is None else max(0, min(END_OF_TIME, parse_query_time(text, now or time.time_ns())))
    except ValueError as error:
        raise HTTPException(400, f"`{name}`: {error}; it takes {TIME_HELP}") from None


def read_range(start: str | None, end: str | None, now: int | None = None) -> tuple[int | None, int | None]:
    """Read `from` and `to`, by one clock."""
    now = now or time.time_ns()
    first, last = read_time("from", start, now), read_time("to", end, now)
    if first is not None and last is not None and first > last:
        raise HTTPException(400, "`from` is later than `to`")
    return first, last


def write_cursor(resume_after: object) -> str:
    return base64.urlsafe_b64encode(msgspec.json.encode(resume_after)).decode().rstrip("=")


def read_cursor(cursor: str, shape: type[T]) -> T:
    with suppress(ValueError, msgspec.DecodeError):
        place = msgspec.json.decode(base64.urlsafe_b64decode(cursor + "=="), type=shape)
        if all(abs(part) <= END_OF_TIME for part in place if isinstance(part, int)):
            return place
    raise HTTPException(400, "`cursor` is not the `next` of an earlier page")


def _is_list(annotation: Any) -> bool:
    return get_origin(annotation) is list or any(map(_is_list, get_args(annotation)))


def check_parameters(request: Request, known: Collection[str]) -> None:
    """A parameter that was misspelt, or of which one value was dropped, would give a confident wrong answer."""
    route = request.scope.get("route")
    declared = route.dependant.query_params if isinstance(route, APIRoute) else ()
    single = {*_SINGLE, *(each.alias for each in declared if not _is_list(each.field_info.annotation))}
    for name in request.query_params:
        if name not in known:
            takes = ", ".join(sorted(known)) or "none"
            raise HTTPException(400, f"unknown parameter `{name}`; this route takes {takes}")
        if name in single and len(set(request.query_params.getlist(name))) > 1:
            raise HTTPException(400, f"`{name}` is given more than once, and takes only one value")
