"""Wrap records as other tools do."""

import asyncio
import json
import re
from importlib.resources import files
from types import SimpleNamespace

from kubernetes_asyncio.client import ApiClient

from tests.support.inputs.events import at


def examples(schema):
    text = (files("schemas") / "examples" / f"{schema.name}.jsonl").read_text()
    return [json.loads(line) for line in text.splitlines()]


def audited(verb, answer, resource="pods", query="", code=200, **more):
    return {
        "kind": "Event",
        "apiVersion": "audit.k8s.io/v1",
        "level": "RequestResponse",
        "auditID": "a1",
        "stage": "ResponseComplete",
        "requestURI": f"/api/v1/namespaces/ns/{resource}{query}",
        "verb": verb,
        "objectRef": {"resource": resource, "namespace": "ns"},
        "responseStatus": {"metadata": {}, "code": code},
        **more,
        **({"responseObject": answer} if answer else {}),
        "requestReceivedTimestamp": at(9.25),
    }


def _pairs(members):
    return [{"key": name, "value": typed(inner)} for name, inner in members.items()]


def typed(value):
    """OTLP's `AnyValue`."""
    match value:
        case dict():
            return {"kvlistValue": {"values": _pairs(value)}}
        case list():
            return {"arrayValue": {"values": list(map(typed, value))}}
        case bool():
            return {"boolValue": value}
        case int():
            return {"intValue": str(value)}
    return {} if value is None else {"stringValue": value}


def otlp(*bodies, resource=None):
    scope = {"scope": {}, "logRecords": [{"body": typed(body)} for body in bodies]}
    return {"resourceLogs": [{"resource": {"attributes": _pairs(resource or {})}, "scopeLogs": [scope]}]}


def to_dict(value, model):
    """Pass an object through the Python client's own models, and then through `json.dumps(default=str)`."""

    async def parsed():
        async with ApiClient() as client:
            return client.deserialize(SimpleNamespace(data=json.dumps(value)), model)

    return json.loads(json.dumps(asyncio.run(parsed()).to_dict(), default=str))


def kcat_line(message):
    """kcat escapes only what JSON forbids in a string, and writes other bytes as they are."""
    escaped = re.sub(rb'[\0-\x1f"\\]', lambda byte: json.dumps(byte[0].decode())[1:-1].encode(), message or b"")
    payload = b"null" if message is None else b'"%b"' % escaped
    return b'{"topic":"t","partition":0,"offset":0,"key":null,"payload":%b}\n' % payload
