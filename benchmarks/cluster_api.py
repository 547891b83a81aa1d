"""A simulated Kubernetes API server. It lists its objects in pages, and its nodes can change."""

import asyncio
import json
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from pathlib import Path

import msgspec
from aiohttp import web

from ingest.json_values import Json
from phaseline.process.ports import free_port


class ClusterApi:
    def __init__(self, objects: Iterable[tuple[str, Json]]) -> None:
        self._items: dict[str, list[bytes]] = defaultdict(list)
        for resource, each in objects:
            self._items[resource].append(msgspec.json.encode(each))
        self._version = 1
        self._node_changes = asyncio.Queue[bytes](100)

    @property
    def mib(self) -> float:
        return sum(len(each) for items in self._items.values() for each in items) / 2**20

    async def change(self, node: Json) -> None:
        """Waits while the watch is behind."""
        self._version += 1
        node["metadata"]["resourceVersion"] = str(self._version)
        await self._node_changes.put(msgspec.json.encode({"type": "MODIFIED", "object": {"kind": "Node", **node}}))

    async def _watch(self, request: web.Request, resource: str) -> web.StreamResponse:
        loop, response = asyncio.get_running_loop(), web.StreamResponse()
        end = loop.time() + int(request.query["timeoutSeconds"])
        await response.prepare(request)
        while loop.time() < end:
            if resource == "nodes" and not self._node_changes.empty():
                await response.write(self._node_changes.get_nowait() + b"\n")
            else:
                await asyncio.sleep(0.01 if resource == "nodes" else 1)
        return response

    async def _get(self, request: web.Request) -> web.StreamResponse:
        resource = request.path.rpartition("/")[2]
        if "watch" in request.query:
            return await self._watch(request, resource)
        start, items = int(request.query.get("continue", 0)), self._items[resource]
        end = start + int(request.query["limit"])
        metadata = {"resourceVersion": "1", "continue": str(end) if end < len(items) else ""}
        page = {"metadata": metadata, "items": list(map(msgspec.Raw, items[start:end]))}
        return web.Response(body=msgspec.json.encode(page), content_type="application/json")

    @asynccontextmanager
    async def serving(self, kubeconfig: Path) -> AsyncIterator[None]:
        """Writes the kubeconfig that leads to it."""
        app, port = web.Application(), free_port()
        app.router.add_get("/{path:.*}", self._get)
        runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=1)
        await runner.setup()
        config = {
            "current-context": "bench",
            "contexts": [{"name": "bench", "context": {"cluster": "bench", "user": "bench"}}],
            "clusters": [{"name": "bench", "cluster": {"server": f"http://127.0.0.1:{port}"}}],
            "users": [{"name": "bench", "user": {"token": "none"}}],
        }
        await asyncio.to_thread(kubeconfig.write_text, json.dumps(config))
        try:
            await web.TCPSite(runner, "127.0.0.1", port).start()
            yield
        finally:
            await runner.cleanup()
