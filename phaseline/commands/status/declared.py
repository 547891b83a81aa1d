"""Gather what `status` shows of declared lifecycles."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from lifecycles.catalog import Catalog
from lifecycles.findings.generic import STUCK
from phaseline.commands.shared.fetcher import Fetcher, Item
from phaseline.commands.status.counts import less_retired, open_counts
from schemas.errors import Unavailable, UserError
from schemas.keys import lifecycle_name
from schemas.times import format_time, parse_time

MAX_EXPLAINED = 20
_TIMES = ("ended", "p50_ns", "p95_ns", "p99_ns")
_OF_THE_PAGE = {"order", "limit", "total"}
_NOT_OF_STAYS = {"q", "closed", "interrupted", "live", "ready"}


def is_declared(catalog: Catalog, item: Item) -> bool:
    return lifecycle_name(item["id"]) in catalog.declarations


def _rows(states: Iterable[str], columns: Mapping[str, Mapping[str, Any]]) -> list[Item]:
    """A row for each state that any column has, in the order of `states`."""
    seen = sorted({state for column in columns.values() for state in column})
    ordered = dict.fromkeys([*(each for each in states if each in seen), *seen])
    return [{"state": state, **{name: column.get(state) for name, column in columns.items()}} for state in ordered]


def _stuck(findings: Iterable[Item], kind: str) -> Counter[str]:
    own = [each for each in findings if each["rule"] == STUCK and each["kind"] == kind]
    return Counter(each["evidence"]["entities"][0]["state"] for each in own)


async def open_by_state(fetcher: Fetcher, findings: list[Item]) -> list[Item]:
    """For each declared lifecycle, how many are open and how many are stuck in each state, less the retired."""
    tables = []
    for declaration in (await fetcher.catalog()).declarations.values():
        kind = declaration.member_kind
        columns = {"now": await open_counts(fetcher, kind), STUCK: _stuck(findings, kind)}
        tables.append({"kind": kind, "states": _rows(declaration.states, columns)})
    return tables


async def _explained(fetcher: Fetcher, entity: Item) -> Item:
    if "ready" not in entity or entity["closed"] or entity["retired"]:
        return entity
    names = {name: entity[name] for name in (await fetcher.catalog()).lifecycle_of(entity["id"]).names}
    verdict = await fetcher.verdict("readyz", kind=entity["kind"], **names)
    return {**entity, "detail": {**entity["detail"], "verdict": verdict["message"]}}


async def with_verdicts(fetcher: Fetcher, entities: list[Item]) -> list[Item]:
    """The first of those that have probes get the message of their verdict."""
    return [await _explained(fetcher, each) for each in entities[:MAX_EXPLAINED]] + entities[MAX_EXPLAINED:]


async def not_ready(fetcher: Fetcher) -> list[Item]:
    found = []
    for name, declaration in (await fetcher.catalog()).declarations.items():
        if declaration.probes is not None:
            found += await fetcher.items("entities", kind=name, ready="false", closed="false")
    return await with_verdicts(fetcher, [each for each in found if not each["retired"]])


async def members_of(fetcher: Fetcher, entity: Item) -> list[Item]:
    """The open ones, if it is a whole."""
    declaration = (await fetcher.catalog()).declarations.get(entity["kind"])
    if not (declaration and declaration.member):
        return []
    names = {name: entity[name] for name in declaration.names}
    return await fetcher.items("entities", kind=declaration.member_kind, closed="false", **names)


async def time_in_states(fetcher: Fetcher, kind: str, parameters: Item, totals: Mapping[str, int]) -> Item:
    """Of the entities that a list's `parameters` select, over all of history unless they give a range."""
    filters = {name: value for name, value in parameters.items() if value and name not in _OF_THE_PAGE}
    if parameters.keys() & _NOT_OF_STAYS:
        return {}
    columns: dict[str, Mapping[str, Any]] = {"now": await less_retired(fetcher, kind, filters, totals)}
    if not filters:
        columns[STUCK] = _stuck(await fetcher.items("findings", rule=STUCK, kind=kind), kind)
    if fetcher.at:
        filters["to"] = min(format_time(parse_time(fetcher.at) + 1), filters.get("to", "9"))
    try:
        stats = await fetcher.stats({"kind": kind, "from": format_time(0), **filters})
    except (Unavailable, UserError) as error:  # The list is of use without them.
        return {"times_error": str(error)}
    columns |= {name: {row["state"]: row[name] for row in stats} for name in _TIMES}
    return {"states": _rows((await fetcher.catalog()).kinds[kind][1].states, columns)}
