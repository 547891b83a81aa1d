"""What share of a range each subject passed a probe for."""

import time
from collections.abc import Iterator
from fractions import Fraction
from functools import cache
from itertools import islice
from typing import Annotated, Any, NotRequired, TypedDict

from fastapi import APIRouter, Query, Request, Response
from msgspec import Meta

from history.read.availability import NOTHING, Question, Summed, Sums, summed_page
from lifecycles.verdicts.policy import PROBES, Probe
from query_api.event_loop import from_history, without_blocking
from query_api.http.parameters import DEFAULT_LIMIT, TIME_HELP, Limit, Several, choose, read_cursor
from query_api.http.responses import page
from query_api.http.steps import Step, Steps, read_steps
from query_api.state.reader import Reader
from query_api.verdicts.subjects import Ids, SubjectFilters, freshness_of
from schemas.bodies import Id, Time
from schemas.times import HOUR, format_time

_DEFAULT_RANGE = 30 * 24 * HOUR
_Place = tuple[str, str, int]  # stream, probe and step


class AvailabilityBody(TypedDict):
    kind: str
    id: Id
    probe: Probe
    start: Time
    end: Time
    passed_ns: int
    failed_ns: int
    unknown_ns: Annotated[int, Meta(description="Time in which the observer could not see")]
    ratio: Annotated[float | None, Meta(description="Passed over passed plus failed. Null if both are 0")]
    outages: Annotated[int, Meta(description="Unbroken runs of failed time, cut at `start` and `end`")]
    mean_outage_ns: int | None
    longest_outage_ns: int | None
    objective: NotRequired[Annotated[float, Meta(description="In per cent, if the policy has one")]]
    budget_left: NotRequired[Annotated[float | None, Meta(description="A share of the failed time that it allows")]]


def _show(sums: Sums, objective: float | None) -> dict[str, Any]:
    judged = sums.passed + sums.failed
    body: dict[str, Any] = {
        "passed_ns": sums.passed,
        "failed_ns": sums.failed,
        "unknown_ns": sums.unknown,
        "ratio": sums.passed / judged if judged else None,
        "outages": sums.outages,
        "mean_outage_ns": sums.failed // sums.outages if sums.outages else None,
        "longest_outage_ns": sums.longest if sums.outages else None,
    }
    if objective is not None:
        budget = judged * (100 - Fraction(str(objective))) / 100  # as a float, 100 - 99.9 is not 0.1
        body |= {"objective": objective, "budget_left": float(1 - sums.failed / budget) if judged else None}
    return body


def _steps_after(found: list[Summed], steps: Steps, after: tuple[Any, ...]) -> Iterator[tuple[_Place, Sums]]:
    for stream, probe, by_step in found:
        first = max(0, after[2] + 1) if (stream, probe) == after[:2] else 0
        yield from (((stream, probe, step), by_step.get(step, NOTHING)) for step in range(first, steps.total))


def availability_routes(reader: Reader) -> APIRouter:
    router, filters = APIRouter(prefix="/api/v1", tags=["verdicts"]), SubjectFilters(reader.view)

    @router.get("/availability", openapi_extra=filters.documented)
    async def list_availability(
        request: Request,
        ids: Ids = None,
        kind: Several = None,
        probe: Annotated[list[str] | None, Query(description="`readyz`, which is the default, or `livez`")] = None,
        start: Annotated[str | None, Query(alias="from", description=f"30 days before `to`, or: {TIME_HELP}")] = None,
        end: Annotated[str | None, Query(alias="to", description=f"Now, or: {TIME_HELP}")] = None,
        step: Step = None,
        limit: Limit = DEFAULT_LIMIT,
        cursor: str | None = None,
    ) -> Response:
        """Passed, failed and unknown time, by subject and then by step, for each subject that has any in the range."""
        asked = filters.read(request, kind or [], ids or [], "step")
        # Later pages keep the first one's clock, or the steps would move between pages.
        clock, *place = read_cursor(cursor, tuple[int, str, str, int]) if cursor else (time.time_ns(), "", "", 0)
        steps, after = read_steps(start, end, step, max(1, clock), _DEFAULT_RANGE), tuple(place)
        probes, freshness = choose("probe", probe or ["readyz"], PROBES), freshness_of(reader.view, asked)
        question = Question(probes, *steps, reader.view.freshness().as_of, after[:2])
        items, places = list[dict[str, Any]](), list[_Place]()
        for subjects in asked:
            if not (room := limit + 1 - len(items)) or not steps.total:
                break
            objective_of = cache(reader.view.catalog.judges[subjects.selection.kind.name].objective)
            wanted = -(-room // steps.total) + bool(cursor)  # The last page may have used up the first of them.
            found = await from_history(summed_page, reader.database, subjects, question, wanted)
            async for (stream, which, number), sums in without_blocking(
                islice(_steps_after(found, steps, after), room)
            ):
                first, last = map(format_time, steps.bounds(number))
                shown = _show(sums, objective_of(stream))
                items.append({**filters.named(subjects, stream), "probe": which, "start": first, "end": last, **shown})
                places.append((stream, which, number))
        return page(items[:limit], (clock, *places[limit - 1]) if len(items) > limit else None, freshness)

    return router
