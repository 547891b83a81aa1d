"""The words and the table by which `status` tells of declared lifecycles."""

from collections.abc import Iterator

from lifecycles.catalog import Catalog
from phaseline.commands.shared.fetcher import Item
from phaseline.commands.shared.plain_text import printable, span
from schemas.keys import lifecycle_name
from schemas.times import SECOND

_HEADINGS = {"now": "now", "stuck": "stuck", "ended": "stays", "p50_ns": "median", "p95_ns": "p95", "p99_ns": "p99"}
_MAX_ROWS = 256  # Without `states`, any type is one.
_GAP = "  "


def entity_notes(catalog: Catalog, item: Item, stay: str) -> list[str]:
    """A headline, and then notes."""
    declaration, detail = catalog.declarations[lifecycle_name(item["id"])], item["detail"]
    name = "/".join(item[each] for each in declaration.naming_fields if item.get(each))
    verdict = "" if "ready" not in item or item["closed"] else ", ready" if item["ready"] else ", not ready"
    facts = {each: item[each] for each in declaration.fields if item.get(each)} | detail.get("attributes", {})
    members = ", ".join(f"{count:,} {state}" for state, count in detail.get("members", {}).items())
    return [
        f"{item['kind']} {name}: {stay}{verdict}",
        ", ".join(f"{key}={value}" for key, value in facts.items()),
        detail.get("message") or "",
        detail.get("verdict") or members,
    ]


def _cell(name: str, value: int | None) -> str:
    if not name.endswith("_ns"):
        return f"{value or 0:,}"
    return "-" if value is None else span(value / SECOND)


def state_table(rows: list[Item], width: int) -> Iterator[str]:
    """A state's name is cut short if the numbers would not fit beside it."""
    names = [name for name in _HEADINGS if name in rows[0]]
    cells = [[printable(row["state"]), *(_cell(name, row[name]) for name in names)] for row in rows[:_MAX_ROWS]]
    cells.insert(0, ["state", *map(_HEADINGS.__getitem__, names)])
    first, *sizes = (max(map(len, column)) for column in zip(*cells, strict=True))
    first = min(first, max(12, width - sum(sizes) - len(_GAP) * (len(sizes) + 1)))
    for state, *numbers in cells:
        shown = state.ljust(first) if len(state) <= first else f"{state[: first - 3]}..."
        yield _GAP + _GAP.join([shown, *map(str.rjust, numbers, sizes)])
    if len(rows) > _MAX_ROWS:
        yield f"{_GAP}and {len(rows) - _MAX_ROWS:,} more; --json lists all"
