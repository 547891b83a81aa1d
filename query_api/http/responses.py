"""What all routes answer with: entities, pages and problem documents."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Annotated, Any, TypedDict

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from msgspec import Meta
from starlette.exceptions import HTTPException as RoutingError

from lifecycles.engine.model import Entity
from query_api.http.parameters import write_cursor
from query_api.state.freshness import Freshness, FreshnessBody
from query_api.state.live_view import LiveView
from schemas.bodies import Id, Time
from schemas.errors import Unavailable, UserError
from schemas.masking import mask
from schemas.times import format_time

PROBLEM = "application/problem+json"


class EntityBody(TypedDict):
    kind: str
    id: Id
    state: str
    reason: str | None
    since: Annotated[Time, Meta(description="When the state or the reason last changed")]
    opened: Annotated[Time, Meta(description="When it was first heard of")]
    closed: Annotated[bool, Meta(description="Whether its life has ended")]
    detail: Annotated[dict[str, Any], Meta(description="What else is known. The manual lists it for each kind")]


class Page(TypedDict):
    items: Sequence[Any]
    next: Annotated[str | None, Meta(description="Pass it as `cursor` for the next page. Null on the last")]
    freshness: FreshnessBody


class Problem(TypedDict):
    """An error, as RFC 9457 has it."""

    type: Annotated[str, Meta(examples=["about:blank"])]
    title: Annotated[str, Meta(examples=["Bad Request"])]
    status: Annotated[int, Meta(examples=[400])]
    detail: Annotated[str, Meta(examples=["`cursor` is not the `next` of an earlier page"])]


def json_response(body: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(body), status, {"cache-control": "no-store"}, "application/json")


def with_fields(body: Mapping[str, Any], fields: Mapping[str, Any]) -> dict[str, Any]:
    """A body that has `kind` and `id`, with an entity's own fields after those two."""
    return {"kind": body["kind"], "id": body["id"], **fields, **body}


def show_entity(entity: Entity) -> dict[str, Any]:
    body = EntityBody(
        kind=entity.kind,
        id=entity.id,
        state=entity.state,
        reason=entity.reason,
        since=format_time(entity.since),
        opened=format_time(entity.opened),
        closed=entity.closed,
        detail=entity.detail,
    )
    return with_fields(body, entity.fields)


def show_with_retirement(entity: Entity, view: LiveView) -> dict[str, Any]:
    return {**show_entity(entity), "retired": view.retired(entity)}


def page(items: Sequence[Any], resume_after: object | None, freshness: Freshness, **more: object) -> Response:
    cursor = None if resume_after is None else write_cursor(resume_after)
    return json_response({**Page(items=items, next=cursor, freshness=freshness.show()), **more})


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    body = Problem(type="about:blank", title=HTTPStatus(status).phrase, status=status, detail=mask(detail))
    return Response(msgspec.json.encode(body), status, headers, PROBLEM)


async def _as_problem(_: Request, error: Exception) -> Response:
    if isinstance(error, RoutingError):
        return problem(error.status_code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):
        return problem(400, "; ".join(f"`{fault['loc'][-1]}`: {fault['msg']}" for fault in error.errors()))
    if isinstance(error, Unavailable):
        return problem(503, str(error), {"retry-after": "1"})
    if isinstance(error, UserError):
        return problem(400, str(error))
    return problem(500, "Phaseline has a fault; its log has the details")


def answer_errors_as_problems(app: FastAPI) -> None:
    """RFC 9457."""
    for kind in (RoutingError, RequestValidationError, UserError, Exception):
        app.add_exception_handler(kind, _as_problem)
