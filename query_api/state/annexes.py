"""Find the annexes of some entities: the streams that they share, in turn, with others of the same name."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from history.database import Database
from history.read.alternatives import selection_of
from history.read.entities import select_entities
from history.read.streams import readable_heads
from lifecycles.catalog import Annex
from lifecycles.engine.model import Entity

_MAX_NAMESAKES = 100_000


def namesakes_of(database: Database, annex: Annex, entities: Sequence[Entity]) -> dict[str, list[Entity]]:
    """By the stream of their annex, all that have had the names of these entities of one kind."""
    names = {name: {entity.fields[name] for entity in entities} for name in annex.lifecycle.names}
    selection, namesakes = selection_of(*database.catalog.kinds[entities[0].kind], names), defaultdict(list)
    for _, each in select_entities(database, selection, _MAX_NAMESAKES):
        namesakes[annex.stream_of(each)].append(each)
    return namesakes


def tenures(database: Database, annex: Annex, entities: Sequence[Entity], streams: Collection[str]) -> dict[str, range]:
    """By id, when its annex was about each of these entities of one kind whose annex is among `streams`."""
    entities = [entity for entity in entities if annex.stream_of(entity) in streams]
    if not entities:
        return {}
    namesakes = namesakes_of(database, annex, entities)
    return {entity.id: annex.tenure(entity, namesakes[annex.stream_of(entity)]) for entity in entities}


def annexes_of(database: Database, stream: str) -> dict[str, bool]:
    """The stored annexes of a stream's entities, and for each whether it is shared with another stream's."""
    catalog, found = database.catalog, {}
    head = readable_heads(database, [stream]).get(stream)
    point = head and catalog.readable_point(stream, head.point)
    for entity in catalog.lifecycle_of(stream).entities(stream, point.state) if point else ():
        if (annex := catalog.annexes.get(entity.kind)) and readable_heads(database, [key := annex.stream_of(entity)]):
            found[key] = any(each.id != entity.id for each in namesakes_of(database, annex, [entity])[key])
    return found
