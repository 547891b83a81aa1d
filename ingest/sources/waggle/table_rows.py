"""Give a row of a Waggle table the query API's shape."""

from collections.abc import Collection
from typing import Any

from schemas.errors import BadRecord

_GAPS = {"", "nan", "nat", "<na>", "na", "n/a", "#n/a", "none", "null"}
_FREE_TEXT = ("plugin_args", "reason", "message", "err_msg", "error_log")


def is_header(columns: Collection[str]) -> bool:
    if "timestamp" not in columns and "ts" not in columns:
        return False
    return ("name" in columns and "value" in columns) or ("event" in columns and "plugin_name" in columns)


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
    return {**record, "name": cells[name], "value": value}
