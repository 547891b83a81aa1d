"""Tell a failure of ClickHouse that passes by itself from one that does not.

ClickHouse names the cause of each error. A name that is not listed here counts as passing, since waiting loses nothing.
"""

import re
from enum import Enum

from schemas.errors import Unavailable, tls_fault


class Fault(Enum):
    """Why ClickHouse will go on refusing. The value says what to do about it."""

    RIGHTS = "check the login of Phaseline's user, its grants and its settings profile"
    SCHEMA = "undo the change to the tables of the database `phaseline`, or restore a backup"
    SERVER = "check that the server's version and its settings are ones that Phaseline supports"
    ROW = "remove the constraint, view or size limit that refuses the row"


NAMES = {
    Fault.RIGHTS: {
        "ACCESS_DENIED", "AUTHENTICATION_FAILED", "DATABASE_ACCESS_DENIED", "FUNCTION_NOT_ALLOWED",
        "IP_ADDRESS_NOT_ALLOWED", "QUERY_IS_PROHIBITED", "READONLY", "REQUIRED_PASSWORD",
        "SETTING_CONSTRAINT_VIOLATION", "UNKNOWN_USER", "WRONG_PASSWORD",
    },
    Fault.SCHEMA: {
        "ILLEGAL_COLUMN", "ILLEGAL_FINAL", "ILLEGAL_TYPE_OF_ARGUMENT", "INCOMPATIBLE_COLUMNS",
        "NOT_FOUND_COLUMN_IN_BLOCK", "NO_COMMON_TYPE", "NO_SUCH_COLUMN_IN_TABLE", "NUMBER_OF_COLUMNS_DOESNT_MATCH",
        "TABLE_IS_PERMANENTLY_READ_ONLY", "THERE_IS_NO_COLUMN", "TYPE_MISMATCH", "UNKNOWN_DATABASE",
        "UNKNOWN_IDENTIFIER", "UNKNOWN_TABLE",
    },
    Fault.SERVER: {
        "BAD_ARGUMENTS", "INCORRECT_QUERY", "NOT_IMPLEMENTED", "SUPPORT_IS_DISABLED", "SYNTAX_ERROR",
        "TABLE_SIZE_EXCEEDS_MAX_DROP_SIZE_LIMIT", "UNKNOWN_DATABASE_ENGINE", "UNKNOWN_FORMAT", "UNKNOWN_FUNCTION",
        "UNKNOWN_SETTING", "UNKNOWN_STORAGE",
    },
    Fault.ROW: {
        "ARGUMENT_OUT_OF_BOUND", "CANNOT_CONVERT_TYPE", "CANNOT_INSERT_NULL_IN_ORDINARY_COLUMN", "CANNOT_PARSE_BOOL",
        "CANNOT_PARSE_DATE", "CANNOT_PARSE_DATETIME", "CANNOT_PARSE_INPUT_ASSERTION_FAILED", "CANNOT_PARSE_IPV4",
        "CANNOT_PARSE_IPV6", "CANNOT_PARSE_NUMBER", "CANNOT_PARSE_TEXT", "CANNOT_PARSE_UUID", "DECIMAL_OVERFLOW",
        "FUNCTION_THROW_IF_VALUE_IS_NON_ZERO", "ILLEGAL_DIVISION", "INCORRECT_DATA", "TOO_LARGE_ARRAY_SIZE",
        "TOO_LARGE_STRING_SIZE", "UNKNOWN_ELEMENT_OF_ENUM", "VALUE_IS_OUT_OF_RANGE_OF_DATA_TYPE", "VIOLATED_CONSTRAINT",
    },
}  # fmt: skip
_BY_NAME = {name: fault for fault, names in NAMES.items() for name in names}
# A proxy in front of the server refuses with a status alone, which the client gives only in its text.
_STATUS = re.compile(r"HTTP driver received HTTP status (\d+)")
_BY_STATUS = {"401": Fault.RIGHTS, "403": Fault.RIGHTS, "413": Fault.ROW}
_PREAMBLE = re.compile(r"^Received ClickHouse exception, code: \d+, server response: ")


class Refused(Unavailable):
    """Trying again is safe, but fails until somebody has mended the cause."""

    def __init__(self, place: str, fault: Fault, cause: str) -> None:
        super().__init__(f"ClickHouse at {place} refuses, and waiting will not help: {cause}; {fault.value}")
        self.fault, self.cause = fault, cause


class RowRefused(Refused):
    """History takes other rows, but not one of these."""


def first_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:600]


def failure(place: str, error: Exception) -> Unavailable:
    """What an error of the client or the engine means."""
    name, status = getattr(error, "name", None), _STATUS.match(str(error))
    cause = tls_fault(error, "clickhouse") or _PREAMBLE.sub("", first_line(error))
    if name and name not in cause:  # It comes last, and so is the first to be cut off.
        cause += f" ({name})"
    fault = _BY_NAME.get(name) if name else _BY_STATUS.get(status[1]) if status else None
    return Refused(place, fault, cause) if fault else Unavailable(f"ClickHouse at {place} failed: {cause}")
