"""A selection as SQL."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from history.read.alternatives import key_parts_of, values_of
from history.rows import SEARCHED
from lifecycles.engine.selection import Narrowing, Selection

_MOST_PREFIXES = 32  # The engine takes longer to plan more of them than to read the streams that they would spare.
# Settings for a query that the table's key narrows well. The engine's further ways to spare FINAL then cost more than
# they save.
PLAIN_FINAL = """
    split_parts_ranges_into_intersecting_and_non_intersecting_final = 0,
    split_intersecting_parts_ranges_into_layers_final = 0, use_skip_indexes = 0
"""


@dataclass
class Filter:
    terms: list[str] = field(default_factory=list)
    parameters: dict[str, Any] = field(default_factory=dict)

    def add(self, term: str, *values: object) -> None:
        """Each {} in the term stands for a value, which is sent apart from the text."""
        names = [f"p{len(self.parameters) + number}" for number in range(len(values))]
        self.parameters.update(zip(names, values, strict=True))
        self.terms.append(term.format(*(f"%({name})s" for name in names)))

    @property
    def sql(self) -> str:
        return " AND ".join(self.terms)


def either(filters: Iterable[Filter]) -> Filter:
    """One term that holds if any of the filters does."""
    terms, parameters = list[str](), dict[str, Any]()
    for number, each in enumerate(filters):
        terms.append(each.sql.replace("%(", f"%(or{number}_"))
        parameters |= {f"or{number}_{name}": value for name, value in each.parameters.items()}
    return Filter([f"({' OR '.join(terms) or 'false'})"], parameters)


def instant(time: int) -> str:
    """A time as SQL that the table's key can be compared with."""
    return f"fromUnixTimestamp64Nano(toInt64({time}), 'UTC')"


def of_streams(selection: Selection) -> Filter:
    where = Filter()
    where.add("startsWith(stream, {}) AND stream >= {}", selection.prefix, selection.after[0])
    if named := selection.named_streams:
        where.add("stream IN {}", sorted(named))
    for place, parts in key_parts_of(selection).items():
        where.add(f"splitByChar('.', stream)[{place + 1}] IN {{}}", sorted(parts))
        if 1 < len(parts) <= _MOST_PREFIXES and place == selection.prefix.count("."):  # The table's key serves these.
            prefixes = [selection.prefix + part for part in sorted(parts)]
            where.add(f"({' OR '.join(['startsWith(stream, {})'] * len(parts))})", *prefixes)
    return where


def add_fields(where: Filter, selection: Selection) -> None:
    """Add a term for each of the selection's fields that is no part of a stream's key."""
    for name, values in values_of(selection).items():
        if name not in selection.lifecycle.names:
            where.add("JSONExtractString(fields, {}) IN {}", name, values)


def add_narrowing(where: Filter, narrowing: Narrowing) -> None:
    """Add terms on stored forms."""
    if narrowing.ids:
        where.add("id IN {}", sorted(narrowing.ids))
    if narrowing.reasons:
        where.add("reason IN {}", sorted(narrowing.reasons))
    for name, wanted in narrowing.flags.items():
        where.add("JSONExtractBool(detail, {}) = {}", name, wanted)
    for name, pairs in narrowing.tags.items():
        where.add("hasAny(JSONExtractKeysAndValues(detail, {}, 'String'), {})", name, list(pairs))
    if searches := narrowing.searches:
        occurs = f"position({SEARCHED}, {{}}) > 0"
        each = [" AND ".join(f"({' OR '.join([occurs] * len(word))})" for word in search) for search in searches]
        spellings = [spelling for search in searches for word in search for spelling in word]
        where.add(f"({' OR '.join(each)})", *spellings)
