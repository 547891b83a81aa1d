"""How an entity got to its state."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal, TypedDict

from fastapi import APIRouter, HTTPException, Query, Request, Response
from msgspec import Meta

from history.read.entities import entity_by_id, select_entities
from history.read.narration import narrate
from history.read.timeline import Span, Step, select_steps
from lifecycles.builtin.retirement import RETIREMENT, Retirements, lineage
from lifecycles.engine.head import END_OF_TIME
from lifecycles.engine.model import Entity
from query_api.event_loop import from_history
from query_api.http.parameters import (
    DEFAULT_LIMIT,
    SEVERAL_HELP,
    TIME_HELP,
    Limit,
    check_parameters,
    read_cursor,
    read_range,
    split,
)
from query_api.http.responses import page, show_with_retirement
from query_api.state.joins import joined
from query_api.state.reader import Reader
from schemas.bodies import Id, Time, published_as
from schemas.keys import stream_key
from schemas.times import format_time

_MAX_LINKED = 20
_LIKELY_TIES = 16

_Mark = tuple[int, str, str]  # an event's time, stream and id. A late event would change its position


@published_as("Transition")
class TransitionBody(TypedDict):
    id: Id
    time: Time
    previous: str | None
    state: str
    reason: str | None
    estimated: bool


class TimelineEvent(TypedDict):
    """Beside these it has the event's own fields, except those at their default."""

    time: Time
    received_at: Annotated[Time | None, Meta(description="When it first arrived. It counts from no later than that")]
    type: Annotated[str, Meta(examples=["Ready"])]
    event_id: str
    topic: str
    stream: str
    anomalies: list[str]
    transitions: list[TransitionBody]


class InWords(TypedDict):
    changes: Annotated[list[str], Meta(description="What it changed, in words, if its lifecycle has any")]


async def _find(reader: Reader, stream: str, entity_id: str) -> Entity | None:
    return reader.view.entity(entity_id) or await from_history(entity_by_id, reader.database, stream, entity_id)


async def _story(reader: Reader, entity_id: str) -> list[tuple[str, Entity]]:
    """The entity and those linked to it, each with its stream."""
    stream = reader.view.catalog.stream_of(entity_id)
    entity = await _find(reader, stream, entity_id) if stream else None
    if not stream or not entity:
        raise HTTPException(404, f"no entity has the id {entity_id!r}")
    link = reader.view.catalog.links.get(entity.kind)
    wanted = link(entity) if link else None
    others = await from_history(select_entities, reader.database, wanted, _MAX_LINKED) if wanted else []
    return [(stream, entity), *others]


def _retirement_streams(retirements: Retirements, entity: Entity) -> list[str]:
    """Of the entity, of those under it, and of those above it during its life."""
    above = set(lineage(entity.id))
    return [
        stream_key(RETIREMENT.name, retired)
        for retired, retirement in retirements.items()
        if (retired in above and retirement.time >= entity.opened) or retired.startswith(f"{entity.id}.")
    ]


def _mark(step: Step) -> _Mark:
    return step.place[0], step.place[1], step.event_id


def _steps_after(select: Callable[..., list[Step]], span: Span, mark: _Mark | None, limit: int) -> list[Step]:
    """Reads from the first event that shares the mark's time and stream, and skips up to the mark."""
    if mark is None:
        return select(span, limit=limit)
    span = span._replace(before=(*mark[:2], END_OF_TIME)) if span.newest_first else span._replace(after=(*mark[:2], 0))
    size = limit + _LIKELY_TIES
    while True:
        steps = select(span, limit=size)
        ties = [_mark(step) for step in steps if step.place[:2] == mark[:2]]
        rest = steps[ties.index(mark) + 1 if mark in ties else len(ties) :]
        if len(rest) >= limit or len(steps) < size:
            return rest[:limit]
        size *= 4


def show_step(step: Step) -> dict[str, Any]:
    transitions = [
        TransitionBody(
            id=move.id,
            time=format_time(move.time),
            previous=move.previous,
            state=move.state,
            reason=move.reason,
            estimated=move.estimated,
        )
        for move in step.transitions
    ]
    body = TimelineEvent(
        time=format_time(step.record["time"]),
        received_at=format_time(step.received) if step.received else None,
        type=step.record["type"],
        event_id=step.event_id,
        topic=step.topic,
        stream=step.place[1],
        anomalies=step.anomalies,
        transitions=transitions,
    )
    return {**step.record, **body}


def timeline_routes(reader: Reader) -> APIRouter:
    router = APIRouter(prefix="/api/v1", tags=["history"])
    aliases, mentions = reader.view.catalog.aliases, reader.view.catalog.mentions

    @router.get("/timeline")
    async def get_timeline(
        request: Request,
        ids: Annotated[list[str], Query(alias="id")],
        start: Annotated[str | None, Query(alias="from", description=TIME_HELP)] = None,
        end: Annotated[str | None, Query(alias="to", description=TIME_HELP)] = None,
        event_types: Annotated[list[str] | None, Query(alias="type", description=SEVERAL_HELP)] = None,
        order: Annotated[Literal["asc", "desc"], Query(description="Oldest first, or newest first")] = "asc",
        limit: Limit = DEFAULT_LIMIT,
        cursor: str | None = None,
    ) -> Response:
        """The events about an entity, or several, and those linked to them, each with its effects."""
        check_parameters(request, {"id", "from", "to", "type", "order", "limit", "cursor"})
        first, last = read_range(start, end)
        span = Span((first or 0, "", 0), (END_OF_TIME if last is None else last, "", 0), order == "desc")
        after = read_cursor(cursor, tuple[int, str, str]) if cursor else None
        types = split(event_types)
        freshness, stories = reader.view.freshness(), [await _story(reader, each) for each in dict.fromkeys(ids)]
        story = list({entity.id: (stream, entity) for each in stories for stream, entity in each}.values())
        streams = {entity.id: stream for stream, entity in story}
        others = [alias for _, each in story if each.kind in aliases for alias in aliases[each.kind](each)]
        streams |= {alias: reader.view.catalog.stream_of(alias) or alias for alias in others}
        for (_stream, named), *_linked in stories:
            streams |= {stream: stream for stream in _retirement_streams(reader.view.retirements, named)}
        annexed, tenures = await reader.with_annexes([entity for _, entity in story])
        for stream in streams.values():
            freshness = reader.view.refolds.applied_to(freshness, stream)
        mentioning = [mentions[each.kind](each) for _, each in story if each.kind in mentions]
        select = partial(select_steps, reader.database, streams, types=types, also=tenures, mentions=mentioning)
        steps = await from_history(_steps_after, select, span, after, limit + 1)
        resume_after = _mark(steps[limit - 1]) if len(steps) > limit else None
        entities = [
            show_with_retirement(joined(entity, reader.view, freshness.as_of), reader.view) for entity in annexed
        ]
        told = await from_history(narrate, reader.database, steps[:limit])
        items = [{**show_step(each), **InWords(changes=told.get(_mark(each), []))} for each in steps[:limit]]
        return page(items, resume_after, freshness, entities=entities)

    return router
