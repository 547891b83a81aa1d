"""The settings under which a user's query runs: our limits, and the few that a client may choose."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass

from clickhouse_connect.driver.binding import format_str

from history.schema.migrate import PRIVATE
from history.user_sql.allow_list import DATABASE
from history.user_sql.errors import Cause, QueryError

_LOWERED = ("max_execution_time", "max_memory_usage", "max_result_rows", "max_threads")
_PASSED_ON = {
    *("limit", "offset", "session_timezone", "join_use_nulls", "prefer_column_name_to_alias"),
    *("date_time_input_format", "date_time_output_format", "cast_string_to_dynamic_use_inference"),
    *("output_format_json_quote_64bit_integers", "output_format_json_escape_forward_slashes"),
    *("output_format_arrow_string_as_string", "output_format_native_write_json_as_string"),
    *("output_format_native_use_flattened_dynamic_and_json_serialization", "output_format_pretty_row_numbers"),
}
# Clients send these unasked, and they change nothing here.
_IGNORED = {
    *("enable_http_compression", "send_progress_in_http_headers", "http_headers_progress_interval_ms"),
    *("cancel_http_readonly_queries_on_client_close", "log_comment"),
    *("network_compression_method", "network_zstd_compression_level", "http_zlib_compression_level"),
}
TABLE_FILTERS = "additional_table_filters"  # A client's are written into its query, and never passed on.
CLIENT_SETTINGS = frozenset({*_LOWERED, *_PASSED_ON, *_IGNORED, TABLE_FILTERS})

_LISTED = {
    "system.databases": f"name = '{DATABASE}'",
    "system.tables": f"database = '{DATABASE}' AND NOT startsWith(name, '{PRIVATE}')",
    "system.columns": f"database = '{DATABASE}' AND NOT startsWith(table, '{PRIVATE}')",
}
_DEFAULTS = {
    "session_timezone": "UTC",
    TABLE_FILTERS: f"{{{', '.join(f'{format_str(k)}: {format_str(v)}' for k, v in _LISTED.items())}}}",
    # A result is whole or an error, whatever a server's own profile says.
    "result_overflow_mode": "throw",
    "timeout_overflow_mode": "throw",
    "output_format_pretty_max_rows": str(1 << 62),
    "output_format_pretty_max_value_width": "0",
    "output_format_pretty_max_column_name_width_cut_to": "0",
    "output_format_pretty_color": "0",
    "output_format_pretty_display_footer_column_names": "0",
    "output_format_pretty_single_large_number_tip_threshold": "0",
    "output_format_pretty_fallback_to_vertical": "0",
    "print_pretty_type_names": "0",
    "max_temporary_data_on_disk_size_for_query": "1",  # 0 would be no limit
}
_FOR_THE_COMMAND_LINE = {
    "date_time_output_format": "iso",
    "format_csv_null_representation": "",
    "output_format_json_quote_64bit_integers": "0",
    "output_format_json_escape_forward_slashes": "0",
    "output_format_pretty_row_numbers": "0",
}


@dataclass(frozen=True)
class Limits:
    seconds: float
    memory: int
    rows: int


def _at_most(ceiling: float, name: str, value: str) -> str:
    try:
        asked = float(value)
    except ValueError:
        raise QueryError(Cause.BAD_ARGUMENTS, f"the setting {name} takes a number") from None
    chosen = asked if 0 < asked < ceiling else ceiling  # To ClickHouse, 0 means no limit.
    return f"{max(chosen, 0.001):.3f}" if name == "max_execution_time" else str(math.ceil(chosen))


def session_settings(limits: Limits, asked: Mapping[str, str], from_command_line: bool) -> dict[str, str]:
    if refused := sorted(asked.keys() - CLIENT_SETTINGS):
        raise QueryError(Cause.READONLY, f"Cannot modify '{refused[0]}' setting in readonly mode")
    threads = max(1, (os.cpu_count() or 1) // 2)  # The other cores are for the fold.
    ceilings = zip(_LOWERED, (limits.seconds, limits.memory, limits.rows, threads), strict=True)
    return {
        **_DEFAULTS,
        **(_FOR_THE_COMMAND_LINE if from_command_line else {}),
        **{name: value for name, value in asked.items() if name in _PASSED_ON},
        **{name: _at_most(ceiling, name, asked.get(name, "0")) for name, ceiling in ceilings},
    }
