"""For how long each verdict stood."""

import time
from typing import Annotated, Any, TypedDict

from fastapi import APIRouter, HTTPException, Query, Request, Response
from msgspec import Meta

from history.read.verdict_pages import Question, verdict_page
from history.read.verdicts import Stood
from lifecycles.engine.head import END_OF_TIME
from lifecycles.verdicts.policy import PROBES, Probe
from query_api.event_loop import from_history
from query_api.http.parameters import DEFAULT_LIMIT, TIME_HELP, Limit, Several, choose, read_cursor, read_time
from query_api.http.responses import page
from query_api.state.reader import Reader
from query_api.verdicts.bodies import Status
from query_api.verdicts.subjects import Ids, SubjectFilters, freshness_of
from schemas.bodies import Id, Time
from schemas.times import format_time

_EITHER = ("true", "false")


class VerdictIntervalBody(TypedDict):
    kind: str
    id: Id
    probe: Probe
    passed: bool
    status: Status
    reason: Annotated[str, Meta(examples=["QuorumMet"])]
    start: Time
    end: Annotated[Time | None, Meta(description="Null while it lasts")]
    duration_ns: int | None


def _show(row: Stood) -> dict[str, Any]:
    has_ended = row.end != END_OF_TIME
    return {
        "probe": row.probe,
        "passed": row.passed,
        "status": row.status,
        "reason": row.reason,
        "start": format_time(row.start),
        "end": format_time(row.end) if has_ended else None,
        "duration_ns": row.end - row.start if has_ended else None,
    }


def verdict_routes(reader: Reader) -> APIRouter:
    router, filters = APIRouter(prefix="/api/v1", tags=["verdicts"]), SubjectFilters(reader.view)

    @router.get("/verdicts", openapi_extra=filters.documented)
    async def list_verdicts(
        request: Request,
        ids: Ids = None,
        kind: Several = None,
        probe: Several = None,
        passed: Annotated[list[str] | None, Query(description="`true` or `false`")] = None,
        start: Annotated[str | None, Query(alias="from", description=TIME_HELP)] = None,
        end: Annotated[str | None, Query(alias="to", description=TIME_HELP)] = None,
        limit: Limit = DEFAULT_LIMIT,
        cursor: str | None = None,
    ) -> Response:
        """Each interval with one verdict that overlaps the range, by subject, then by probe, and then by time."""
        asked = filters.read(request, kind or [], ids or [], "passed")
        # Later pages keep the first one's clock, so that a range such as `from=-1d` stays the same.
        clock, *after = read_cursor(cursor, tuple[int, str, str, int]) if cursor else (time.time_ns(), "", "", 0)
        since, until = read_time("from", start, clock) or 0, read_time("to", end, clock)
        if until is not None and since > until:
            raise HTTPException(400, "`from` is later than `to`")
        until = END_OF_TIME if until is None else min(END_OF_TIME, max(until, since + 1))
        probes, freshness = choose("probe", probe or [], PROBES) or PROBES, freshness_of(reader.view, asked)
        outcomes = [each == "true" for each in choose("passed", passed or _EITHER, _EITHER)]
        question = Question(probes, outcomes, since, until, reader.view.freshness().as_of, tuple(after))
        items, rows = list[dict[str, Any]](), list[Stood]()
        for subjects in asked:
            found = await from_history(verdict_page, reader.database, subjects, question, limit + 1 - len(rows))
            items += [{**filters.named(subjects, row.stream), **_show(row)} for row in found]
            rows += found
        last = rows[limit - 1] if len(rows) > limit else None
        return page(items[:limit], last and (clock, last.stream, last.probe, max(since, last.start)), freshness)

    return router
