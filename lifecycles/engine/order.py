"""The orders that a list can have."""

from dataclasses import dataclass
from typing import Literal

from lifecycles.engine.model import Entity

OrderName = Literal["since", "-since", "opened", "-opened"]
Place = tuple[int, str, str]  # the time that orders an entity, or else 0, and its stream and id


@dataclass(frozen=True)
class Order:
    by: Literal["since", "opened"] | None = None
    descending: bool = False

    def place(self, stream: str, entity: Entity) -> Place:
        return getattr(entity, self.by) if self.by else 0, stream, entity.id

    def follows(self, place: Place, other: Place | None) -> bool:
        """Every place follows None."""
        return other is None or (place < other if self.descending else place > other)


BY_STREAM = Order()
ORDERS = {
    "since": Order("since"),
    "-since": Order("since", descending=True),
    "opened": Order("opened"),
    "-opened": Order("opened", descending=True),
}
