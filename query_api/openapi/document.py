"""Add the types of bodies, and examples, to what FastAPI knows of the routes."""

import json
from collections.abc import Iterator
from importlib.resources import files
from itertools import chain, groupby
from typing import Any

import msgspec

from lifecycles.catalog import Catalog
from lifecycles.declared.declaration import Declaration
from query_api.http.responses import PROBLEM, Problem, show_with_retirement
from query_api.openapi.answers import INTAKE, Answers
from query_api.routes.pipelines import in_full
from query_api.state.live_view import LiveView
from query_api.verdicts.answers import Answers as ProbeAnswers
from schemas.bodies import Time
from schemas.events import from_json_object
from schemas.records.declared import DeclaredRecord
from schemas.times import format_time
from schemas.versions import Schema

_API = "/api/v1/"
_JSON = "application/json"
_PROBLEMS = {"4XX": "The request is wrong, or names nothing that has been seen", "503": "Try again later"}


def _reference(body: Any) -> dict[str, str]:
    return {"$ref": f"#/components/schemas/{body.__name__}"}


def _any_of(choices: list[Any]) -> dict[str, Any]:
    return {"anyOf": list(map(_reference, choices))} if len(choices) > 1 else _reference(choices[0])


def _declared_example(declaration: Declaration) -> dict[str, Any]:
    names = dict.fromkeys(declaration.naming_fields, "example")
    state = next(iter(declaration.states), "started")
    return {"time": "2026-01-01T00:00:00Z", "type": state, "lifecycle": declaration.name, "names": names}


def _example_events(catalog: Catalog, schema: Schema) -> list[dict[str, Any]]:
    """Those of each stream stand together."""
    if schema.topic == DeclaredRecord.topic:
        return list(map(_declared_example, catalog.declarations.values()))[:1]
    file = files("schemas") / "examples" / f"{schema.name}.jsonl"
    events = map(json.loads, file.read_text("utf-8").splitlines() if file.is_file() else ())
    return [{**event, "time": format_time(event["time"])} for event in events]


def _example_answers(catalog: Catalog, answers: Answers) -> Iterator[tuple[Any, object]]:
    """What the fold makes of the example events, so these cannot go out of date."""
    view = LiveView(catalog)
    for topic, schema in catalog.schemas.items():
        examples = _example_events(catalog, schema)
        events = [from_json_object(event, topic, 2**62, catalog.schemas) for event in examples]
        for stream, own in groupby(events, lambda event: event.stream):
            point = catalog.fold_stream(stream, own)[-1].point
            view.apply({stream: view.head_of(stream, point.state)})
            for entity in catalog.lifecycle_of(stream).entities(stream, point.state):
                if judge := catalog.judges.get(entity.kind):
                    entity = judge.judged(stream, point.state, view.standing(stream, view.freshness()), {}) or entity
                if entity.kind == "pipeline":
                    yield answers.pipeline, in_full(view, stream, point.state)
                    probed = ProbeAnswers(view, catalog.judges[entity.kind], "readyz")
                    yield answers.verdict, probed.of_one(stream, point.state, (entity.since, point.time))
                yield answers.entities[entity.kind], show_with_retirement(entity, view)


def _components(catalog: Catalog, answers: Answers) -> dict[str, Any]:
    records = [schema.record_type for schema in catalog.schemas.values()]
    bodies = [
        Problem,
        answers.refusal,
        *records,
        *answers.feed_events.values(),
        *chain.from_iterable(answers.by_route.values()),
    ]
    _, components = msgspec.json.schema_components(bodies, ref_template="#/components/schemas/{name}")
    for record in records:
        components[record.__name__]["properties"]["time"] = msgspec.json.schema(Time)
    for event in answers.feed_events.values():  # msgspec cannot describe a choice between two objects.
        if items := components[event.__name__]["properties"].get("items"):
            items["items"] = _any_of(answers.followed)
    for body, example in _example_answers(catalog, answers):
        components[body.__name__]["examples"] = [msgspec.to_builtins(example)]
    return components


def _intake_body(catalog: Catalog) -> dict[str, Any]:
    event = _any_of([schema.record_type for schema in catalog.schemas.values()])
    examples = {
        topic: {"value": events}
        for topic, schema in catalog.schemas.items()
        if (events := _example_events(catalog, schema))
    }
    choices = [{"type": "array", "items": event}, event]
    content: dict[str, Any] = {
        _JSON: {"schema": {"anyOf": choices}, "examples": examples},
        "application/x-ndjson": {"schema": {"type": "string"}},
    }
    description = "Events of the topic's own type"
    if catalog.declarations:
        description += ", or for a declared lifecycle, the records that its `read` describes"
        record = {"type": "object", "title": "A declared lifecycle's record"}
        records = {"type": "array", "items": record}
        choices += [record, records]
        form = {"type": "object", "properties": {"payload": {"type": "string"}}, "required": ["payload"]}
        content |= {
            "application/cloudevents+json": {"schema": record},
            "application/cloudevents-batch+json": {"schema": records},
            "application/x-www-form-urlencoded": {"schema": form},
        }
    return {"description": description, "required": True, "content": content}


def _feed(answers: Answers) -> dict[str, Any]:
    events = ", ".join(f"`{name}` has a {body.__name__}" for name, body in answers.feed_events.items())
    return {"description": f"As JSON data, {events}", "content": {"text/event-stream": {"schema": {"type": "string"}}}}


def _describe(route: str, operation: dict[str, Any], catalog: Catalog, answers: Answers) -> None:
    problem = {PROBLEM: {"schema": _reference(Problem)}}
    responses = {status: {"description": meaning, "content": problem} for status, meaning in _PROBLEMS.items()}
    body = {_JSON: {"schema": _any_of(answers.by_route[route])}} if route in answers.by_route else {}
    responses["200"] = _feed(answers) if route == "changes" else {"description": "The answer", "content": body}
    if route in answers.probes:
        responses["503"] = {"description": "The probe fails, or history is needed and down", "content": body | problem}
    if route == INTAKE:
        operation["requestBody"] = _intake_body(catalog)
        refusal = {PROBLEM: {"schema": _reference(answers.refusal)}}
        responses["422"] = {"description": "Every event was rejected", "content": refusal}
        topic = next(each for each in operation["parameters"] if each["name"] == "topic")
        topic["schema"]["enum"] = [*catalog.schemas, *catalog.declarations]
    operation["responses"] = dict(sorted(responses.items()))


def with_types(document: dict[str, Any], catalog: Catalog) -> dict[str, Any]:
    answers = Answers(catalog)
    for path, operations in document["paths"].items():
        for operation in operations.values() if path.startswith(_API) else ():
            _describe(path.removeprefix(_API), operation, catalog, answers)
    return {**document, "components": {"schemas": _components(catalog, answers)}}
