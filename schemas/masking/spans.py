"""The stretches of a text that hold secrets."""

from collections.abc import Iterable
from itertools import islice

MASK = "***"
MOST_PLACES = 30_000

Span = tuple[int, int]  # An empty one is a place that was looked at and had no secret.


def bounded(places: Iterable[Span], text: str) -> list[Span]:
    """Give up on a text that is made to be slow, and take all the rest of it for a secret."""
    spans = list(islice(places, MOST_PLACES + 1))
    if len(spans) > MOST_PLACES:
        spans[-1] = (spans[-1][0], len(text))
    return spans


def hide(spans: Iterable[Span], text: str) -> str:
    """Put one MASK in place of each span, or of each group of them that touch."""
    parts: list[str] = []
    kept = 0
    for start, end in sorted(span for span in spans if span[0] < span[1]):
        if start > kept or not parts:
            parts += [text[kept:start], MASK]
        kept = max(kept, end)
    return "".join([*parts, text[kept:]])
