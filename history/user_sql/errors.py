"""Why a query gave no result, with the code and name that a ClickHouse server has for that."""

import re
from enum import IntEnum

from clickhouse_connect.driver.exceptions import ClickHouseError

from schemas.errors import UserError

# The engine wraps an exception in another, once for each thread that it crosses.
_ENGINES_WORDS = re.compile(
    r"(?:Code: \d+\. DB::\w+: )+(?P<message>.*?)\.?(?: \((?P<name>[A-Z_]+)\)| \(version [^()]*(?:\(.*?\))?\)\.?)+"
    r"(?: \(for url .*\))?\s*$",
    re.DOTALL,
)
_MAX_MESSAGE = 2000


class Cause(IntEnum):
    BAD_ARGUMENTS = 36
    NOT_IMPLEMENTED = 48
    SYNTAX_ERROR = 62
    UNKNOWN_FORMAT = 73
    UNKNOWN_DATABASE = 81
    UNKNOWN_FUNCTION = 46
    TIMEOUT_EXCEEDED = 159
    READONLY = 164
    TOO_DEEP_AST = 167
    CANNOT_DECOMPRESS = 271
    QUERY_WAS_CANCELLED = 394
    UNKNOWN_QUERY_PARAMETER = 456
    ACCESS_DENIED = 497
    STD_EXCEPTION = 1001


class QueryError(UserError):
    def __init__(self, code: int, message: str, name: str = "") -> None:
        super().__init__(message[:_MAX_MESSAGE])
        self.code = int(code)
        self.name = code.name if isinstance(code, Cause) else name


def as_query_error(error: ClickHouseError) -> QueryError:
    code, words = getattr(error, "code", None), _ENGINES_WORDS.search(str(error))
    if code and words:
        return QueryError(code, words["message"], words["name"] or "")
    return QueryError(Cause.STD_EXCEPTION, str(error))
