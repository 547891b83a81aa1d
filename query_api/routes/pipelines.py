"""One pipeline's state, and probes for a pipeline, a group or an engine."""

from collections.abc import Mapping
from urllib.parse import unquote

from fastapi import APIRouter, FastAPI, HTTPException, Request, Response

from lifecycles.engine.selection import Selection
from lifecycles.pipeline.lifecycle import NAMES, PIPELINE, Pipeline
from lifecycles.pipeline.policy import DEFAULT_POLICY
from lifecycles.pipeline.probes import Probe
from query_api.http.parameters import TIME_HELP, At, described, read_time, refuse_unknown_parameters
from query_api.http.path_names import PathName
from query_api.http.responses import json_response
from query_api.routes.pipeline_verdicts import RolledUpVerdict, Verdict, Verdicts
from query_api.state.reader import Reader
from schemas.keys import stream_key

_OVERRIDES = {
    "live_if": "Phases that count as live, joined by commas",
    "ready_if": "Phases that count as ready, joined by commas",
    "live_quorum": "All, AtLeast(2) or Percent(80)",
    "ready_quorum": "All, AtLeast(2) or Percent(80)",
}
_PARAMETERS = {**_OVERRIDES, "at": f"The verdict at this time. {TIME_HELP}"}
_IN_PATH = {"in": "path", "required": True, "schema": {"type": "string"}}
_NAME_FILTERS = {name: f"Leave it out to roll up over every {name}" for name in NAMES}


def _never_seen(names: Mapping[str, str]) -> HTTPException:
    which = ", ".join(f"{name} {value!r}" for name, value in names.items())
    return HTTPException(404, f"no pipeline has been seen{' with ' if names else ''}{which}")


async def _pipeline(reader: Reader, names: Mapping[str, str]) -> tuple[str, Pipeline]:
    stream = stream_key(PIPELINE.name, *(names[name] for name in NAMES))
    pipeline = await reader.state(stream)
    if pipeline is None or pipeline.aggregate is None:
        raise _never_seen(names)
    return stream, pipeline


async def _pipelines(reader: Reader, names: Mapping[str, str]) -> dict[str, Pipeline]:
    selection = Selection(PIPELINE, PIPELINE.kind("pipeline"), names)
    # Only deleted and retired pipelines are evicted, and now they only tell a 503 from a 404.
    for with_evicted in (False, True) if reader.at is None else (True,):
        if found := {key: state async for key, state in reader.states(selection, with_evicted) if state.aggregate}:
            return found
    raise _never_seen(names)


def _add_probe(app: FastAPI, present: Reader, probe: Probe) -> None:
    async def answer(asked: Mapping[str, str], names: Mapping[str, str]) -> Response:
        overrides = {name: value for name, value in asked.items() if name in _OVERRIDES}
        try:
            if overrides:
                DEFAULT_POLICY.overridden(overrides)
        except ValueError as error:
            raise HTTPException(400, str(error)) from None
        at = asked.get("at")
        reader = present if at is None else await present.as_at(read_time("at", at))
        verdicts = Verdicts(reader.view)
        body: Verdict | RolledUpVerdict
        if len(names) == len(NAMES):
            body = verdicts.of_pipeline(*await _pipeline(reader, names), probe, overrides)
        else:
            body = verdicts.of_many(await _pipelines(reader, names), probe, overrides, names)
        return json_response(body, 200 if body["passed"] else 503)

    async def by_path(request: Request) -> Response:
        names = {name: unquote(value) for name, value in request.path_params.items()}
        if not request.scope["query_string"]:  # Even an empty one is slow to parse.
            return await answer({}, names)
        refuse_unknown_parameters(request, _PARAMETERS)
        return await answer(request.query_params, names)

    async def by_query(request: Request) -> Response:
        refuse_unknown_parameters(request, _PARAMETERS | _NAME_FILTERS)
        asked = request.query_params
        return await answer(asked, {name: asked[name] for name in NAMES if name in asked})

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
        refuse_unknown_parameters(request, {"at"})
        reader = await present.as_at(read_time("at", at))
        found = await _pipeline(reader, {"engine": engine, "group": group, "pipeline": pipeline})
        return json_response(Verdicts(reader.view).in_full(*found))

    return router
