"""Give a row of a Waggle table the query API's shape."""

from collections.abc import Collection
from typing import Any

from ingest.sources.waggle.translate import GOAL_EVENTS, GOAL_PREFIX, PLUGIN_PREFIX
from lifecycles.plugin.lifecycle import PLUGIN
from schemas.errors import BadRecord

_GAPS = {"", "nan", "nat", "<na>", "na", "n/a", "#n/a", "none", "null"}
_FREE_TEXT = ("plugin_args", "reason", "message", "err_msg", "error_log", "goal_name")
_WHOLE_NAMES = [*(PLUGIN_PREFIX + name for name in PLUGIN.ranks), *(GOAL_PREFIX + name for name in GOAL_EVENTS)]
# Older exports keep only the end of a name: `launched`, or `plugin.launched`.
_BY_ENDING = {name.split(".", cut)[-1]: name for name in _WHOLE_NAMES for cut in range(1, 5)}


def is_header(columns: Collection[str]) -> bool:
    if "timestamp" not in columns and "ts" not in columns:
        return False
    is_flattened = "event" in columns and ("plugin_name" in columns or "goal_id" in columns)
    return is_flattened or ("name" in columns and "value" in columns)


def is_row(value: dict[str, Any]) -> bool:
    if "meta" in value:
        return False
    if "event" in value:
        return "plugin_name" in value or "timestamp" in value
    return "name" in value and ("vsn" in value or "meta.vsn" in value)


def _cell(column: str, cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    if column in _FREE_TEXT:
        return None if cell.strip() in ("", "NaN", "nan", "<NA>") else cell
    return None if cell.strip().lower() in _GAPS else cell.strip()


def _whole_name(name: Any, value: Any) -> Any:
    # A measurement may be called `running` too, but its value names no goal or plugin.
    is_of_scheduler = isinstance(value, dict | str) and ("goal_id" in value or "plugin_name" in value)
    return _BY_ENDING.get(name.lower(), name) if is_of_scheduler and isinstance(name, str) else name


def as_record(row: dict[str, Any]) -> dict[str, Any]:
    if "end_state" in row:  # Its `reason` and `return_code` belong to another event than its `event` and time.
        raise BadRecord("this is a table of runs (it has `end_state`); import the events that it was made from")
    # A gap must vanish, because the era of a record shows in which keys it has.
    cells = {column: cell for column, given in row.items() if (cell := _cell(column, given)) is not None}
    record: dict[str, Any] = {key: cells[key] for key in ("timestamp", "ts") if key in cells}
    record["meta"] = {"vsn": cells.get("meta.vsn") or cells.get("vsn")}
    name, value = ("event", cells) if "event" in row and "value" not in row else ("name", cells.get("value"))
    if name not in cells:
        raise BadRecord(f"`{name}` is empty")
    return {**record, "name": _whole_name(cells[name], value), "value": value}
