"""What the guard lets through: tokens, other websites and host names."""

import asyncio
from base64 import b64encode

import httpx
import pytest
from fastapi import Response

from phaseline.settings.model import Settings
from query_api.access.middleware import AccessControl, refuse_exposure
from schemas.errors import WrongCall

TOKENS = {"read_token": "r-old,r-new,both,all", "write_token": "w-only,both,all", "sql_token": "s-only,all"}
TOKENS["operator_token"] = "operator"
FRIEND = "https://grafana.example"
PASSED = 204


def ask(request, token=None, headers=None, **settings):
    """What the guard answers, in front of an application that takes everything."""

    async def main():
        transport = httpx.ASGITransport(AccessControl(Response(status_code=PASSED), Settings(**settings).access))
        sent = {**(bearer(token) if token else {}), **(headers or {})}
        return await transport.handle_async_request(httpx.Request(method, f"http://127.0.0.1:8700{path}", headers=sent))

    method, path = request.split()
    return asyncio.run(main())


def status(*arguments, **options):
    return ask(*arguments, **options).status_code


def bearer(token):
    return {"authorization": f"Bearer {token}"}


def basic(password):
    return {"authorization": "Basic " + b64encode(f"anyone:{password}".encode()).decode()}


@pytest.mark.parametrize(
    ("requests", "opened_by"),
    [
        (["GET /api/v1/pods", "GET /api/v1/changes", "HEAD /api/v1/readyz", "GET /metrics"], "r-old r-new both all"),
        (["POST /private/verify", "POST /private/dead-letters/list", "GET /openapi.json"], "r-old r-new both all"),
        (["POST /api/v1/events/plugin"], "w-only both all"),
        (["POST /private/rebuild", "POST /private/rebuild/2"], ""),
        (["POST /private/erase/show", "POST /private/erase/start", "POST /private/erase/wait"], ""),
        (["POST /private/dead-letters/redrive", "POST /private/dead-letters/drop"], ""),
        (["POST /private/backup", "POST /private/dead-letters/show"], "both all"),
        (["POST /private/sql"], "s-only all"),
        (["GET /registry/subjects", "POST /registry/subjects/x"], "r-old r-new w-only both all"),
        (["GET /new", "DELETE /api/v1/pods", "POST /livez", "POST /private/%73ql", "GET /registry2"], ""),
    ],
)
def test_what_each_token_opens_beside_the_operators(requests, opened_by):
    tokens, opening = set(",".join(TOKENS.values()).split(",")), {*opened_by.split(), "operator"}
    for request in requests:
        answers = {token: status(request, token, **TOKENS) for token in tokens}
        assert answers == {token: PASSED if token in opening else 403 for token in tokens}, request


@pytest.mark.parametrize(
    "value", ["", "Bearer", "Bearer ", "Bearer al", "Bearer ALL", "Bearer both,all", "Basic a", "all"]
)
def test_anything_but_a_whole_token_is_unknown(value):
    for request in ("GET /api/v1/pods", "GET /registry/subjects"):
        assert status(request, headers={"authorization": value}, **TOKENS) == 401


def test_only_the_registry_takes_basic():
    assert status("GET /registry/subjects", headers=basic("all"), **TOKENS) == PASSED
    assert status("GET /api/v1/pods", headers=basic("all"), **TOKENS) == 401


def test_a_right_with_no_token_is_closed():
    assert [status("GET /api/v1/pods", token, write_token="w") for token in (None, "w")] == [401, 403]
    assert status("POST /private/rebuild", "w", read_token="w", write_token="w") == 403
    assert status("GET /api/v1/pods", operator_token="o") == 401


def test_open_routes_open_nothing_else():
    probes = ["GET /api/v1/livez?engine=e", "HEAD /api/v1/readyz", "GET /api/v1/pipelines/e/g/a%2Fb/readyz"]
    others = [f"GET /api/v1/{path}" for path in ("pipelines/e/g/readyz", "pipelines/e/g/p%2Freadyz", "pods/c/n/livez")]
    for opened, expected in (("probes", probes), ("metrics", ["GET /metrics"])):
        requests = [*probes, *others, "GET /metrics"]
        assert [each for each in requests if status(each, open_routes=opened, **TOKENS) == PASSED] == expected


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({}, PASSED),
        ({"origin": "http://127.0.0.1:8700"}, PASSED),
        ({"origin": "https://proxy.example", "sec-fetch-site": "same-origin"}, PASSED),
        ({"origin": FRIEND, "sec-fetch-site": "cross-site"}, PASSED),
        ({"origin": f"{FRIEND}.other.example"}, 403),
        ({"origin": "http://127.0.0.1:3000"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "same-site"}, 403),
        ({"sec-fetch-site": "cross-site", "sec-fetch-dest": "iframe"}, 403),
        *(({"host": host}, PASSED) for host in ("localhost:1", "[::1]:8700", "[::1]", "10.1.2.3", "Edge.Example.:80")),
        *(({"host": host}, 403) for host in ("other.example", "127.0.0.1.other.example:8700", "localhost.example")),
    ],
)
def test_other_sites_and_names(headers, expected):
    for request in ("GET /api/v1/pods", "POST /api/v1/events/plugin"):
        assert status(request, headers=headers, cors_origins=FRIEND, allowed_hosts="edge.example") == expected
    assert status("GET /readyz", headers=headers) == PASSED


def test_a_link_may_be_followed_but_no_form_sent():
    headers = {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}
    assert [status(f"{method} /api/v1/events/plugin", headers=headers) for method in ("GET", "POST")] == [PASSED, 403]


def test_a_server_with_tokens_answers_to_any_name():
    assert status("GET /api/v1/pods", "all", {"host": "other.example"}, **TOKENS) == PASSED


def test_listening_beyond_loopback_needs_tokens_or_consent():
    for address in ("127.0.0.1", "127.3.2.1", "::1"):
        refuse_exposure(Settings(), address)
    for address in ("0.0.0.0", "::", "192.0.2.1"):
        refuse_exposure(Settings(sql_token="s"), address)
        refuse_exposure(Settings(allow_unauthenticated=True), address)
        with pytest.raises(WrongCall, match="--allow-unauthenticated"):
            refuse_exposure(Settings(token="a-clients"), address)
