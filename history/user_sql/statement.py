"""From what a user wrote to the statement that may run, with its FORMAT and SETTINGS taken off."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from history.user_sql.allow_list import AllowList, name_parts
from history.user_sql.errors import Cause, QueryError
from history.user_sql.parser import Node, Parser, nodes
from history.user_sql.settings import CLIENT_SETTINGS, TABLE_FILTERS
from history.user_sql.table_filters import apply_filters, filters_in

_QUERY = re.compile(r"\(*(SELECT|WITH) |EXPLAIN |SHOW (DATABASES|(FULL )?TABLES)\b")
# The engine gives no tree for these, so what they name is checked as the source of a SELECT.
_INSPECTION = re.compile(r"(DESCRIBE TABLE|EXISTS TABLE|SHOW CREATE (TABLE|VIEW)) ")
_AS_SELECT = "SELECT * FROM "
# Under readonly=1 the engine calls every setting fixed, and then clickhouse-connect will send none.
_SETTINGS_TABLE = (
    f"(SELECT * REPLACE (toUInt8(name NOT IN {tuple(sorted(CLIENT_SETTINGS))}) AS readonly) FROM system.settings)"
)


@dataclass(frozen=True)
class Statement:
    text: str
    is_select: bool
    output_format: str | None
    settings: dict[str, str]


def _take_settings(tree: Node) -> dict[str, Node]:
    last = tree.get("query", tree)
    while last["type"] == "SelectWithUnionQuery":
        last = last["list_of_selects"]["children"][-1]
    clauses: list[Node] = [tree.pop("settings_ast", {})]
    if last["type"] == "SelectQuery":
        clauses.append(last.pop("settings", {}))
    if any(clause.keys() - {"type", "changes"} for clause in clauses):
        raise QueryError(Cause.READONLY, "SETTINGS takes only names with plain values")
    return {each["name"]: each["value"] for clause in clauses for each in clause.get("changes", [])}


def _fill_in_names(identifier: Node, parameters: Mapping[str, str]) -> None:
    """Put in the name that `{table:Identifier}` stands for, since the allow list must see it."""
    names = [child.get("name") for child in identifier.pop("children")]
    if missing := [name for name in names if not parameters.get(name)]:
        raise QueryError(Cause.UNKNOWN_QUERY_PARAMETER, f"Substitution `{missing[0]}` is not set")
    values = (parameters[name] for name in names)
    parts = [part or next(values, "") for part in name_parts(identifier)]
    identifier.update(name=".".join(parts), name_parts=parts)


def _rewrite(tree: Node, parser: Parser, parameters: Mapping[str, str]) -> None:
    for node in list(nodes(tree)):
        if node["type"] in ("Identifier", "TableIdentifier") and node.get("children"):
            _fill_in_names(node, parameters)
        elif (table := node.get("database_and_table_name", {})).get("name") == "system.settings":
            stand_in = next(
                each["subquery"] for each in nodes(parser.tree(_AS_SELECT + _SETTINGS_TABLE)) if "subquery" in each
            )
            del node["database_and_table_name"]
            node["subquery"] = {**stand_in, "alias": table.get("alias", "settings")}


def checked_statement(
    query: str, parameters: Mapping[str, str], table_filters: str | None, parser: Parser, allow_list: AllowList
) -> Statement:
    """`table_filters` is the text of that setting, if it came beside the query."""
    tidy = parser.tidied(query)
    inspection = _INSPECTION.match(tidy)
    if not inspection and not _QUERY.match(tidy):
        raise QueryError(
            Cause.READONLY,
            "only SELECT, EXPLAIN, DESCRIBE, EXISTS, SHOW DATABASES, SHOW TABLES and SHOW CREATE may run",
        )
    tree = parser.tree(_AS_SELECT + tidy[inspection.end() :] if inspection else query)
    output_format, settings = tree.pop("format_ast", {}).get("name"), _take_settings(tree)
    beside = (
        _take_settings(parser.tree(f"SELECT 1 SETTINGS {TABLE_FILTERS} = {table_filters}")) if table_filters else {}
    )
    if (filters := settings.pop(TABLE_FILTERS, beside.get(TABLE_FILTERS))) and not inspection:
        apply_filters(tree, filters_in(filters), parser)
    _rewrite(tree, parser, parameters)
    text = parser.text(tree)
    allow_list.check(parser.tree(text))  # Parsed anew, so that what is checked is the very text that runs.
    if inspection:
        text = inspection[0] + text.removeprefix(_AS_SELECT)
    values = {name: str(value.get("value")) for name, value in settings.items()}
    return Statement(text, not inspection and tree["type"] == "SelectWithUnionQuery", output_format, values)
