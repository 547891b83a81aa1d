"""`phaseline status` with filters: ask each list that has them."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lifecycles.catalog import Catalog
from lifecycles.engine.model import INTERRUPTED, Kind
from phaseline.commands.shared.fetcher import Fetcher, Item
from phaseline.commands.shared.times import resolved
from phaseline.commands.status.declared import time_in_states
from schemas.errors import WrongCall

_DEFAULT_LIMIT = 20
_OF_EVERY_LIST = {"id", "state", "reason", "closed", INTERRUPTED, "q", "from", "to", "order", "limit"}


def _lists_with(catalog: Catalog, kinds: Sequence[str], names: set[str]) -> Iterator[Kind]:
    if unknown := [each for each in kinds if each not in catalog.kinds]:
        raise WrongCall(f"--kind: {unknown[0][:40]!r} is not one of {', '.join(catalog.kinds)}")
    for name, (lifecycle, kind) in catalog.kinds.items():
        verdicts = ("live", "ready") if name in catalog.judges else ()
        if name in (kinds or catalog.kinds) and names <= {
            *lifecycle.names,
            *kind.fields,
            *kind.flags,
            *kind.tags,
            *verdicts,
        }:
            yield kind


def _states_in(value: str, known: Iterable[Container[str]]) -> list[str]:
    """Commas part them, unless a declared state has one in its name."""
    is_one = any(value.strip().lower() in own for own in known)
    return [name.strip() for name in ([value] if is_one else value.split(","))]


@dataclass(frozen=True)
class Filters:
    kinds: Sequence[str]
    parameters: Mapping[str, Sequence[Any]]  # as the lists take them

    def __bool__(self) -> bool:
        return bool(self.kinds or self.parameters)

    def by_kind(self, catalog: Catalog) -> dict[str, dict[str, Any]]:
        """What to ask of each list that could have such an entity."""
        own = self.parameters.keys() - _OF_EVERY_LIST
        if not (kinds := list(_lists_with(catalog, self.kinds, own))):
            raise WrongCall(f"no kind that was asked for has all of the filters {', '.join(sorted(own))}")
        known = {kind.name: {state.lower(): state for state in kind.states} for kind in kinds}
        states = [name for value in self.parameters.get("state", ()) for name in _states_in(value, known.values())]
        # A kind that lists no states may have any.
        wanted = {
            kind: [own.get(each.lower(), each) for each in states if each.lower() in own or not own]
            for kind, own in known.items()
        }
        if all(known.values()) and (
            unknown := [it for it in states if not any(it.lower() in own for own in known.values())]
        ):
            choices = ", ".join(dict.fromkeys(state for kind in kinds for state in kind.states))
            raise WrongCall(f"--state: {unknown[0][:40].lower()!r} is not one of {choices}")
        times = {name: resolved(self.parameters[name][0]) for name in ("from", "to") if name in self.parameters}
        asked = {"order": "-since", "limit": _DEFAULT_LIMIT, "total": True, **self.parameters, **times}
        return {kind: {**asked, "state": own} for kind, own in wanted.items() if own or not states}


def read_filters(kinds: Sequence[str], options: Mapping[str, Any], pairs: Sequence[str]) -> Filters:
    """An option is a list of values, one value, or None if it was not given. A pair is FIELD=VALUE."""
    parameters = defaultdict[str, list[Any]](list)
    for name, value in options.items():
        if value is not None:
            parameters[name] += value if isinstance(value, list) else [value]
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not (name and equals):
            raise WrongCall(f"--match: {pair[:40]!r} is not FIELD=VALUE")
        if name in _OF_EVERY_LIST:
            raise WrongCall(f"--match takes a naming field, and {name!r} has an option of its own")
        parameters[name].append(value)
    return Filters([name.strip().lower() for value in kinds for name in value.split(",")], dict(parameters))


async def selected(fetcher: Fetcher, filters: Filters) -> dict[str, Item]:
    """By kind, the first page of each list that has any such entity, with the times of a declared `--kind`."""
    catalog, pages = await fetcher.catalog(), {}
    for kind, parameters in filters.by_kind(catalog).items():
        if (page := await fetcher.page("entities", {"kind": kind, **parameters}))["total"]:
            has_times = kind in filters.kinds and catalog.kinds[kind][0].name in catalog.declarations
            pages[kind] = page | (await time_in_states(fetcher, kind, parameters, page["totals"]) if has_times else {})
    return pages
