"""How up to date an answer is."""

from dataclasses import dataclass
from typing import Annotated, TypedDict

from msgspec import Meta

from schemas.bodies import Time, published_as
from schemas.times import format_time


@published_as("Freshness")
class FreshnessBody(TypedDict):
    as_of: Annotated[Time, Meta(description="Every event acknowledged before this time is in the answer")]
    lag: Annotated[int, Meta(description="Kafka offsets not yet folded")]
    stale: bool
    reason: Annotated[str | None, Meta(description="Why it is stale", examples=[None, "the workers are behind"])]


@dataclass(frozen=True)
class Freshness:
    as_of: int  # everything acknowledged before this time is in the answer
    lag: int = 0  # offsets not yet folded
    stale_because: str | None = None

    def at(self, time: int) -> "Freshness":
        """Of an answer for that time, which is complete once the view has passed it."""
        return Freshness(time) if time <= self.as_of else self

    def show(self) -> FreshnessBody:
        stale = self.stale_because is not None
        return {"as_of": format_time(self.as_of), "lag": self.lag, "stale": stale, "reason": self.stale_because}
