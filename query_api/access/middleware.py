"""The middleware that every request to a server's HTTP port passes first."""

from collections.abc import Mapping
from ipaddress import ip_address
from tempfile import SpooledTemporaryFile

from fastapi import Response
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from query_api.access import signatures
from query_api.access.browsers import UNKNOWN_HOST, is_from_another_site, is_own_host, own_names
from query_api.access.requirements import PUBLIC, RAW, REGISTRY, Requirement, requirement_of
from query_api.access.settings import AccessSettings
from query_api.access.tokens import Tokens, presented_token
from query_api.http.responses import problem
from schemas.errors import WrongCall
from schemas.versions import REGISTRY_MEDIA_TYPE

_RIGHTS = "phaseline.rights"
_SIGNATURE = signatures.HEADER.lower().encode()


def may_read_raw(scope: Scope) -> bool:
    """For a route that needs a token: a request has no rights noted only if the server has no tokens."""
    return _RIGHTS not in scope or RAW.is_met_by(scope[_RIGHTS])


def refuse_exposure(settings: AccessSettings, bound_address: str) -> None:
    if not (ip_address(bound_address).is_loopback or Tokens(settings) or settings.allow_unauthenticated):
        raise WrongCall(
            f"anyone who can reach {bound_address} could read and write; set PHASELINE_READ_TOKEN and"
            " PHASELINE_WRITE_TOKEN, or give --allow-unauthenticated"
        )


class AccessControl:
    def __init__(self, app: ASGIApp, settings: AccessSettings) -> None:
        self._app = app
        self._tokens = Tokens(settings)
        self._names = own_names(settings)
        self._origins = {origin.encode() for origin in settings.cors_origins}
        self._open_routes = set(settings.open_routes)
        self._webhook_secrets = signatures.secrets_by_lifecycle(settings.webhook_secrets)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        required, headers = requirement_of(scope["method"], scope["raw_path"]), dict(scope["headers"])
        secrets = self._webhook_secrets.get(signatures.lifecycle_posted_to(scope["method"], scope["raw_path"]))
        if secrets and not (self._tokens and b"authorization" in headers and _SIGNATURE not in headers):
            await self._if_signed(scope, receive, send, secrets, required)
            return
        refusal = None if required is PUBLIC else self._refusal(scope, headers, required)
        await (self._answer(*refusal, headers, required) if refusal else self._app)(scope, receive, send)

    async def _if_signed(
        self, scope: Scope, receive: Receive, send: Send, secrets: list[bytes], required: Requirement
    ) -> None:
        """A signature stands in for a token and for a known host name, for this one request."""
        headers = dict(scope["headers"])
        with SpooledTemporaryFile(1 << 20) as body:  # Anyone may send one, so it is not held in memory.
            refusal: tuple[int, str] | None
            if _SIGNATURE not in headers:
                refusal = 401, f"this lifecycle is in `webhook_secrets`, so the body needs its {signatures.HEADER}"
            elif int(headers.get(b"content-length", 0)) > signatures.MAX_SIGNED_BYTES:
                refusal = 413, signatures.TOO_LARGE
            else:
                refusal = await signatures.signature_fault(headers[_SIGNATURE], secrets, receive, body)
            app = self._answer(*refusal, headers, required) if refusal else self._app
            await app(scope, signatures.replayed(body, receive), send)

    def _refusal(self, scope: Scope, headers: Mapping[bytes, bytes], required: Requirement) -> tuple[int, str] | None:
        if is_from_another_site(scope["method"], headers, self._origins):
            return 403, "a page of another site sent this request; to allow that site, add it to `cors_origins`"
        if not self._tokens:
            return (
                None if is_own_host(headers.get(b"host", b"").decode("latin-1"), self._names) else (403, UNKNOWN_HOST)
            )
        # A browser sends no token when it asks what it may send. The CORS middleware answers that, never a route.
        is_preflight = scope["method"] == "OPTIONS" and b"access-control-request-method" in headers
        if required.opened_by in self._open_routes or (is_preflight and headers.get(b"origin") in self._origins):
            return None
        if not (token := presented_token(headers.get(b"authorization", b""), takes_basic=required is REGISTRY)):
            return 401, f"this needs a token that the server has in {required}, sent as `Authorization: Bearer TOKEN`"
        if not (rights := self._tokens.rights_of(token)):
            return 401, "the server does not know this token"
        scope[_RIGHTS] = rights
        return None if required.is_met_by(rights) else (403, f"this needs a token that the server has in {required}")

    def _answer(self, status: int, cause: str, asked: Mapping[bytes, bytes], required: Requirement) -> Response:
        headers = {"cache-control": "no-store"}
        if status == 401:
            headers["www-authenticate"] = 'Bearer realm="phaseline"'
        if asked.get(b"origin") in self._origins:  # so that its page can read why
            headers["access-control-allow-origin"] = asked[b"origin"].decode("latin-1")
        if required is REGISTRY:  # Its clients read errors in Confluent's shape only.
            return JSONResponse({"error_code": status, "message": cause}, status, headers, REGISTRY_MEDIA_TYPE)
        return problem(status, cause, headers)
