"""Where the time goes: the stays of one kind's entities, summed."""

import time
from dataclasses import replace
from typing import Annotated, Any, TypedDict

from fastapi import APIRouter, HTTPException, Query, Request, Response
from msgspec import Meta

from history.read.alternatives import Values
from history.read.state_stats import Question, StateStats, state_stats
from lifecycles.engine.selection import Narrowing, Selection
from query_api.event_loop import from_history
from query_api.http.kind_filters import KindFilters
from query_api.http.parameters import (
    DEFAULT_LIMIT,
    NAMING_FIELD,
    TIME_HELP,
    Limit,
    Several,
    check_parameters,
    choose,
    choose_states,
    described,
    given,
    read_cursor,
)
from query_api.http.responses import page
from query_api.http.steps import Step, Steps, read_steps
from query_api.state.joined_moves import is_joined_in_views, joined_moves
from query_api.state.reader import Reader
from schemas.bodies import Time
from schemas.keys import lifecycle_name
from schemas.times import HOUR, format_time

DEFAULT_RANGE = 24 * HOUR
_OWN = ("kind", "id", "state", "reason", "group_by", "from", "to", "step", "limit", "cursor")

OneKind = Annotated[str, Query(description="One kind of entity")]
From = Annotated[str | None, Query(alias="from", description=f"A day before `to` by default. {TIME_HELP}")]
To = Annotated[str | None, Query(alias="to", description=f"Now by default. {TIME_HELP}")]
_Percentile = Annotated[int | None, Meta(description="Of the whole lengths of the stays that ended. Null if none did")]


class StateStatsBody(TypedDict):
    """Beside these it has the fields of `group_by`."""

    kind: str
    state: str
    start: Time
    end: Time
    entered: Annotated[int, Meta(description="How many stays began in this step")]
    ended: Annotated[int, Meta(description="How many stays ended in this step")]
    time_ns: Annotated[int, Meta(description="The time that all entities spent in the state within this step")]
    p50_ns: _Percentile
    p95_ns: _Percentile
    p99_ns: _Percentile


def _has_retired(reader: Reader, selection: Selection) -> bool:
    """Hosts and sources come back with no change of state, so their stays do not tell how long they were retired."""
    lifecycle = selection.lifecycle
    return not lifecycle.in_background and any(lifecycle_name(it) == lifecycle.name for it in reader.view.retirements)


def _show(kind: str, steps: Steps, row: StateStats) -> dict[str, Any]:
    (start, end), (p50, p95, p99) = steps.bounds(row.step), row.percentiles or (None, None, None)
    body = StateStatsBody(
        kind=kind,
        state=row.state,
        start=format_time(start),
        end=format_time(end),
        entered=row.entered,
        ended=row.ended,
        time_ns=row.time,
        p50_ns=p50,
        p95_ns=p95,
        p99_ns=p99,
    )
    return {"kind": kind, **row.group, **body}


def the_one_selection(request: Request, reader: Reader, filters: KindFilters, kind: str, fields: Values) -> Selection:
    if len(choose("kind", request.query_params.getlist("kind"), reader.view.catalog.kinds)) > 1:
        raise HTTPException(400, "`kind` takes only one value here, since each kind has its own states")
    [selection] = filters.selections([kind], fields)
    return selection


def state_stats_routes(reader: Reader, filters: KindFilters) -> APIRouter:
    router = APIRouter(prefix="/api/v1", tags=["history"])
    names = sorted(filters.every_field - {*_OWN})

    @router.get("/stats/states", openapi_extra=described(dict.fromkeys(names, NAMING_FIELD)))
    async def get_state_stats(
        request: Request,
        kind: OneKind,
        ids: Annotated[list[str] | None, Query(alias="id")] = None,
        state: Several = None,
        reason: Annotated[list[str] | None, Query()] = None,
        group_by: Annotated[list[str] | None, Query(description="Naming fields, or `reason`")] = None,
        start: From = None,
        end: To = None,
        step: Step = None,
        limit: Limit = DEFAULT_LIMIT,
        cursor: str | None = None,
    ) -> Response:
        """How often each state was entered, and how long it lasted, by step, group and state."""
        check_parameters(request, {*names, *_OWN})
        selection = the_one_selection(request, reader, filters, kind, given(request, names))
        states = choose_states("state", state or [], [selection.kind])
        selection = replace(selection, states=states, narrowing=Narrowing(ids or ()))
        groups = choose("group_by", group_by or [], [*selection.lifecycle.names, *selection.kind.fields, "reason"])
        # Later pages keep the first one's clock, or the steps of `from=-1d` would move between pages.
        now, *after = read_cursor(cursor, tuple[int, int, str]) if cursor else (time.time_ns(), -1, "")
        steps = read_steps(start, end, step, max(1, now), DEFAULT_RANGE)
        freshness = reader.view.refolds.applied_to(reader.view.freshness(), selection.prefix)
        joined = is_joined_in_views(reader.view, selection), await joined_moves(reader, selection)
        asked = Question(selection, reason or [], groups, *steps, now, _has_retired(reader, selection), *joined)
        found = [row for row in await from_history(state_stats, reader.database, asked) if row[:2] > tuple(after)]
        items = [_show(selection.kind.name, steps, row) for row in found[:limit]]
        return page(items, (now, *found[limit - 1][:2]) if len(found) > limit else None, freshness)

    return router
