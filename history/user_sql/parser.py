"""SQL to a syntax tree and back, by the embedded engine's own parser. Nothing here runs a user's query."""

import json
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from clickhouse_connect.driver.client import Client
from clickhouse_connect.driver.exceptions import ClickHouseError

from history.user_sql.errors import Cause, QueryError, as_query_error

Node = dict[str, Any]


def nodes(tree: Any) -> Iterator[Node]:
    """Every node, under whichever key it hangs."""
    pending = [tree]
    while pending:
        each = pending.pop()
        if isinstance(each, list):
            pending += each
        elif isinstance(each, dict):
            if "type" in each:
                yield each
            pending += each.values()


def _with_real_floats(field: Node) -> Node:
    """Make a Float64 literal a float. The engine writes 1e20 as a whole number, and then cannot read it back."""
    is_whole = field.get("field_type") == "Float64" and isinstance(field["value"], int)
    return {**field, "value": float(field["value"])} if is_whole else field


class Parser:
    def __init__(self, client: Client) -> None:
        self._client = client

    def _apply(self, function: str, text: str) -> str:
        try:
            answer = self._client.raw_query(f"SELECT {function}({{text:String}})", {"text": text}, fmt="RawBLOB")
            return answer.decode()
        except UnicodeError:
            raise QueryError(Cause.BAD_ARGUMENTS, "the query holds text that is not UTF-8; use unhex()") from None
        except ClickHouseError as error:
            fault = as_query_error(error)
            raise QueryError(fault.code, str(fault).partition(": In scope SELECT ")[0].strip(), fault.name) from None

    def tidied(self, query: str) -> str:
        """One statement on one line, with keywords in capitals and no comments."""
        return self._apply("formatQuerySingleLine", query)

    def tree(self, query: str) -> Node:
        # EXPLAIN AST would not do: it leaves out settings, and the function that APPLY names.
        try:
            return dict(json.loads(self._apply("parseQueryToJSON", query), object_hook=_with_real_floats))
        except RecursionError:
            raise QueryError(Cause.TOO_DEEP_AST, "the query is nested too deeply") from None

    def text(self, tree: Node) -> str:
        return self._apply("formatQueryFromJSON", json.dumps(tree, ensure_ascii=False, separators=(",", ":")))

    @cached_property
    def functions(self) -> dict[str, str]:
        """Each name of a function to its main name, in lower case."""
        listing = "SELECT lower(name), lower(if(alias_to = '', name, alias_to)) FROM system.functions"
        return {row[0]: row[1] for row in self._client.query(listing).result_rows}

    def close(self) -> None:
        self._client.close()
