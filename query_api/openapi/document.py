"""Add the types of bodies, and examples, to what FastAPI knows of the routes."""

import json
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

import msgspec

from lifecycles.catalog import lifecycle_of
from lifecycles.engine.fold import fold_stream
from lifecycles.engine.head import Head
from query_api.http.kind_filters import KINDS
from query_api.http.responses import PROBLEM, show_with_retirement
from query_api.openapi import shapes
from query_api.state.live_view import LiveView
from query_api.state.verdicts import Verdicts
from schemas.events import from_json_object
from schemas.times import format_time
from schemas.versions import NEWEST, Schema

_API = "/api/v1/"
_JSON = "application/json"
_PIPELINE = "pipelines/{engine}/{group}/{pipeline}"
_INTAKE = "events/{topic}"
_PROBES = {
    **{f"{_PIPELINE}/{probe}": [shapes.Verdict] for probe in ("livez", "readyz")},
    **{probe: [shapes.Verdict, shapes.RolledUpVerdict] for probe in ("livez", "readyz")},
}
_ANSWERS: dict[str, list[Any]] = {
    **{kind.route: [shapes.page_of(shapes.ENTITIES[name])] for name, (_, kind) in KINDS.items()},
    **_PROBES,
    _PIPELINE: [shapes.PipelineInFull],
    _INTAKE: [shapes.Receipt],
    "pods/{cluster}/{namespace}/{name}": [shapes.PodByName],
    "timeline": [shapes.Timeline],
    "intervals": [shapes.page_of(shapes.Interval)],
    "findings": [shapes.page_of(shapes.Finding)],
    "dead-letters": [shapes.page_of(shapes.DeadLetter)],
}
_FEED_EVENTS = {"snapshot": shapes.SnapshotEvent, "update": shapes.UpdateEvent, "freshness": shapes.FreshnessEvent}
_PROBLEMS = {"4XX": "The request is wrong, or names nothing that has been seen", "503": "Try again later"}


def _reference(shape: Any) -> dict[str, str]:
    return {"$ref": f"#/components/schemas/{shape.__name__}"}


def _any_of(choices: list[Any]) -> dict[str, Any]:
    return {"anyOf": list(map(_reference, choices))} if len(choices) > 1 else _reference(choices[0])


def _example_events(schema: Schema) -> list[dict[str, Any]]:
    file = files("schemas") / "examples" / f"{schema.name}.jsonl"
    events = map(json.loads, file.read_text("utf-8").splitlines() if file.is_file() else ())
    return [{**event, "time": format_time(event["time"])} for event in events]


def _example_answers() -> Iterator[tuple[Any, dict[str, Any]]]:
    """What the fold makes of the example events, so these cannot go out of date."""
    view = LiveView()
    verdicts = Verdicts(view, [])
    for topic, schema in NEWEST.items():
        if events := [from_json_object(event, topic, 2**62) for event in _example_events(schema)]:
            stream, point = events[0].stream, fold_stream(events[0].stream, events)[-1].point
            view.apply({stream: Head(0, 1, False, False, point.encode())})
            for entity in lifecycle_of(stream).entities(stream, point.state):
                if entity.kind == "pipeline":
                    [entity] = verdicts.listed(stream, point.state)
                    yield shapes.PipelineInFull, verdicts.in_full(stream, point.state)
                    yield shapes.Verdict, verdicts.of_pipeline(stream, point.state, "readyz", {})
                yield shapes.ENTITIES[entity.kind], show_with_retirement(entity, view)


def _components() -> dict[str, Any]:
    records = [schema.record_type for schema in NEWEST.values()]
    bodies = [shapes.Problem, *records, *_FEED_EVENTS.values(), *(one for each in _ANSWERS.values() for one in each)]
    _, components = msgspec.json.schema_components(bodies, ref_template="#/components/schemas/{name}")
    for record in records:
        components[record.__name__]["properties"]["time"] = msgspec.json.schema(shapes.Time)
    for shape, example in _example_answers():
        components[shape.__name__]["examples"] = [msgspec.to_builtins(example)]
    return components


def _intake_body() -> dict[str, Any]:
    event = _any_of([schema.record_type for schema in NEWEST.values()])
    examples = {topic: {"value": _example_events(schema)} for topic, schema in NEWEST.items()}
    content = {
        _JSON: {"schema": {"anyOf": [{"type": "array", "items": event}, event]}, "examples": examples},
        "application/x-ndjson": {"schema": {"type": "string"}},
    }
    return {"description": "Events of the topic's own type", "required": True, "content": content}


def _feed() -> dict[str, Any]:
    events = ", ".join(f"`{name}` has a {shape.__name__}" for name, shape in _FEED_EVENTS.items())
    return {"description": f"As JSON data, {events}", "content": {"text/event-stream": {"schema": {"type": "string"}}}}


def _describe(route: str, operation: dict[str, Any]) -> None:
    problem = {PROBLEM: {"schema": _reference(shapes.Problem)}}
    answers = {status: {"description": meaning, "content": problem} for status, meaning in _PROBLEMS.items()}
    body = {_JSON: {"schema": _any_of(_ANSWERS[route])}} if route in _ANSWERS else {}
    answers["200"] = _feed() if route == "changes" else {"description": "The answer", "content": body}
    if route in _PROBES:
        answers["503"] = {"description": "The probe fails, or history is needed and down", "content": body | problem}
    if route == _INTAKE:
        operation["requestBody"] = _intake_body()
        next(each for each in operation["parameters"] if each["name"] == "topic")["schema"]["enum"] = list(NEWEST)
    operation["responses"] = dict(sorted(answers.items()))


def with_types(document: dict[str, Any]) -> dict[str, Any]:
    for path, operations in document["paths"].items():
        for operation in operations.values() if path.startswith(_API) else ():
            _describe(path.removeprefix(_API), operation)
    return {**document, "components": {"schemas": _components()}}
