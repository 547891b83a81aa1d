"""The part of a declaration that says how to read a log: its name, names, fields and `read`."""

import json
import re
import unicodedata
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

from ingest.declared.tables import plain_name
from ingest.declared.values import as_attributes, as_name, as_number
from ingest.suggestion.columns import Roles, is_time
from ingest.suggestion.sample import Column, Sample, lacks_zone, words_of
from lifecycles.declared import reserved
from lifecycles.declared.declaration import Declaration
from schemas.errors import BadRecord

_MAX_FIELDS = 8
_MAX_FIELD_VALUES = 50
_ID_WORDS = re.compile(r"(_(concept_name|id|key|no|nr|number|ref|reference|serial|name))+$")
# These are read from the column of their name unasked, and refuse a record if that means something else.
_CHECKED: dict[str, Callable[[Any], object]] = {
    "event_id": as_name,
    "source": as_name,
    "sequence": as_number,
    "attributes": as_attributes,
}


def _identifier(text: str) -> str:
    """Empty if it has no Latin letter."""
    letters = unicodedata.normalize("NFKD", "_".join(words_of(text))).encode("ascii", "ignore").decode()
    return re.sub(r"^[^a-z]+", "", letters.lower())[:32].rstrip("_")


def lifecycle_name(roles: Roles, subject: str, in_use: Collection[str]) -> str:
    """`order` for the column `Order ID`, or for the cases of orders.csv."""
    own = _ID_WORDS.sub("", "_" + _identifier(str(roles.names[-1]))).lstrip("_")
    name = (own if own not in ("", "case", "trace", "subject") else _identifier(subject)[:24]) or "case"
    return f"my_{name}" if name in in_use or name.startswith("private_") else name


def _free(wanted: str, lifecycle: str, taken: Collection[str]) -> str:
    name = f"{lifecycle[:12]}_{wanted}" if wanted in reserved.NAMES else wanted
    numbered = (name, *(f"{name}_{number}" for number in range(2, 100)))
    return next(each for each in numbered if plain_name(each) not in map(plain_name, (*taken, *reserved.NAMES)))


def _is_field(column: Column) -> bool:
    """Whether it is worth filtering and grouping by."""
    is_text = not (is_time(column) or column.has_clocks or column.has_numbers)
    is_read = plain_name(str(column)) in map(plain_name, (*_CHECKED, "reason", "message"))
    return is_text and not is_read and 1 < len(column.values) <= min(_MAX_FIELD_VALUES, len(column.cells) // 2)


def _means_otherwise(name: str, column: Column, roles: Roles) -> bool:
    if len(column.path) > 1 or plain_name(str(column)) != plain_name(name):
        return False
    try:
        for value in column.values:
            _CHECKED[name](value)
    except BadRecord:
        return True
    # Events that share an id count as one.
    events = {tuple(each.cells.get(row) for each in (column, *roles.time, roles.state)) for row in column.cells}
    return name == "event_id" and len(events) > len(column.values)


def outline(lifecycle: str, sample: Sample, roles: Roles, time_zone: str | None) -> Declaration:
    """It has no states yet, so it takes every type."""
    sources: dict[str, Column] = {}
    for column in roles.names:
        name = re.sub(r"^case(_concept_name)?$", "case_id", _identifier(str(column))) or "id"
        sources[_free(name, lifecycle, sources)] = column
    others = [each for each in sample.columns if each not in (*roles.names, *roles.time, roles.state)]
    for column in [each for each in others if _identifier(str(each)) and _is_field(each)][:_MAX_FIELDS]:
        sources[_free(_identifier(str(column)), lifecycle, sources)] = column
    times = [each.expression for each in roles.time]
    read = {
        **{name: column.expression for name, column in sources.items()},
        "time": times[0] if len(times) == 1 else f"join(' ', [{', '.join(times)}])",
        "type": roles.state.expression,
    }
    for name in _CHECKED:
        if any(_means_otherwise(name, each, roles) for each in sample.columns):
            read[name] = "`null`"
    spelled = [" ".join(each.cells.get(row, "") for each in roles.time).strip() for row in roles.time[0].cells]
    return Declaration(
        name=lifecycle,
        names=tuple(sources)[: len(roles.names)],
        fields=tuple(sources)[len(roles.names) :],
        read={name: expression for name, expression in read.items() if expression != name},
        time_zone=time_zone or ("UTC" if not sample.is_whole or lacks_zone(spelled) else None),
    )


def state_name(event_type: str) -> str:
    """The type itself, unless no state can be called that."""
    name = " ".join("".join(char if char.isprintable() else " " for char in event_type).split())
    if event_type.lower() in reserved.TYPES or not name:
        return f"{name} event".strip()
    return event_type if event_type.isprintable() else name


def with_renamed_types(declaration: Declaration, renamed: Mapping[str, str]) -> Declaration:
    def literal(text: str) -> str:
        return "`" + json.dumps(text).replace("`", "\\`") + "`"

    read = dict(declaration.read or {})
    column = read.get("type", "type")
    cases = [f"({column} == {literal(old)} && {literal(new)})" for old, new in sorted(renamed.items())]
    return replace(declaration, read={**read, "type": " || ".join([*cases, column])}) if renamed else declaration
