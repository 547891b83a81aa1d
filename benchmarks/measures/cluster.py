"""The Kubernetes collector on a simulated cluster: the time to an answer, memory, and what node heartbeats store."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable

from benchmarks.bench import PHASELINE, Bench
from benchmarks.cluster_api import ClusterApi
from benchmarks.cluster_objects import PODS_A_NODE, WORKLOADS_A_NODE, node, objects
from benchmarks.figures import Failed, Line, figure
from benchmarks.processes import Process, Server, running
from benchmarks.steps import until_fresh

_BAR_SECONDS, _BAR_MIB = 60, 300
_STORED = "SELECT count() AS n FROM events WHERE type != 'Heartbeat'"
_PARTS = 3  # pods, workloads and nodes


class _Gauge:
    """Samples the collector's memory while something is awaited."""

    def __init__(self, collector: Process, seconds: int) -> None:
        self._collector, self._seconds = collector, seconds
        self.peak_mib = 0.0

    async def during(self, work: Awaitable[None]) -> None:
        working, deadline = asyncio.ensure_future(work), time.monotonic() + self._seconds
        try:
            while not working.done():
                await asyncio.wait([working], timeout=0.02)
                self.peak_mib = max(self.peak_mib, self._collector.resident_mib())
                if time.monotonic() > deadline:
                    raise Failed(f"the collector took over {self._seconds} s; see {self._collector.log}")
            working.result()
        finally:
            working.cancel()


async def _until(condition: Callable[[], Awaitable[bool]]) -> None:
    while not await condition():  # noqa: ASYNC110
        await asyncio.sleep(0.25)


async def _stored(server: Server) -> int:
    return int((await server.sql(_STORED))[0]["n"])


async def _until_answered(server: Server, objects: int) -> None:
    async def is_listed() -> bool:
        return [each["state"] for each in await server.items("sources")] == ["reachable"] * _PARTS

    async def is_stored() -> bool:
        return await _stored(server) >= objects

    await _until(is_listed)
    await _until(is_stored)
    await until_fresh(server, "pods", "workloads", "nodes")
    await server.page("readyz", kind="workload", cluster="bench")
    await server.page("findings")


async def _check_states(server: Server, nodes: int) -> None:
    query = "SELECT kind, count() AS n FROM entities WHERE state IN ('ready', 'available', 'running') GROUP BY kind"
    found = {row["kind"]: int(row["n"]) for row in await server.sql(query)}
    if found != {"node": nodes, "workload": WORKLOADS_A_NODE * nodes, "pod": PODS_A_NODE * nodes}:
        raise Failed(f"the healthy objects are {found}, which is not the whole cluster")


async def _an_hour_of_heartbeats(api: ClusterApi, server: Server, nodes: int) -> None:
    """A last change cordons a node. When that shows, the collector has read all before it."""

    async def is_cordoned() -> bool:
        return bool(await server.items("nodes", name="node-0", state="cordoned"))

    for minute in range(1, 61):
        for number in range(nodes):
            await api.change(node(number, 60 * minute))
    await api.change(node(0, 3600, is_cordoned=True))
    await _until(is_cordoned)


async def measure(bench: Bench) -> AsyncIterator[Line]:
    nodes, data = bench.options.nodes, bench.empty_data_folder("cluster")
    api, kubeconfig = ClusterApi(objects(nodes)), data / "kubeconfig"
    workloads, pods = WORKLOADS_A_NODE * nodes, PODS_A_NODE * nodes
    yield f"{nodes:,} nodes, {workloads:,} workloads and {pods:,} pods, in {api.mib:,.0f} MiB of JSON"
    async with api.serving(kubeconfig), bench.up(PHASELINE, data / "cluster") as server:
        await server.until_ready()
        line = ["collect", "kubernetes", "--cluster", "bench", "--kubeconfig", kubeconfig]
        line += ["--url", str(server.http.base_url), "--data-dir", data / "position"]
        log, at_rest = bench.path("logs", "cluster-collector.log"), server.process.cpu_seconds()
        async with running(log, "phaseline", *line, **bench.variables(PHASELINE)) as collector:
            gauge = _Gauge(collector, bench.options.time_limit)
            await gauge.during(_until_answered(server, nodes + workloads + pods))
            yield figure("listed and answered", "s", [time.monotonic() - collector.started]).at_most(_BAR_SECONDS)
            yield figure("CPU of the collector", "s", [listing := collector.cpu_seconds()])
            yield figure("CPU of the server", "s", [server.process.cpu_seconds() - at_rest])
            await _check_states(server, nodes)
            before = await _stored(server)
            await gauge.during(_an_hour_of_heartbeats(api, server, nodes))
            stored = await _stored(server) - before - 1
            yield figure(f"{60 * nodes:,} node heartbeats: stored", "events", [stored]).at_most(0)
            yield figure("CPU of the collector for those", "s", [collector.cpu_seconds() - listing])
            yield figure("peak memory of the collector", "MiB", [gauge.peak_mib]).at_most(_BAR_MIB)
