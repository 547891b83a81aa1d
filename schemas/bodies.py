"""For the TypedDicts that the API's answers are built as. The OpenAPI document is made from the same types."""

from collections.abc import Callable
from typing import Annotated, TypedDict, TypeVar

from msgspec import Meta

T = TypeVar("T", bound=type)

Time = Annotated[str, Meta(examples=["2026-01-05T10:00:03.000000000Z"], extra_json_schema={"format": "date-time"})]
Id = Annotated[
    str, Meta(description="Safe in a URL. It starts with its stream's key", examples=["pipeline.edge-1.logs.main"])
]


def published_as(name: str) -> Callable[[T], T]:
    """Give a body the name that it has in the OpenAPI document, where that is taken by another class."""

    def rename(body: T) -> T:
        body.__name__ = name
        return body

    return rename


class Rejection(TypedDict):
    index: int
    cause: Annotated[str, Meta(examples=["an event must be a JSON object"])]


class Receipt(TypedDict):
    """What a producer is told of the events that it has posted."""

    accepted: int
    rejected: list[Rejection]
