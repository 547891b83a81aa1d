"""The setting `additional_table_filters`, in which Grafana sends its ad hoc filters.

It holds SQL, which the allow list must see. So each filter is written into the query, and the engine never gets the
setting.
"""

from history.user_sql.allow_list import DATABASE, name_parts
from history.user_sql.errors import Cause, QueryError
from history.user_sql.parser import Node, Parser, nodes

_MOST = 64  # tables in one query, since each takes a copy of its filter


def filters_in(setting: Node) -> dict[str, str]:
    """Each table's condition, from the setting's value in a syntax tree."""
    if setting.get("field_type") != "Map":
        raise QueryError(Cause.BAD_ARGUMENTS, "additional_table_filters takes a map such as {'events': 'core = 0'}")
    pairs = (pair["value"] for pair in setting.get("value") or ())
    return {str(table["value"]): str(condition["value"]) for table, condition in pairs}


def _filtered(source: Node, condition: str, parser: Parser) -> Node:
    """A subquery that has the source's rows that meet the condition."""
    parsed = parser.tree(f"SELECT * FROM (SELECT * FROM source) WHERE {condition}")
    select, *others = parsed.get("list_of_selects", {}).get("children", [{}])
    if others or select.keys() != {"type", "select", "tables", "where"}:
        raise QueryError(Cause.BAD_ARGUMENTS, "additional_table_filters takes one condition for each table")
    subquery: Node = select["tables"]["children"][0]["table_expression"]["subquery"]
    inner = subquery["children"][0]["list_of_selects"]["children"][0]
    inner["where"], inner["tables"]["children"][0]["table_expression"] = select["where"], source
    return subquery


def apply_filters(tree: Node, filters: dict[str, str], parser: Parser) -> None:
    """Wherever the query reads a table that is named, with or without its database, or by its alias."""
    matched = 0
    for node in [each for each in nodes(tree) if each["type"] == "TableExpression"]:
        if not (table := node.get("database_and_table_name") or node.get("table_function")):
            continue
        name = table["name"].removeprefix(f"{DATABASE}.")
        if condition := next(filter(None, map(filters.get, (table.get("alias"), name, f"{DATABASE}.{name}"))), None):
            if (matched := matched + 1) > _MOST:
                raise QueryError(Cause.BAD_ARGUMENTS, f"additional_table_filters may apply to {_MOST} tables at most")
            alias = table.pop("alias", name_parts(table)[-1])
            subquery = _filtered(dict(node), condition, parser)
            node.clear()
            node.update(type="TableExpression", subquery={**subquery, "alias": alias})
