"""Every schema version, with the fixed id that marks it on the wire."""

import json
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from typing import Any

import fastavro
from fastavro.schema import to_parsing_canonical_form

from schemas.records.base import Record
from schemas.records.declared import DeclaredRecord
from schemas.records.emulator import EmulatorRecord
from schemas.records.kubernetes import KubernetesRecord
from schemas.records.pipeline import PipelineRecord
from schemas.records.plugin import PluginRecord

REGISTRY_MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"  # of any answer in Confluent's API


@dataclass(frozen=True)
class Schema:
    id: int
    topic: str
    version: int
    text: str

    @property
    def name(self) -> str:
        return f"{self.topic}.v{self.version}"

    @cached_property
    def parsed(self) -> Any:
        return fastavro.parse_schema(json.loads(self.text))

    @cached_property
    def defaults(self) -> dict[str, Any]:
        return {field["name"]: field["default"] for field in self.parsed["fields"] if "default" in field}

    @cached_property
    def canonical_form(self) -> str:
        return to_parsing_canonical_form(self.parsed)


@dataclass(frozen=True)
class EventSchema(Schema):
    record_type: type[Record]


def _text(folder: str, topic: str, version: int) -> str:
    return (files("schemas") / folder / f"{topic}.v{version}.avsc").read_text("utf-8")


def _load(schema_id: int, record_type: type[Record], version: int) -> EventSchema:
    return EventSchema(schema_id, record_type.topic, version, _text("avro", record_type.topic, version), record_type)


SCHEMAS = {
    schema.id: schema
    for schema in (
        _load(101, PipelineRecord, 1),
        _load(201, PluginRecord, 1),
        _load(202, PluginRecord, 2),
        _load(301, KubernetesRecord, 1),
        _load(302, KubernetesRecord, 2),
        _load(401, EmulatorRecord, 1),
        _load(501, DeclaredRecord, 1),
    )
}
NEWEST = {schema.topic: schema for schema in SCHEMAS.values()}

# Phaseline writes this one, and never reads it.
TRANSITIONS = Schema(901, "transitions", 1, _text("outgoing", "transitions", 1))
PUBLISHED = [*SCHEMAS.values(), TRANSITIONS]
NEWEST_PUBLISHED = {schema.topic: schema for schema in PUBLISHED}


def versions_of(topic: str) -> list[Schema]:
    """Oldest first."""
    return [schema for schema in PUBLISHED if schema.topic == topic]


def same_encoding(text: str, topic: str) -> Schema | None:
    """The version whose bytes this schema writes. Raises ValueError if it is not an Avro schema.

    The canonical form leaves out docs, the properties that Java's generated classes add, and defaults. A writer's own
    defaults do no harm, since Avro spells out every field.
    """
    try:
        form = to_parsing_canonical_form(json.loads(text))
    except Exception as error:  # fastavro raises many types
        raise ValueError(f"{type(error).__name__}: {error}"[:200]) from None
    return next((schema for schema in versions_of(topic) if schema.canonical_form == form), None)
