"""What can be told, and what one look at the API gives."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from msgspec import Struct

from lifecycles.catalog import Catalog

CANNOT_SEE = "cannot_see"
PROBES = {"readyz": "is not ready", "livez": "is not live"}  # A failed verdict has its probe as its `rule`.


def key_of(rule: str, entity_id: str, part: str) -> str:
    return f"{rule} {entity_id} {part}"


class Trouble(Struct, frozen=True, omit_defaults=True):
    """A finding, a failed verdict, or something that Phaseline cannot see."""

    rule: str
    id: str  # of the entity. Empty if it is about Phaseline itself
    thing: str  # what a person calls it
    cause: str
    since: int
    raised: int  # `since`, plus a finding's grace
    kind: str = ""
    names: dict[str, str] = {}
    part: str = ""  # tells apart one rule's troubles with one entity
    page: str = ""  # the id to link to, if `id` is of no entity
    hides: str = ""  # if it is a loss of sight, the topic or the declared lifecycle whose data has gone stale
    via: "Trouble | None" = None  # one that it explains, for whose sake a route takes it

    @property
    def key(self) -> str:
        return key_of(self.rule, self.id, self.part)


@dataclass(frozen=True)
class Sighting:
    trouble: Trouble
    stirred: int  # the latest change in it or in its evidence
    is_fresh: bool = True
    is_watched: bool = False  # by a source that was there when it stirred, and still sends heartbeats
    ended: int | None = None  # of one that came and went while nobody looked
    cause: str = ""  # the key of the trouble that explains it, which need not be in sight
    subject: Mapping[str, str] = field(default_factory=dict)  # the names that it is routed by
    is_folded: bool = False  # one receiver need not hear of it, since it hears or has heard of the same by another


def _never(_: Trouble) -> bool:
    return False


@dataclass(frozen=True)
class Look:
    time: int
    sightings: Mapping[str, Sighting] = field(default_factory=dict)  # by key
    blind_because: str | None = None  # Then it shows nothing else.
    # These are also asked of troubles that are no longer sighted.
    is_hidden: Callable[[Trouble], bool] = _never  # its data is stale, so its absence proves nothing
    is_silenced: Callable[[Trouble], bool] = _never
    is_retired: Callable[[Trouble], bool] = _never
    catalog: Catalog | None = None  # the server's, unless the look is blind


def blind_look(time: int, because: str) -> Look:
    trouble = Trouble(CANNOT_SEE, "", "Phaseline", f"Phaseline cannot see: {because}", time, time)
    return Look(time, {trouble.key: Sighting(trouble, time)}, because, is_hidden=lambda _: True)
