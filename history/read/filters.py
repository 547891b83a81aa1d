"""A selection as SQL."""

from dataclasses import dataclass, field
from typing import Any

from lifecycles.engine.selection import Selection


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


def instant(time: int) -> str:
    """A time as SQL that the table's key can be compared with."""
    return f"fromUnixTimestamp64Nano(toInt64({time}), 'UTC')"


def of_streams(selection: Selection) -> Filter:
    where = Filter()
    where.add("startsWith(stream, {}) AND stream >= {}", selection.prefix, selection.after[0])
    for place, part in selection.key_parts.items():
        where.add(f"splitByChar('.', stream)[{place + 1}] = {{}}", part)
    return where
