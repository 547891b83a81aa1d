"""Find the annexes of some entities: the streams that they share, in turn, with others of the same name."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from history.database import Database
from history.read.alternatives import selection_of
from history.read.entities import select_entities
from lifecycles.catalog import Annex
from lifecycles.engine.model import Entity

_MAX_NAMESAKES = 100_000


def tenures(database: Database, annex: Annex, entities: Sequence[Entity], streams: Collection[str]) -> dict[str, range]:
    """By id, when its annex was about each of these entities of one kind whose annex is among `streams`."""
    entities = [entity for entity in entities if annex.stream_of(entity) in streams]
    if not entities:
        return {}
    names = {name: {entity.fields[name] for entity in entities} for name in annex.lifecycle.names}
    selection, namesakes = selection_of(*database.catalog.kinds[entities[0].kind], names), defaultdict(list)
    for _, each in select_entities(database, selection, _MAX_NAMESAKES):
        namesakes[annex.stream_of(each)].append(each)
    return {entity.id: annex.tenure(entity, namesakes[annex.stream_of(entity)]) for entity in entities}
