"""Look a pod up by name. A name is reused, and each use is a run of its own."""

from typing import TypedDict

from fastapi import APIRouter, HTTPException, Request, Response

from lifecycles.engine.selection import Selection
from lifecycles.kubernetes.names import seniority
from lifecycles.kubernetes.pod import POD
from query_api.http.parameters import At, check_parameters, read_time
from query_api.http.path_names import PathName
from query_api.http.responses import json_response, show_with_retirement
from query_api.state.freshness import FreshnessBody
from query_api.state.reader import Reader
from schemas.bodies import Id, Time
from schemas.times import format_time

_MAX_USES = 100_000
_MAX_OTHERS = 100


class EarlierPod(TypedDict):
    id: Id
    state: str
    reason: str | None
    opened: Time


class BesideThePod(TypedDict):
    others: list[EarlierPod]
    freshness: FreshnessBody


def pod_routes(present: Reader) -> APIRouter:
    router = APIRouter(prefix="/api/v1", tags=["pods"])

    @router.get("/pods/{cluster}/{namespace}/{name}")
    async def get_pod(
        request: Request, cluster: PathName, namespace: PathName, name: PathName, at: At = None
    ) -> Response:
        """The newest pod of that name, and in `others` the ones before it."""
        check_parameters(request, {"at"})
        reader = await present.as_at(read_time("at", at))
        selection = Selection(POD, POD.kind("pod"), {"cluster": cluster, "namespace": namespace, "name": name})
        found, freshness = await reader.select(selection, _MAX_USES)
        if not found:
            raise HTTPException(404, f"no pod {namespace}/{name} has been seen in the cluster {cluster!r}")
        newest, *earlier = sorted((pod for _, pod in found), key=seniority, reverse=True)
        others = [
            EarlierPod(id=pod.id, state=pod.state, reason=pod.reason, opened=format_time(pod.opened))
            for pod in earlier[:_MAX_OTHERS]
        ]
        shown = show_with_retirement(newest, reader.view)
        return json_response({**shown, **BesideThePod(others=others, freshness=freshness.show())})

    return router
