"""Avro's JSON encoding, in which a union's value is wrapped in its type's name: `"core": {"int": 0}`.

fastavro's reader of this encoding refuses the plain form and missing fields, and a file may mix them with it.
"""

from typing import Any

from ingest.json_values import Json
from schemas.versions import NEWEST


def _short_name(schema: Any) -> str:
    """Java names a record with its namespace, and other tools without."""
    name: str = schema if isinstance(schema, str) else schema.get("name", schema["type"])
    return name.rpartition(".")[2]


def _plain(value: Any, schema: Any, named: Json) -> Any:
    if not isinstance(value, dict | list):
        return value
    if isinstance(schema, list):
        if isinstance(value, dict) and len(value) == 1:
            [(name, inner)] = value.items()
            for branch in schema:
                if _short_name(branch) == _short_name(name):
                    return _plain(inner, branch, named)
        return value
    schema = named.get(schema, {}) if isinstance(schema, str) else schema
    if isinstance(value, list):
        return [_plain(each, schema["items"], named) for each in value] if "items" in schema else value
    fields = (field for field in schema.get("fields", ()) if isinstance(value.get(field["name"]), dict | list))
    return value | {field["name"]: _plain(value[field["name"]], field["type"], named) for field in fields}


def without_type_names(fields: Json, topic: str) -> Json:
    """Unwrap only where the topic's schema has a union, so that a label named `int` stays a label."""
    schema = NEWEST[topic].parsed
    plain: Json = _plain(fields, schema, schema["__named_schemas"])
    return plain
