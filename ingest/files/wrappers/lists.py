"""Kubernetes' Lists."""

from typing import Any

from ingest.json_values import Json


def is_list(value: Json) -> bool:
    return "items" in value and isinstance(value["items"], list | None)


def lacks_kind(item: Any) -> bool:
    return isinstance(item, dict) and "metadata" in item and not item.get("kind")


def of_list(item: Any, list_kind: Any) -> Any:
    """Give an item its list's kind, which the API leaves out of items."""
    kind = list_kind.removesuffix("List") if str(list_kind).endswith("List") else ""
    return {**item, "kind": kind} if kind and lacks_kind(item) else item


def items(value: Json) -> list[Any]:
    return [of_list(item, value.get("kind")) for item in value["items"] or ()]
