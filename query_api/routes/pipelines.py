"""One pipeline's state."""

from typing import Any, TypedDict

from fastapi import APIRouter, Request, Response

from lifecycles.builtin.heartbeats import Standing
from lifecycles.pipeline.state import Pipeline, core_entity
from query_api.http.parameters import At, check_parameters, read_time
from query_api.http.path_names import PathName
from query_api.http.responses import json_response, show_with_retirement
from query_api.state.freshness import FreshnessBody
from query_api.state.live_view import LiveView
from query_api.state.reader import Reader
from query_api.verdicts.probes import subject_named


class BesideThePipeline(TypedDict):
    cores: list[dict[str, Any]]
    freshness: FreshnessBody


def in_full(view: LiveView, stream: str, pipeline: Pipeline) -> dict[str, Any]:
    """A pipeline that has reported, with its verdicts and every core."""
    contact, freshness = view.contact_for_verdicts(stream, view.freshness())
    freshness = view.refolds.applied_to(freshness, stream)
    standing = Standing(contact, bool(freshness.stale_because))
    entity = view.catalog.judges["pipeline"].judged(stream, pipeline, standing, view.retirements)
    assert entity
    cores = [show_with_retirement(core_entity(stream, core), view) for _, core in sorted(pipeline.cores.items())]
    return {**show_with_retirement(entity, view), **BesideThePipeline(cores=cores, freshness=freshness.show())}


def pipeline_routes(present: Reader) -> APIRouter:
    router = APIRouter(prefix="/api/v1", tags=["pipelines"])

    @router.get("/pipelines/{engine}/{group}/{pipeline}")
    async def get_pipeline(
        request: Request, engine: PathName, group: PathName, pipeline: PathName, at: At = None
    ) -> Response:
        """The aggregated phase, both verdicts, the conditions and every core."""
        check_parameters(request, {"at"})
        reader = await present.as_at(read_time("at", at))
        names = {"engine": engine, "group": group, "pipeline": pipeline}
        found = await subject_named(reader, reader.view.catalog.judges["pipeline"], names)
        return json_response(in_full(reader.view, *found))

    return router
