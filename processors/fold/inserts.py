"""A large batch goes to history in several inserts, so that the engine stores one while the next is being folded."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

from lifecycles.engine.fold import Folded
from lifecycles.engine.head import Head
from schemas.dead_letters import DeadLetter


@dataclass(slots=True)
class Insert:
    """All that the batch has for some streams, so a crash between two inserts leaves no stream half done."""

    letters: list[DeadLetter]
    folded: list[Folded] = field(default_factory=list)
    heads: dict[str, Head] = field(default_factory=dict)


def store_in_turn(inserts: Iterable[Insert], store: Callable[[Insert], None]) -> dict[str, Head]:
    """Store each, and give the heads of all. Whether it returns or raises, no write is still under way."""
    heads: dict[str, Head] = {}
    storing: Future[None] | None = None
    with ThreadPoolExecutor(1) as writer:
        for insert in inserts:
            if storing:
                storing.result()
            storing = writer.submit(store, insert)
            heads |= insert.heads
    if storing:
        storing.result()
    return heads
