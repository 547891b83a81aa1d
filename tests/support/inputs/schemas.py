"""Schemas as other people change them."""

import json

from schemas.versions import SCHEMAS

TEXTS = {schema.name: schema.text for schema in SCHEMAS.values()}


def field(name, avro_type, **more):
    return {"name": name, "type": avro_type, **more}


def changed(name, /, *fields, without=(), **top):
    """A field replaces the one of its name, or goes last."""
    schema = json.loads(TEXTS[name])
    merged = {each["name"]: each for each in [*schema["fields"], *fields] if each["name"] not in without}
    return json.dumps({**schema, "fields": list(merged.values()), **top})
