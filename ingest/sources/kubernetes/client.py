"""List and watch through kubernetes_asyncio, as plain JSON: its typed models reject some real Events."""

import logging
import os
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import aiohttp
import msgspec
from kubernetes_asyncio import client, config

from ingest.json_values import Json
from ingest.sources.kubernetes.resources import Resource
from schemas.errors import UserError

_LIST_SECONDS = 60


class Refused(Exception):
    """The server answered with an error, as an HTTP status or inside a watch."""

    def __init__(self, code: int, status: Any) -> None:
        self.code = code
        message = str(status.get("message", "")) if isinstance(status, dict) else ""
        self.version_too_large = code == 504 and "too large resource version" in message.lower()
        super().__init__(f"the API server answered {code} {message[:300]}")


@dataclass(frozen=True)
class Credentials:
    kubeconfig: Path | None = None
    context: str | None = None

    async def load(self) -> client.Configuration:
        """Load the pod's service account, or the kubeconfig. Raises UserError."""
        settings = client.Configuration()
        chosen = self.kubeconfig or self.context or os.environ.get("KUBECONFIG")
        # It logs what a credential plugin prints.
        logging.getLogger("kubernetes_asyncio").setLevel(logging.CRITICAL)
        try:
            if not chosen and "KUBERNETES_SERVICE_HOST" in os.environ:
                config.load_incluster_config(client_configuration=settings)
            else:
                file = str(self.kubeconfig) if self.kubeconfig else None
                await config.load_kube_config(file, self.context, settings, persist_config=False)
        except Exception as error:  # Its parsers raise many types, and quote the file, which holds tokens.
            known = isinstance(error, config.ConfigException) and "\n" not in str(error) and "{" not in str(error)
            cause = str(error) if known else type(error).__name__
            raise UserError(f"cannot load Kubernetes credentials ({cause}); check --kubeconfig and --context") from None
        # A YAML block leaves a newline after the token.
        settings.api_key = {name: token.strip() for name, token in settings.api_key.items()}
        return settings


class Cluster:
    """One connection. Make a new one after a failure, which also reads the token again."""

    def __init__(self, api: client.ApiClient) -> None:
        self._api = api
        self._absent: set[str] = set()  # the paths that this server is too old to have

    @classmethod
    @asynccontextmanager
    async def connect(cls, credentials: Credentials) -> AsyncIterator["Cluster"]:
        async with client.ApiClient(await credentials.load()) as connection:
            yield cls(connection)

    @asynccontextmanager
    async def _get(
        self, resource: Resource, namespace: str | None, patience: float, **query: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        within = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
        *newer, oldest = (f"{api}{within}/{resource.name}s" for api in resource.apis)
        for path in (*(each for each in newer if each not in self._absent), oldest):
            request: Any = self._api.call_api(
                path,
                "GET",
                query_params=[(key, value) for key, value in query.items() if value is not None],
                header_params={"Accept": "application/json"},
                auth_settings=["BearerToken"],
                _preload_content=False,
                _request_timeout=aiohttp.ClientTimeout(total=None, sock_connect=10, sock_read=patience),
            )
            async with await request as response:
                if response.status == 404 and path != oldest:
                    self._absent.add(path)
                    continue
                if response.status != 200:
                    is_json = response.content_type == "application/json"
                    raise Refused(response.status, msgspec.json.decode(await response.read()) if is_json else None)
                yield response
                return

    async def page(self, resource: Resource, namespace: str | None, **query: Any) -> Json:
        async with self._get(resource, namespace, _LIST_SECONDS, **query) as response:
            page: Json = msgspec.json.decode(await response.read(), type=dict)
        if not isinstance(page.get("metadata"), dict) or "resourceVersion" not in page["metadata"]:
            raise Refused(200, {"message": "with something other than a Kubernetes list; check the kubeconfig"})
        return page

    async def watch(
        self, resource: Resource, namespace: str | None, seconds: int, **query: Any
    ) -> AsyncGenerator[list[Json], None]:
        """Changes, as many at a time as have come, and none when the server grants the watch.

        Raises TimeoutError if the server neither sends nor closes.
        """
        query |= {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": seconds}
        async with self._get(resource, namespace, seconds * 1.2 + 2, **query) as response:
            yield []
            partial = b""
            async for chunk in response.content.iter_any():
                *lines, partial = (partial + chunk).split(b"\n")
                if changes := [msgspec.json.decode(line, type=dict) for line in lines if line.strip()]:
                    yield changes
