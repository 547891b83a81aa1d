"""One pipeline's state, and probes for a pipeline, a group or an engine."""

from collections.abc import Mapping
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response

from lifecycles.pipeline.lifecycle import NAMES, PIPELINE, Pipeline
from lifecycles.pipeline.policy import DEFAULT_POLICY
from lifecycles.pipeline.probes import Probe
from lifecycles.selection import Selection
from query_api.parameters import refuse_unknown_parameters
from query_api.reader import Reader
from query_api.responses import json_response
from query_api.verdicts import Verdicts
from schemas.keys import stream_key

_OVERRIDES = {
    "live_if": "Phases that count as live, joined by commas",
    "ready_if": "Phases that count as ready, joined by commas",
    "live_quorum": "All, AtLeast(2) or Percent(80)",
    "ready_quorum": "All, AtLeast(2) or Percent(80)",
}
_NAME_FILTERS = {name: f"Leave it out to roll up over every {name}" for name in NAMES}
_ANSWERS: dict[int | str, dict[str, Any]] = {503: {"description": "It fails"}, 404: {"description": "Never seen"}}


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
    # Only deleted pipelines are evicted, and they only tell a 503 from a 404.
    for with_evicted in (False, True):
        if found := {key: state async for key, state in reader.states(selection, with_evicted) if state.aggregate}:
            return found
    raise _never_seen(names)


def _add_probe(router: APIRouter, reader: Reader, verdicts: Verdicts, probe: Probe) -> None:
    async def answer(request: Request, names: Mapping[str, str]) -> Response:
        overrides = {name: value for name, value in request.query_params.items() if name in _OVERRIDES}
        try:
            if overrides:
                DEFAULT_POLICY.overridden(overrides)
        except ValueError as error:
            raise HTTPException(400, str(error)) from None
        if len(names) == len(NAMES):
            body = verdicts.of_pipeline(*await _pipeline(reader, names), probe, overrides)
        else:
            body = verdicts.of_many(await _pipelines(reader, names), probe, overrides, names)
        return json_response(body, 200 if body["passed"] else 503)

    async def by_path(request: Request, engine: str, group: str, pipeline: str) -> Response:
        refuse_unknown_parameters(request, _OVERRIDES)
        return await answer(request, {"engine": engine, "group": group, "pipeline": pipeline})

    async def by_query(request: Request) -> Response:
        refuse_unknown_parameters(request, _OVERRIDES | _NAME_FILTERS)
        return await answer(
            request, {name: request.query_params[name] for name in NAMES if name in request.query_params}
        )

    for path, route, name, parameters in (
        (f"/pipelines/{{engine}}/{{group}}/{{pipeline}}/{probe}", by_path, f"pipeline_{probe}", _OVERRIDES),
        (f"/{probe}", by_query, f"rolled_up_{probe}", _NAME_FILTERS | _OVERRIDES),
    ):
        documented = [
            {"name": parameter, "in": "query", "description": text, "schema": {"type": "string"}}
            for parameter, text in parameters.items()
        ]
        router.add_api_route(path, route, name=name, responses=_ANSWERS, openapi_extra={"parameters": documented})
        router.add_api_route(path, route, methods=["HEAD"], include_in_schema=False)


def pipeline_routes(reader: Reader, verdicts: Verdicts) -> APIRouter:
    router = APIRouter(prefix="/api/v1", tags=["pipelines"])
    _add_probe(router, reader, verdicts, "livez")
    _add_probe(router, reader, verdicts, "readyz")

    @router.get("/pipelines/{engine}/{group}/{pipeline}")
    async def get_pipeline(request: Request, engine: str, group: str, pipeline: str) -> Response:
        """The aggregated phase, both verdicts, the conditions and every core."""
        refuse_unknown_parameters(request, set())
        found = await _pipeline(reader, {"engine": engine, "group": group, "pipeline": pipeline})
        return json_response(verdicts.in_full(*found))

    return router
