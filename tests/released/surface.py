"""The public surface as lines. `python -m tests.released.surface` adds new ones to surface.txt, and removes none."""

import json
import re
import tempfile
from hashlib import sha256
from pathlib import Path

import typer

from phaseline.cli import app
from phaseline.settings.model import Settings
from schemas.topics import Topics
from schemas.versions import SCHEMAS, TRANSITIONS
from tests.support.running.servers import Server

SNAPSHOT = Path(__file__).with_name("surface.txt")
ROOT = Path(__file__).parents[2]


def _types(schema):
    """Each path into a JSON schema, with a type that it may have there."""
    if "$ref" in schema:
        yield "", schema["$ref"].rpartition("/")[2]
    for choice in (*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())):
        yield from _types(choice)
    if "type" in schema:
        yield "", schema["type"]
    parts = {f".{name}": inner for name, inner in schema.get("properties", {}).items()}
    for step, inner in {**parts, **({"[]": schema["items"]} if schema.get("items") else {})}.items():
        yield from ((step + path, kind) for path, kind in list(_types(inner)) or [("", "any")])


def _http(document):
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            route = f"route {method.upper()} {path}"
            for parameter in operation.get("parameters", ()):
                yield f"{route} takes {parameter['name']}{', required' * parameter.get('required', False)}"
            for status, response in operation["responses"].items():
                bodies = [each.get("schema", {}) for each in response.get("content", {}).values()]
                yield f"{route} gives {status}"
                yield from (f"{route} gives {status} {at}: {kind}" for body in bodies for at, kind in _types(body))
    for name, schema in document["components"]["schemas"].items():
        yield from (f"shape {name}{at}: {kind}" for at, kind in _types(schema))


def _commands(command, line):
    yield f"command {line}"
    for parameter in command.params:
        yield from (f"command {line} {name}{', required' * parameter.required}" for name in parameter.opts)
    for name, inner in getattr(command, "commands", {}).items():
        yield from _commands(inner, f"{line} {name}")


def current(server):
    columns = server.sql(
        "SELECT table, name, type FROM system.columns WHERE database = 'phaseline' AND table NOT LIKE 'private%'"
    )
    # A parameterized view has no columns until it is called.
    described = server.sql("DESCRIBE (SELECT * FROM state_at(t = now()))")
    columns += [("state_at", name, sql_type) for name, sql_type, *_ in described]
    metrics = re.findall(r"^\| `(phaseline_\w+)", (ROOT / "docs/dashboards/metrics.md").read_text(), re.MULTILINE)
    topics, schemas = Topics("phaseline", 1), {**SCHEMAS, TRANSITIONS.id: TRANSITIONS}
    return {
        *_http(server.http.get("/openapi.json").json()),
        *_commands(typer.main.get_command(app), "phaseline"),
        *(f"setting {name}" for name in Settings.model_fields),
        *(f"topic {name}" for name in (*topics.sources, topics.transitions)),
        *(f"schema {id_} {sha256(json.dumps(json.loads(s.text)).encode()).hexdigest()}" for id_, s in schemas.items()),
        *(f"column {view}.{name} {sql_type}" for view, name, sql_type in columns),
        # test_metrics holds that page against the real names.
        *(f"metric {name}" for name in metrics),
    }


def promised():
    return set(SNAPSHOT.read_text().splitlines())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        running = Server(Path(folder), "up", "--data-dir", "data").ready()
        try:
            SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted(promised() | current(running))))
        finally:
            running.stop()
