"""The shapes that go out: entities, pages and problem documents."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException as RoutingError

from lifecycles.engine.model import Entity
from query_api.http.parameters import write_cursor
from query_api.state.live_view import Freshness, LiveView
from schemas.errors import Unavailable, UserError
from schemas.times import format_time

PROBLEM = "application/problem+json"


def json_response(body: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(body), status, {"cache-control": "no-store"}, "application/json")


def show_entity(entity: Entity) -> dict[str, Any]:
    return {
        "kind": entity.kind,
        "id": entity.id,
        **entity.fields,
        "state": entity.state,
        "reason": entity.reason,
        "since": format_time(entity.since),
        "opened": format_time(entity.opened),
        "closed": entity.closed,
        "detail": entity.detail,
    }


def show_with_retirement(entity: Entity, view: LiveView) -> dict[str, Any]:
    return {**show_entity(entity), "retired": view.retired(entity)}


def page(items: list[dict[str, Any]], resume_after: object | None, freshness: Freshness, **more: object) -> Response:
    cursor = None if resume_after is None else write_cursor(resume_after)
    return json_response({"items": items, "next": cursor, "freshness": freshness.show(), **more})


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    body = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": detail}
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
