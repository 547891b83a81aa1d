"""`phaseline status` with filters: ask each list that has them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lifecycles.engine.model import INTERRUPTED, Kind
from lifecycles.shipped import SHIPPED
from phaseline.commands.shared.fetcher import Fetcher, Item
from phaseline.commands.shared.times import resolved
from schemas.errors import WrongCall

_DEFAULT_LIMIT = 20
_OF_EVERY_LIST = {"id", "state", "reason", "closed", INTERRUPTED, "q", "from", "to", "order", "limit"}


def _names_in(values: Sequence[str]) -> list[str]:
    return [name.strip().lower() for value in values for name in value.split(",")]


def _lists_with(kinds: Sequence[str], names: set[str]) -> Iterator[Kind]:
    if unknown := [each for each in kinds if each not in SHIPPED.kinds]:
        raise WrongCall(f"--kind: {unknown[0][:40]!r} is not one of {', '.join(SHIPPED.kinds)}")
    for name, (lifecycle, kind) in SHIPPED.kinds.items():
        verdicts = ("live", "ready") if name in SHIPPED.judges else ()
        if name in (kinds or SHIPPED.kinds) and names <= {
            *lifecycle.names,
            *kind.fields,
            *kind.flags,
            *kind.tags,
            *verdicts,
        }:
            yield kind


@dataclass(frozen=True)
class Filters:
    kinds: Sequence[str]
    parameters: Mapping[str, Sequence[Any]]  # as the lists take them

    def __bool__(self) -> bool:
        return bool(self.kinds or self.parameters)

    def by_kind(self) -> dict[str, dict[str, Any]]:
        """What to ask of each list that could have such an entity."""
        own = self.parameters.keys() - _OF_EVERY_LIST
        if not (kinds := list(_lists_with(self.kinds, own))):
            raise WrongCall(f"no kind that was asked for has all of the filters {', '.join(sorted(own))}")
        states = _names_in(self.parameters.get("state", ()))
        known = {kind.name: [state.lower() for state in kind.states] for kind in kinds}
        if unknown := [each for each in states if not any(each in own for own in known.values())]:
            choices = ", ".join(dict.fromkeys(state for kind in kinds for state in kind.states))
            raise WrongCall(f"--state: {unknown[0][:40]!r} is not one of {choices}")
        times = {name: resolved(self.parameters[name][0]) for name in ("from", "to") if name in self.parameters}
        asked = {"order": "-since", "limit": _DEFAULT_LIMIT, "total": True, **self.parameters, **times}
        wanted = {kind: [each for each in states if each in own] for kind, own in known.items()}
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
    return Filters(_names_in(kinds), dict(parameters))


async def selected(fetcher: Fetcher, filters: Filters) -> dict[str, Item]:
    """By kind, the first page of each list that has any such entity."""
    asked = filters.by_kind().items()
    pages = {kind: await fetcher.page(SHIPPED.kinds[kind][1].route, parameters) for kind, parameters in asked}
    return {kind: page for kind, page in pages.items() if page["total"]}
