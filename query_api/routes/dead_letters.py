"""The dead letters that are waiting, each with what to do about it."""

import time
from typing import Annotated, TypedDict

from fastapi import APIRouter, Query, Request, Response
from msgspec import Meta

from history.dead_letters import count_dead_letters, select_dead_letters
from lifecycles.engine.head import END_OF_TIME
from query_api.event_loop import from_history
from query_api.http.parameters import DEFAULT_LIMIT, TIME_HELP, Limit, check_parameters, read_cursor, read_time
from query_api.http.responses import page
from query_api.state.letter_advice import Advice, advise
from query_api.state.reader import Reader
from schemas.bodies import Time
from schemas.dead_letters import DeadLetter
from schemas.times import format_time


class Advised(TypedDict):
    advice: Advice


class LetterTotals(TypedDict, total=False):
    total: Annotated[int, Meta(description="With `total=true`, how many items all pages have")]
    oldest: Annotated[Time | None, Meta(description="With `total=true`, the time of the last of them")]


def dead_letter_routes(reader: Reader) -> APIRouter:
    router = APIRouter(prefix="/api/v1", tags=["lists"])

    def with_advice(letters: list[DeadLetter]) -> list[dict[str, object]]:
        now = time.time_ns()
        return [{**each.show(), **Advised(advice=advise(reader.view.catalog, each, now))} for each in letters]

    @router.get("/dead-letters")
    async def list_dead_letters(
        request: Request,
        cause: Annotated[list[str] | None, Query(description="A part of the cause")] = None,
        end: Annotated[str | None, Query(alias="to", description=f"Before this time. {TIME_HELP}")] = None,
        total: Annotated[bool, Query(description="Count the items of all pages")] = False,
        limit: Limit = DEFAULT_LIMIT,
        cursor: str | None = None,
    ) -> Response:
        """Records that were acknowledged and could not be folded, newest first."""
        check_parameters(request, {"cause", "to", "total", "limit", "cursor"})
        until, causes = read_time("to", end), cause or [""]
        newest = (END_OF_TIME if until is None else until, "")
        before = min(newest, read_cursor(cursor, tuple[int, str])) if cursor else newest
        freshness, totals = reader.view.freshness(), LetterTotals()
        letters = await from_history(select_dead_letters, reader.database, before, limit + 1, causes)
        if total:
            count, oldest = await from_history(count_dead_letters, reader.database, newest, causes)
            totals = LetterTotals(total=count, oldest=format_time(oldest) if count else None)
        resume_after = (letters[limit - 1].time, letters[limit - 1].id) if len(letters) > limit else None
        return page(await from_history(with_advice, letters[:limit]), resume_after, freshness, **totals)

    return router
