"""Read the streams that have left memory."""

from collections.abc import AsyncGenerator, Mapping
from itertools import accumulate
from typing import NamedTuple

from msgspec.structs import replace

from history.database import Database
from history.read.streams import evicted_versions, heads_of, open_after_joins
from lifecycles.engine.fold import Point
from lifecycles.engine.model import Entity
from lifecycles.engine.selection import Selection
from query_api.event_loop import from_history
from query_api.state.live_view import LiveView

_EVICTED_PER_QUERY = 2_000
MAX_DORMANT_BYTES = 8 << 20  # as heads hold them


class Page(NamedTuple):
    versions: dict[str, int]  # of heads, in key order
    last: str | None  # the last key, if another page may follow


async def evicted_pages(database: Database, prefix: str, start: str = "") -> AsyncGenerator[Page, None]:
    """The evicted streams whose keys have a prefix, from `start` on."""
    while True:
        versions = await from_history(evicted_versions, database, prefix, start, _EVICTED_PER_QUERY)
        last = max(versions) if len(versions) == _EVICTED_PER_QUERY else None
        yield Page(versions, last)
        if last is None:
            return
        start = last + "\0"


class Unended:
    """Where an open entity can be outside memory, for the kinds whose joins the views make too.

    Its stream was evicted because the join or a retirement had ended it. Only a change in the background can take back
    what a join said, so history is asked again only then.
    """

    def __init__(self) -> None:
        self._found: dict[str, tuple[dict[str, int], list[str]]] = {}  # by kind, after the background's versions

    async def streams(self, database: Database, view: LiveView, selection: Selection) -> list[str]:
        """They may be in memory, or have ended since."""
        kind, topic, lifecycles = selection.kind.name, selection.lifecycle.topic, view.catalog.lifecycles.values()
        background = tuple(f"{each.name}." for each in lifecycles if each.in_background and each.topic == topic)
        versions = {stream: head.version for stream, head in view.heads.items() if stream.startswith(background)}
        if view.retirements or kind not in self._found or self._found[kind][0] != versions:
            self._found[kind] = versions, await from_history(open_after_joins, database, kind)
        return self._found[kind][1]


class Contents(NamedTuple):
    """What one version of a stream's head holds."""

    version: int
    size: int
    entities: list[Entity]
    point: Point


class Dormant:
    """The evicted streams that findings need each time. A head is read again only if its version has changed."""

    def __init__(self) -> None:
        self._kept: dict[str, Contents] = {}  # only ever replaced whole, since threads share it

    def read(self, database: Database, versions: Mapping[str, int | None]) -> list[Contents]:
        """Takes the versions that history has now, or None where that is not known."""
        catalog, kept = database.catalog, self._kept
        found = {key: kept[key] for key, version in versions.items() if key in kept and kept[key].version == version}
        for stream, head in heads_of(database, versions.keys() - found.keys()).items():
            point = catalog.decode_point(stream, head.point)
            entities = list(catalog.lifecycle_of(stream).entities(stream, point.state))
            found[stream] = Contents(head.version, len(head.point), entities, replace(point, state=None))
        totals = accumulate(each.size for each in found.values())
        self._kept = {key: found[key] for key, total in zip(found, totals, strict=True) if total <= MAX_DORMANT_BYTES}
        return list(found.values())
