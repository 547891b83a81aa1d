"""Look a pod up by name, and list pods' troubles. A name is reused, and each use is a run of its own."""

from typing import Annotated, TypedDict

from fastapi import APIRouter, HTTPException, Query, Request, Response
from msgspec import Meta

from history.database import Database
from history.read.filters import Filter, instant
from lifecycles.engine.selection import Selection
from lifecycles.kubernetes.names import seniority
from lifecycles.kubernetes.pod import POD
from query_api.event_loop import from_history
from query_api.http.parameters import (
    DEFAULT_LIMIT,
    TIME_HELP,
    At,
    Limit,
    Several,
    check_parameters,
    read_cursor,
    read_range,
    read_time,
    split,
)
from query_api.http.path_names import PathName
from query_api.http.responses import json_response, page, show_with_retirement
from query_api.state.freshness import FreshnessBody
from query_api.state.reader import Reader
from schemas.bodies import Id, Time
from schemas.times import format_time

_MAX_USES = 100_000
_MAX_OTHERS = 100
_PLACE = "toUnixTimestamp64Nano(start), id, trouble"

_Place = tuple[int, str, str]


class EarlierPod(TypedDict):
    id: Id
    state: str
    reason: str | None
    opened: Time


class BesideThePod(TypedDict):
    others: list[EarlierPod]
    freshness: FreshnessBody


class PodTrouble(TypedDict):
    id: Id
    cluster: str
    namespace: str
    name: str
    workload: str | None
    node: str | None
    trouble: Annotated[str, Meta(examples=["NotReady", "CrashLoopBackOff"])]
    start: Time
    end: Time | None
    duration_ns: int | None
    estimated: bool


def _troubles(database: Database, where: Filter, limit: int) -> list[tuple[_Place, PodTrouble]]:
    rows = database.rows(
        f"SELECT {_PLACE}, toUnixTimestamp64Nano(end), estimated, cluster, namespace, pod, workload, node"
        f" FROM phaseline.pod_troubles WHERE {where.sql} ORDER BY start, id, trouble LIMIT {limit}",
        where.parameters,
    )
    return [
        (
            (start, pod_id, trouble),
            PodTrouble(
                id=pod_id,
                cluster=cluster,
                namespace=namespace,
                name=name,
                workload=workload or None,
                node=node or None,
                trouble=trouble,
                start=format_time(start),
                end=end and format_time(end),
                duration_ns=end and end - start,
                estimated=estimated,
            ),
        )
        for start, pod_id, trouble, end, estimated, cluster, namespace, name, workload, node in rows
    ]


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

    @router.get("/pod-troubles")
    async def list_pod_troubles(
        request: Request,
        ids: Annotated[list[str] | None, Query(alias="id")] = None,
        cluster: Several = None,
        namespace: Several = None,
        name: Several = None,
        workload: Several = None,
        node: Several = None,
        trouble: Several = None,
        start: Annotated[str | None, Query(alias="from", description=TIME_HELP)] = None,
        end: Annotated[str | None, Query(alias="to", description=TIME_HELP)] = None,
        limit: Limit = DEFAULT_LIMIT,
        cursor: str | None = None,
    ) -> Response:
        """Each period that overlaps the range in which a pod was not ready, or had a reason. Oldest first."""
        same = {"id": ids, "cluster": cluster, "namespace": namespace, "workload": workload, "node": node}
        check_parameters(request, {*same, "name", "trouble", "from", "to", "limit", "cursor"})
        where, (first, last) = Filter(["true"]), read_range(start, end)
        for column, values in {**same, "pod": name, "trouble": trouble}.items():
            if values:
                where.add(f"{column} IN {{}}", split(values) or [""])
        if first is not None:
            where.add(f"ifNull(end > {instant(first)}, true)")
        if last is not None:
            where.add(f"start < {instant(last)}")
        if cursor:
            where.add(f"({_PLACE}) > {{}}", read_cursor(cursor, tuple[int, str, str]))
        found = await from_history(_troubles, present.database, where, limit + 1)
        freshness = present.freshness_of(Selection(POD, POD.kind("pod"), {}), [], present.view.freshness())
        return page([body for _, body in found[:limit]], found[limit - 1][0] if len(found) > limit else None, freshness)

    return router
