"""Every schema version, with the fixed id that marks it on the wire."""

import json
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import fastavro

from schemas.emulator_records import EmulatorRecord
from schemas.pod_records import KubernetesRecord
from schemas.records import PipelineRecord, PluginRecord, Record


@dataclass(frozen=True)
class Schema:
    id: int
    topic: str
    version: int
    record_type: type[Record]
    text: str
    parsed: Any


def _load(schema_id: int, record_type: type[Record], version: int) -> Schema:
    text = (files("schemas") / "avro" / f"{record_type.topic}.v{version}.avsc").read_text("utf-8")
    return Schema(schema_id, record_type.topic, version, record_type, text, fastavro.parse_schema(json.loads(text)))


SCHEMAS = {
    schema.id: schema
    for schema in (
        _load(101, PipelineRecord, 1),
        _load(201, PluginRecord, 1),
        _load(202, PluginRecord, 2),
        _load(301, KubernetesRecord, 1),
        _load(401, EmulatorRecord, 1),
    )
}
NEWEST = {schema.topic: schema for schema in SCHEMAS.values()}
