"""Changes of state that no event of the entity's own made, and that history therefore has no rows for."""

from dataclasses import replace

from history.read.entities import select_entities
from history.read.latest_transitions import JoinedMove
from history.schema.views.joins import joined_kinds
from lifecycles.engine.selection import Selection
from query_api.event_loop import from_history, without_blocking
from query_api.state.joins import joined
from query_api.state.live_view import LiveView
from query_api.state.reader import Reader

_PAGE = 10_000


def _may_be_moved(view: LiveView, selection: Selection) -> bool:
    """A join has only the background streams of its topic to go by."""
    lifecycles = view.catalog.lifecycles.values()
    prefixes = tuple(
        f"{each.name}." for each in lifecycles if each.in_background and each.topic == selection.lifecycle.topic
    )
    return bool(selection.kind.join) and any(stream.startswith(prefixes) for stream in view.heads)


def is_joined_in_views(view: LiveView, selection: Selection) -> bool:
    """Whether the views may have such changes for it."""
    return selection.kind.name in joined_kinds(view.catalog) and _may_be_moved(view, selection)


async def joined_moves(reader: Reader, selection: Selection) -> list[JoinedMove]:
    """Those that the views do not have, whatever states the selection asks for."""
    view, found = reader.view, list[JoinedMove]()
    if selection.kind.name in joined_kinds(view.catalog) or not _may_be_moved(view, selection):
        return found
    still_open, as_of = replace(selection, states=(), closed=False), view.freshness().as_of
    while True:
        page = await from_history(select_entities, reader.database, still_open, _PAGE)
        async for stream, stored in without_blocking(page):
            if (entity := joined(stored, view, as_of)).state != stored.state:
                found.append(JoinedMove(stream, stored, entity))
        if len(page) < _PAGE:
            return found
        still_open = replace(still_open, after=(page[-1][0], page[-1][1].id))
