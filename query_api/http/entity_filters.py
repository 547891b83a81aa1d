"""Read the filters that the lists and the change feed share."""

from collections.abc import Sequence
from dataclasses import replace

from fastapi import HTTPException, Request
from pydantic import TypeAdapter, ValidationError

from history.read.alternatives import Values, selection_of
from lifecycles.catalog import Catalog
from lifecycles.engine.model import INTERRUPTED, Kind
from lifecycles.engine.search import Search, read_search
from lifecycles.engine.selection import Narrowing, Selection
from query_api.http.parameters import NAMING_FIELD, SEVERAL_HELP, choose_states, given

SEARCH_HELP = "Words that must all occur, in any case, in the names, state, reason or error text"
_MAX_WORDS = 32
_VERDICTS = ("live", "ready")
_COMMON = {
    "state": SEVERAL_HELP,
    "closed": "true or false: whether its life has ended",
    "id": "Repeat it for either of several entities",
    "stream": "The key of its stream, which a member shares with its parent. Repeat it for either of several",
    "reason": "The whole reason, or nothing for those that have none",
    INTERRUPTED: "true or false: whether it was cut short from outside",
    "q": SEARCH_HELP,
}
_read_boolean = TypeAdapter(bool).validate_python


def _boolean(name: str, asked: Values) -> bool | None:
    """None if either will do."""
    try:
        values = set(map(_read_boolean, asked.get(name, ())))
    except ValidationError:
        raise HTTPException(400, f"`{name}` takes true or false") from None
    return values.pop() if len(values) == 1 else None


def _tag(name: str, text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise HTTPException(400, f"`{name}`: {text!r} is not KEY=VALUE")
    return key, value


def read_searches(asked: Values) -> Sequence[Search]:
    searches = list(map(read_search, asked.get("q", ())))
    if sum(map(len, searches)) > _MAX_WORDS:
        raise HTTPException(400, f"`q` takes at most {_MAX_WORDS} words")
    return searches if all(searches) else ()  # One with no words finds everything.


class EntityFilters:
    """Those of one kind."""

    def __init__(self, catalog: Catalog, kind: str) -> None:
        self._lifecycle, self.kind = catalog.kinds[kind]
        self._names = [*self._lifecycle.names, *self.kind.fields]
        self._verdicts = _VERDICTS if kind in catalog.judges else ()
        # It is answered by reading every stream, so a kind that piles up does not have it.
        failing = ["failing"] if self.kind.ailment and not self.kind.listed_from_history else []
        self.described = {  # by parameter
            **dict.fromkeys([*self._verdicts, *self.kind.flags, *failing], "true or false"),
            **_COMMON,
            **dict.fromkeys(self.kind.tags, "KEY=VALUE. Repeat it for either of several"),
            **dict.fromkeys(self._names, NAMING_FIELD),
        }

    def selection(self, request: Request, beside: Sequence[Kind] = ()) -> Selection:
        """The states of the kinds `beside` it may be asked for too."""
        asked, kind = given(request, self.described), self.kind
        fields = {name: asked.pop(name) for name in self._names if name in asked}
        for name in self._verdicts:
            if (passed := _boolean(name, asked)) is not None:
                fields[name] = [str(passed).lower()]
        narrowing = Narrowing(
            ids=frozenset(asked.get("id", ())),
            streams=frozenset(asked.get("stream", ())),
            reasons=frozenset(asked.get("reason", ())),
            flags={name: value for name in (INTERRUPTED, *kind.flags) if (value := _boolean(name, asked)) is not None},
            tags={key: [_tag(name, each) for each in asked[name]] for name, key in kind.tags.items() if name in asked},
            failing=_boolean("failing", asked),
            searches=read_searches(asked),
        )
        return replace(
            selection_of(self._lifecycle, kind, fields),
            states=choose_states("state", asked.get("state", ()), [kind, *beside]),
            closed=_boolean("closed", asked),
            narrowing=narrowing,
        )


class FleetFilters:
    """Those of all kinds. A filter also selects the kinds that have it."""

    def __init__(self, catalog: Catalog) -> None:
        self._by_kind = {kind: EntityFilters(catalog, kind) for kind in catalog.kinds}
        self.described = {name: text for each in self._by_kind.values() for name, text in each.described.items()}

    def selections(self, request: Request, kinds: Sequence[str]) -> list[Selection]:
        """One for each of these kinds, or for each of all, that has the request's filters."""
        asked = given(request, self.described).keys()
        fitting = [each for kind in kinds or self._by_kind if asked <= (each := self._by_kind[kind]).described.keys()]
        if not fitting:
            raise HTTPException(400, f"no kind that was asked for has all of the fields {', '.join(asked)}")
        return [each.selection(request, [other.kind for other in fitting]) for each in fitting]
