"""Which subjects a question about verdict history is for."""

from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import HTTPException, Query, Request

from history.read.alternatives import selection_of
from history.read.subjects import Subjects
from lifecycles.catalog import Catalog
from query_api.http.parameters import NAMING_FIELD, check_parameters, choose, described, given
from query_api.state.freshness import Freshness
from query_api.state.live_view import LiveView
from schemas.keys import stream_names

Ids = Annotated[list[str] | None, Query(alias="id")]
_SHARED = ("kind", "id", "probe", "from", "to", "limit", "cursor")


def judged_kinds(catalog: Catalog, values: Sequence[str]) -> list[str]:
    """Those that the parameter `kind` names."""
    for name in values:
        if name in catalog.declarations and name not in catalog.judges:
            raise HTTPException(400, f"`kind`: {name} has no verdicts; add `probes` to its declaration")
    return choose("kind", values, catalog.judges)


class SubjectFilters:
    def __init__(self, view: LiveView) -> None:
        self._view, self._catalog = view, view.catalog
        self._names = {kind: judge.terms.names for kind, judge in view.catalog.judges.items()}
        self._every_name = set[str]().union(*self._names.values())
        self.documented = described(dict.fromkeys(sorted(self._every_name), NAMING_FIELD))

    def read(self, request: Request, kinds: Sequence[str], ids: Sequence[str], *further: str) -> list[Subjects]:
        """For each kind that fits, in the order of their keys. `further` are the route's own parameters."""
        check_parameters(request, {*self._every_name, *_SHARED, *further})
        names = given(request, self._every_name)
        asked = judged_kinds(self._catalog, kinds) or self._names
        fitting = [kind for kind in asked if names.keys() <= set(self._names[kind])]
        if not fitting:
            raise HTTPException(400, f"no kind that was asked for has all of the fields {', '.join(names)}")
        lifecycles = {self._catalog.kinds[kind][0].name: len(own) for kind, own in self._names.items()}
        for each in ids:
            if lifecycles.get(each.partition(".")[0]) != each.count("."):
                have = " or a ".join(self._names)
                raise HTTPException(400, f"`id`: {each[:200]!r} has no verdicts; give the id of a {have}")
        selections = [selection_of(*self._catalog.kinds[kind], names) for kind in fitting]
        return [
            Subjects(each, each.among(sorted(set(ids))) if ids else None, list(self._view.retirements))
            for each in sorted(selections, key=lambda each: each.prefix)
        ]

    def named(self, subjects: Subjects, stream: str) -> dict[str, Any]:
        """What a row about one of them starts with."""
        kind = subjects.selection.kind.name
        return {"kind": kind, "id": stream, **dict(zip(self._names[kind], stream_names(stream), strict=True))}


def freshness_of(view: LiveView, asked: Sequence[Subjects]) -> Freshness:
    freshness = view.freshness()
    for selection, ids, _ in asked:
        for prefix in [selection.prefix] if ids is None else ids:
            freshness = view.refolds.applied_to(freshness, prefix, of_verdicts=True)
    return freshness
