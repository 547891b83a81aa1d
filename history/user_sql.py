"""Run a user's query, which may read history and nothing else.

`readonly=1` alone is no sandbox in the embedded engine: it still reads and writes files. So the engine's own
parser first shows what the query would do.
"""

import re
from contextlib import closing

from clickhouse_connect.driver.client import Client
from clickhouse_connect.driver.exceptions import ClickHouseError, OperationalError

from history.database import Database, first_line
from schemas.errors import Unavailable, UserError

_OUTPUT = {
    "date_time_output_format": "iso",
    "output_format_json_quote_64bit_integers": 0,
    "output_format_json_escape_forward_slashes": 0,
    "output_format_pretty_color": 0,
    "output_format_pretty_row_numbers": 0,
    "output_format_pretty_display_footer_column_names": 0,
    "output_format_pretty_single_large_number_tip_threshold": 0,
    "output_format_pretty_fallback_to_vertical": 0,
    "output_format_pretty_max_column_name_width_cut_to": 0,
    "max_execution_time": 300,
}
_TABLE_FUNCTIONS = {"numbers", "values", "generate_series", "generateseries", "zeros", "view"}
_OUTWARD_FUNCTIONS = {"file", "catboostevaluate", "hascolumnintable"}
_DATABASES = {"phaseline", "system", "information_schema"}
_NODE = re.compile(r"( *)(\w+) ?(.*?)(?: \(alias .*\))?(?: \(children \d+\))?")
_INSPECTION = re.compile(r"SHOW TABLES|(?:DESCRIBE TABLE|SHOW CREATE (?:TABLE|VIEW)) (?:phaseline\.)?\w+")


def _refuse_outside_reach(tree: str) -> None:
    parents: list[str] = []
    for line in tree.splitlines():
        node = _NODE.fullmatch(line)
        if not node:
            raise UserError("the query has a name that cannot be checked; use plain names")
        depth, kind, name = len(node[1]), node[2], node[3].lower()
        parents[depth:] = [kind]
        if kind == "Function" and (
            name in _OUTWARD_FUNCTIONS or (parents[-2] == "TableExpression" and name not in _TABLE_FUNCTIONS)
        ):
            raise UserError(f"{node[3]}() is not allowed: a query may read history and nothing else")
        # The embedded engine's default database opens any file that is named as a table.
        database = name.partition(".")[0] if "." in name else "phaseline"
        if (kind == "TableIdentifier" and database not in _DATABASES) or (kind, database) == ("Identifier", "default"):
            raise UserError(f"{node[3]} is not allowed: a query may read history and nothing else")


def _checked(client: Client, query: str) -> str:
    # This refuses several statements, and drops comments and a closing semicolon.
    [(statement,)] = client.query("SELECT formatQuerySingleLine({query:String})", {"query": query}).result_rows
    if _INSPECTION.fullmatch(statement):
        return str(statement)
    try:
        # Only a SELECT, without INTO OUTFILE or FORMAT, is valid as a subquery.
        tree = client.raw_query(f"EXPLAIN AST SELECT * FROM ({statement})", fmt="TabSeparated")
    except ClickHouseError:
        raise UserError("only SELECT (without FORMAT or INTO OUTFILE), SHOW TABLES and DESCRIBE may run") from None
    _refuse_outside_reach(tree.decode(errors="replace"))
    return str(statement)


def run_user_query(database: Database, query: str, output_format: str) -> bytes:
    try:
        with closing(database.connect(database="phaseline", settings={**_OUTPUT, "readonly": 1})) as client:
            return client.raw_query(_checked(client, query), fmt=output_format)
    except OperationalError as error:
        raise Unavailable(f"ClickHouse at {database.place} failed: {first_line(error)}") from error
    except ClickHouseError as error:
        raise UserError(first_line(error).rpartition("DB::Exception: ")[2]) from None
