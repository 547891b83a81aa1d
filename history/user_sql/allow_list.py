"""What a syntax tree may hold. Whatever is not listed is refused.

`readonly=1` is no sandbox in the embedded engine, which still reads and writes files under it.
"""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from importlib.resources import files

from history.schema.migrate import PRIVATE
from history.user_sql.errors import Cause, QueryError
from history.user_sql.parser import Node, nodes

DATABASE = "phaseline"
FUNCTIONS = frozenset(re.sub("#.*", "", (files(__package__) / "functions.txt").read_text("utf-8")).lower().split())

_SUFFIXES = ("ornull", "orzero", "ordefault", "utf8", "caseinsensitive")
_COMBINATORS = ("if", "distinct", "array", "map", "foreach", "argmin", "argmax", "resample")
_CALLED_BARE = ("current", "localtime")  # how the functions begin that need no parentheses
_TABLE_FUNCTIONS = {"numbers", "zeros", "generate_series", "generateseries"}
_CATALOGUES = {
    "system": {"databases", "tables", "columns", "functions", "settings", "time_zones", "numbers", "one"},
    "information_schema": {"schemata", "tables", "views", "columns"},
}
_NODE_TYPES = {
    *("SelectWithUnionQuery", "SelectIntersectExceptQuery", "SelectQuery", "Subquery", "WithElement"),
    *("ExplainQuery", "ShowTablesQuery", "TablesInSelectQuery", "TablesInSelectQueryElement", "TableExpression"),
    *("TableIdentifier", "TableJoin", "ArrayJoin", "ExpressionList", "Function", "Identifier", "Literal"),
    *("QueryParameter", "OrderByElement", "InterpolateElement", "WindowListElement", "WindowDefinition"),
    *("Asterisk", "QualifiedAsterisk", "ColumnsRegexpMatcher", "ColumnsListMatcher", "ColumnsTransformerList"),
    *("ColumnsApplyTransformer", "ColumnsExceptTransformer", "ColumnsReplaceTransformer"),
    *("ColumnsReplaceTransformerReplacement", "QualifiedColumnsRegexpMatcher", "QualifiedColumnsListMatcher"),
}


def _refusal(what: str) -> QueryError:
    return QueryError(Cause.ACCESS_DENIED, f"{what} is not allowed: a query may read history and nothing else")


def name_parts(identifier: Node) -> list[str]:
    return list(identifier.get("name_parts") or [identifier["name"]])


def _may_pass_a_function(node: Node) -> bool:
    """Only the functions of arrays and maps take another, and only as the first of several arguments."""
    arguments = node.get("arguments", {}).get("children", []) if node["type"] == "Function" else []
    is_first_bare = len(arguments) > 1 and arguments[0]["type"] == "Identifier"
    return is_first_bare and node["name"] != "arrayElement" and node["name"].lower().startswith(("array", "map"))


@dataclass(frozen=True)
class AllowList:
    functions: Mapping[str, str]  # every name that the engine knows, to the main one
    databases: Collection[str]
    views: Collection[str]
    may_read_private: bool
    declared_columns: Callable[[], Collection[str]] = tuple  # Users choose these, and may choose a function's name.

    def allows_function(self, name: str) -> bool:
        name = name.lower()
        if self.functions.get(name, name) in FUNCTIONS:
            return True
        # A combinator makes no new entry in the engine's list, so a name that has one is another function.
        endings = _SUFFIXES if name in self.functions else _SUFFIXES + _COMBINATORS
        ending = next((each for each in endings if name.endswith(each)), None)
        return ending is not None and len(name) < 100 and self.allows_function(name.removesuffix(ending))

    def _check_function(self, name: str) -> None:
        if self.allows_function(name):
            return
        if name.lower() in self.functions:
            raise _refusal(f"the function {name}")
        raise QueryError(Cause.UNKNOWN_FUNCTION, f"the function {name} does not exist, or is not allowed")

    def _check_table(self, parts: list[str]) -> None:
        *place, table = parts
        database = ".".join(place) or DATABASE
        if database == DATABASE:
            is_allowed = bool(re.fullmatch(r"\w+", table)) and (self.may_read_private or not table.startswith(PRIVATE))
        else:  # The embedded engine's `default` database opens any file that is named as a table.
            is_allowed = database in self.databases and table.lower() in _CATALOGUES.get(database.lower(), ())
        if not is_allowed:
            raise _refusal(f"the table {'.'.join(parts)}")

    def _check_table_function(self, name: str) -> None:
        if name.removeprefix(f"{DATABASE}.") in self.views:
            self._check_table(name.split("."))
        elif name.lower() not in _TABLE_FUNCTIONS:
            raise _refusal(f"the table function {name}")

    def _check_identifier(self, parts: list[str], may_be_called: bool) -> None:
        """Check a bare name. It can be a table, as in `x IN t`, or a function, as in `arrayMap(f, xs)`."""
        first, _, rest = ".".join(parts).partition(".")
        if rest and first in self.databases:
            self._check_table([first, rest.partition(".")[0]])
        elif first.startswith(PRIVATE):
            self._check_table([first])
        elif not rest and first.lower() in self.functions and not self.allows_function(first):
            may_be_called = may_be_called or first.lower().startswith(_CALLED_BARE)
            if may_be_called or first not in self.declared_columns():
                raise _refusal(f"the name {first}, which is also a function's,")

    def check(self, tree: Node) -> None:
        table_functions = {id(node.get("table_function")) for node in nodes(tree)}
        may_be_called = any(map(_may_pass_a_function, nodes(tree)))
        for node in nodes(tree):
            kind = node["type"]
            if kind == "SetQuery":
                if not (tree["type"] == "ExplainQuery" and node is tree.get("settings")):  # such as `indexes = 1`
                    raise QueryError(Cause.READONLY, "SETTINGS may stand only at the end of the whole query")
            elif kind not in _NODE_TYPES:
                raise _refusal(kind)
            elif "out_file" in node:
                raise _refusal("INTO OUTFILE")
            elif kind == "TableIdentifier":
                self._check_table(name_parts(node))
            elif kind == "Identifier":
                self._check_identifier(name_parts(node), may_be_called)
            elif kind == "Function":
                (self._check_table_function if id(node) in table_functions else self._check_function)(node["name"])
            elif node.get("func_name"):
                self._check_function(node["func_name"])
            elif kind == "QueryParameter" and node["param_type"].strip().lower() == "identifier":
                raise _refusal(f"the parameter {node['name']}, in this place,")
