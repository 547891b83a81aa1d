"""How client commands reach Phaseline: over HTTP, or through the same routes inside this process."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Generator
from dataclasses import dataclass
from typing import Any, Self, TypeVar, cast

import httpx
import msgspec
from pydantic import SecretStr

from ingest.simulator.fleet import simulate
from phaseline.process.supervisor import Supervisor
from phaseline.settings.model import Settings
from schemas.errors import KAFKA_IS_AWAY, Unavailable, UserError

_log = logging.getLogger(__name__)
_RETRY_SECONDS = 1
DEFAULT_URL = "http://127.0.0.1:8700"
_HEADERS = {"phaseline-client": "cli"}
PROBLEM = "application/problem+json"

T = TypeVar("T")


class NotFound(UserError):
    pass


class TooLarge(UserError):
    pass


class _NothingAccepted(UserError):
    def __init__(self, problem: dict[str, Any]) -> None:
        super().__init__(problem["detail"])
        self.receipt = {"accepted": 0, "rejected": problem["rejected"]}


@dataclass
class _Bearer(httpx.Auth):
    token: SecretStr

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response]:
        request.headers["authorization"] = f"Bearer {self.token.get_secret_value()}"
        yield request


class Client(httpx.AsyncClient):
    @classmethod
    def of_app(cls, app: Any) -> Self:
        return cls(transport=httpx.ASGITransport(app), base_url="http://phaseline", headers=_HEADERS)

    @classmethod
    def of_url(cls, url: str, token: SecretStr | None = None, trust_env: bool = True) -> Self:
        auth = _Bearer(token) if token else None
        timeout = httpx.Timeout(None, connect=10)
        return cls(base_url=url, headers=_HEADERS, auth=auth, timeout=timeout, trust_env=trust_env)

    @property
    def place(self) -> httpx.URL:
        return self.base_url.copy_with(userinfo=b"")

    def stranger(self, response: httpx.Response) -> str:
        return f"{self.place} answered {response.status_code}, and not as Phaseline does; check --url"

    def _refusal(self, response: httpx.Response) -> str:
        is_ours = response.headers.get("content-type") == PROBLEM
        cause = response.json()["detail"] if is_ours else f"it answered {response.status_code}"
        advice = f"; {'check' if self.auth else 'set'} PHASELINE_TOKEN or PHASELINE_TOKEN_FILE"
        return f"{self.place} refused: {cause}{advice if self.auth or response.status_code == 401 else ''}"

    async def send(self, request: httpx.Request, **options: Any) -> httpx.Response:
        response = await super().send(request, **options)
        if response.status_code in (401, 403):
            await response.aread()
            raise UserError(self._refusal(response))
        return response

    async def call(self, path: str, method: str = "POST", **options: Any) -> httpx.Response:
        """Raises UserError with the server's own words, or Unavailable if trying again may help."""
        try:
            response = await self.request(method, path, **options)
        except httpx.InvalidURL:
            raise UserError("that name is too long") from None
        except httpx.HTTPError as error:
            raise Unavailable(
                f"no answer from Phaseline at {self.place} ({type(error).__name__});"
                " start it with `phaseline up`, correct --url, or give --data-dir"
            ) from error
        failure = Unavailable if response.is_server_error or response.status_code in (408, 429) else UserError
        if response.status_code == 413:  # A proxy may say so too.
            raise TooLarge(f"the request is too large for {self.place}")
        if response.headers.get("content-type") == PROBLEM:
            if "rejected" in response.json():
                raise _NothingAccepted(response.json())
            raise (NotFound if response.status_code == 404 else failure)(response.json()["detail"])
        is_verdict = response.status_code == 503 and response.headers.get("content-type") == "application/json"
        if not (response.is_success or is_verdict) or response.headers.get("content-type", "").startswith("text/html"):
            raise failure(self.stranger(response))
        return response

    async def page(self, route: str, parameters: dict[str, Any]) -> dict[str, Any]:
        response = await self.call(f"/api/v1/{route}", "GET", params=parameters)
        if response.headers.get("content-type") != "application/json" or b'"freshness"' not in response.content:
            raise UserError(self.stranger(response))
        return dict(response.json())

    async def post_events(self, topic: str, body: bytes, wait: bool = True, **options: Any) -> dict[str, Any]:
        """Gives the receipt, also if every event was rejected."""
        try:
            response = await self.call(f"/api/v1/events/{topic}", params={"wait": wait}, content=body, **options)
        except _NothingAccepted as refusal:
            return refusal.receipt
        return dict(response.json())

    async def post_patiently(self, topic: str, body: bytes) -> dict[str, Any]:
        """Waits out an outage of the Kafka behind the server."""
        while True:
            try:
                return await self.post_events(topic, body)
            except Unavailable as error:
                if not str(error).startswith(KAFKA_IS_AWAY):
                    raise
                _log.warning("%s; trying again", str(error).rpartition(";")[0])
            await asyncio.sleep(_RETRY_SECONDS)

    async def send_events(self, topic: str, events: list[dict[str, Any]]) -> None:
        if rejected := (await self.post_patiently(topic, msgspec.json.encode(events)))["rejected"]:
            raise UserError(f"Phaseline rejected an event: {rejected[0]['cause']}")


def simulate_at(url: str | None, seed: int, token: SecretStr | None) -> None:
    """Runs until Ctrl-C or SIGTERM."""

    async def main(supervisor: Supervisor) -> None:
        client = await supervisor.enter_async_context(Client.of_url(url or DEFAULT_URL, token))
        await simulate(client.send_events, seed)

    asyncio.run(Supervisor().run(main, catch_signals=True))


def with_client(settings: Settings, work: Callable[[Client], Awaitable[T]]) -> T:
    """Use `settings.url`, or with only a data folder given, run the embedded driver on it meanwhile."""

    async def main(supervisor: Supervisor) -> T:
        if settings.url or not settings.data_dir:
            client = Client.of_url(settings.url or DEFAULT_URL, settings.token)
        else:
            from phaseline.runtime import wiring  # slow to import, and not needed over HTTP

            embedded = settings.model_copy(update={"kafka": None, "clickhouse": None})
            app, _ = await wiring.start(supervisor, embedded, "client")
            client = Client.of_app(app)
        return await work(await supervisor.enter_async_context(client))

    return cast(T, asyncio.run(Supervisor().run(main, catch_signals=False)))
