"""One pipeline's state, and probes for a pipeline, a group or an engine."""

from collections.abc import Mapping
from urllib.parse import unquote

from fastapi import APIRouter, FastAPI, HTTPException, Request, Response

from history.read.alternatives import Values, key_parts_of, selection_of
from lifecycles.engine.selection import Selection
from lifecycles.pipeline.lifecycle import PIPELINE
from lifecycles.pipeline.policy import DEFAULT_POLICY
from lifecycles.pipeline.state import NAMES, Pipeline
from lifecycles.verdicts.policy import Probe
from query_api.http.parameters import TIME_HELP, At, check_parameters, described, given, read_time
from query_api.http.path_names import PathName
from query_api.http.responses import json_response
from query_api.routes.pipeline_verdicts import RolledUpVerdict, Verdict, Verdicts
from query_api.state.reader import Reader
from schemas.errors import Unavailable
from schemas.keys import stream_key

_OVERRIDES = {
    "live_if": "Phases that count as live, joined by commas",
    "ready_if": "Phases that count as ready, joined by commas",
    "live_quorum": "All, AtLeast(2) or Percent(80)",
    "ready_quorum": "All, AtLeast(2) or Percent(80)",
}
_PARAMETERS = {**_OVERRIDES, "at": f"The verdict at this time. {TIME_HELP}"}
_IN_PATH = {"in": "path", "required": True, "schema": {"type": "string"}}
_NAME_FILTERS = {name: f"Repeat it to roll up over several, or leave it out for every {name}" for name in NAMES}


def _never_seen(wanted: Values) -> HTTPException:
    which = ", ".join(f"{name} {' or '.join(map(repr, values))}" for name, values in wanted.items())
    return HTTPException(404, f"no pipeline has been seen{' with ' if wanted else ''}{which}")


async def _pipeline(reader: Reader, names: Mapping[str, str]) -> tuple[str, Pipeline]:
    stream = stream_key(PIPELINE.name, *(names[name] for name in NAMES))
    pipeline = await reader.state(stream)
    if pipeline is None or pipeline.aggregate is None:
        raise _never_seen({name: [value] for name, value in names.items()})
    return stream, pipeline


def _selection(wanted: Values) -> Selection:
    return selection_of(PIPELINE, PIPELINE.kind("pipeline"), wanted)


def _has_retired(reader: Reader, wanted: Values) -> bool:
    """Whether a retirement names one of these pipelines, or something above or under one."""
    parts = {0: {PIPELINE.name}, **key_parts_of(_selection(wanted))}
    return any(
        all(part in parts.get(place, [part]) for place, part in enumerate(retired.split(".")))
        for retired in reader.view.retirements
    )


async def _rolled_up(
    reader: Reader, wanted: Values, probe: Probe, overrides: Mapping[str, str], names: Mapping[str, str]
) -> RolledUpVerdict:
    # Only deleted and retired pipelines are evicted, so they matter only if no other is active.
    body = None
    for with_evicted in (False, True) if reader.at is None else (True,):
        states = reader.states(_selection(wanted), with_evicted)
        if found := {key: state async for key, state in states if state.aggregate}:
            body = Verdicts(reader.view).of_many(found, probe, overrides, names)
            if body["counts"]["active"] or body["passed"] or probe != "livez" or not _has_retired(reader, wanted):
                break
    if not body:
        raise _never_seen(wanted)
    return body


def _add_probe(app: FastAPI, present: Reader, probe: Probe) -> None:
    async def answer(asked: Mapping[str, list[str]], wanted: Mapping[str, list[str]]) -> Response:
        overrides = {name: ",".join(values) for name, values in asked.items() if name in _OVERRIDES}
        try:
            if overrides:
                DEFAULT_POLICY.overridden(overrides)
        except ValueError as error:
            raise HTTPException(400, str(error)) from None
        reader = await present.as_at(read_time("at", asked["at"][0])) if "at" in asked else present
        names = {name: wanted[name][0] for name in NAMES if len(wanted.get(name, ())) == 1}
        body: Verdict | RolledUpVerdict
        try:
            if len(names) == len(NAMES):
                body = Verdicts(reader.view).of_pipeline(*await _pipeline(reader, names), probe, overrides)
            else:
                body = await _rolled_up(reader, wanted, probe, overrides, names)
        except Unavailable:
            if probe != "livez" or reader is not present or not _has_retired(reader, wanted):
                raise
            body = Verdicts(reader.view).of_retired(names)
        return json_response(body, 200 if body["passed"] else 503)

    async def by_path(request: Request) -> Response:
        wanted = {name: [unquote(value)] for name, value in request.path_params.items()}
        if not request.scope["query_string"]:  # Even an empty one is slow to parse.
            return await answer({}, wanted)
        check_parameters(request, _PARAMETERS)
        return await answer(given(request, _PARAMETERS), wanted)

    async def by_query(request: Request) -> Response:
        check_parameters(request, _PARAMETERS | _NAME_FILTERS)
        return await answer(given(request, _PARAMETERS), given(request, NAMES))

    for path, route, name, parameters in (
        (f"/pipelines/{{engine}}/{{group}}/{{pipeline}}/{probe}", by_path, f"pipeline_{probe}", _PARAMETERS),
        (f"/{probe}", by_query, f"rolled_up_{probe}", _NAME_FILTERS | _PARAMETERS),
    ):
        documented = described(parameters)
        documented["parameters"][:0] = [{"name": part, **_IN_PATH} for part in NAMES if f"{{{part}}}" in path]
        # FastAPI's own work would be most of a probe's cost, so a plain route answers, and its twin is for OpenAPI.
        app.add_route(f"/api/v1{path}", route, ["GET", "HEAD"])
        app.add_api_route(f"/api/v1{path}", route, name=name, tags=["pipelines"], openapi_extra=documented)


def serve_probes(app: FastAPI, present: Reader) -> None:
    """Call it first, since routes are tried in order."""
    _add_probe(app, present, "readyz")
    _add_probe(app, present, "livez")


def pipeline_routes(present: Reader) -> APIRouter:
    router = APIRouter(prefix="/api/v1", tags=["pipelines"])

    @router.get("/pipelines/{engine}/{group}/{pipeline}")
    async def get_pipeline(
        request: Request, engine: PathName, group: PathName, pipeline: PathName, at: At = None
    ) -> Response:
        """The aggregated phase, both verdicts, the conditions and every core."""
        check_parameters(request, {"at"})
        reader = await present.as_at(read_time("at", at))
        found = await _pipeline(reader, {"engine": engine, "group": group, "pipeline": pipeline})
        return json_response(Verdicts(reader.view).in_full(*found))

    return router
