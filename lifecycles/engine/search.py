"""Search entities by words. History stores each entity's text, so that it finds what memory would."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from lifecycles.engine.model import Form, Kind, Lifecycle

Search = Sequence[Sequence[str]]  # words that must all occur, each in one of its spellings

_SPACED_SLASH = re.compile(r"(?<=\S) / (?=\S)")


def read_search(text: str) -> Search:
    """`a / b` is one word, which may also be spelt `a/b`."""
    words = _SPACED_SLASH.sub("\n", " ".join(text.casefold().split())).split(" ")
    return [sorted({word.replace("\n", "/"), word.replace("\n", " / ")}) for word in words if word]


def is_found(searches: Iterable[Search], text: str) -> bool:
    """Whether any of the searches finds the text."""
    return any(all(any(each in text for each in spellings) for spellings in search) for search in searches)


def searched_text(lifecycle: Lifecycle[Any, Any], kind: Kind, entity: Form, detail: dict[str, Any]) -> str:
    """Its names joined by slashes, its state, its reason and its errors, with case folded."""
    fields = entity.fields
    names = [str(value) for name in (*lifecycle.names, *kind.fields) if type(value := fields.get(name)) in (str, int)]
    lines = ["/".join(names), entity.state, entity.reason or ""]
    if short := kind.shown_as or kind.called_by:
        lines.append("/".join([str(value) for name in short if (value := fields[name])]))
    lines += filter(None, kind.errors(fields, detail))
    return "\n".join(lines).casefold()
