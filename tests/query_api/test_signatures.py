"""What a webhook's signature opens, and what it does not."""

import asyncio
import hmac

import httpx
import pytest
from fastapi import Request, Response

from phaseline.settings.loading import load_settings
from phaseline.settings.model import Settings
from query_api.access.middleware import AccessControl
from query_api.access.signatures import MAX_SIGNED_BYTES
from schemas.errors import WrongCall

# The example in GitHub's "Validating webhook deliveries".
SECRET, BODY = "It's a Secret to Everybody", b"Hello, World!"
SIGNED = {"x-hub-signature-256": "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"}
SECRETS = f"ci_job=former, ci_job={SECRET}\nother=another"
INTAKE = "POST /api/v1/events/ci_job"


async def echo(scope, receive, send):
    await Response(await Request(scope, receive).body())(scope, receive, send)


def ask(request, headers, body=BODY, write_token="writer"):
    async def main():
        settings = Settings(webhook_secrets=SECRETS, write_token=write_token)
        transport = httpx.ASGITransport(AccessControl(echo, settings.access))
        async with httpx.AsyncClient(transport=transport, base_url="http://tunnel.example") as client:
            return await client.request(*request.split(), headers=headers, content=body)

    return asyncio.run(main())


@pytest.mark.parametrize("write_token", ["writer", None])
def test_only_the_signed_body_passes(write_token):
    assert ask(INTAKE, SIGNED, write_token=write_token).content == BODY
    wrong = [{}, {"authorization": "Bearer guess"}, *({"x-hub-signature-256": each} for each in (b"", b"sha256=\xe9"))]
    for headers, body in [(SIGNED, BODY + b" "), *((each, BODY) for each in wrong)]:
        answer = ask(INTAKE, headers, body, write_token)
        assert answer.status_code == 401
        assert "Everybody" not in answer.text


def test_a_former_secret_and_a_write_token_work_too():
    body = bytes(range(256)) * 8192
    signed = {"x-hub-signature-256": "sha256=" + hmac.new(b"former", body, "sha256").hexdigest()}
    assert ask(INTAKE, signed, body).content == ask(INTAKE, {"authorization": "Bearer writer"}, body).content == body


def test_a_signature_opens_nothing_else():
    paths = ("other", "declared", "pipeline", "ci_job/", "ci_job%2F..%2Fdeclared")
    others = ["GET /api/v1/events/ci_job", "GET /api/v1/events/ci_job/declaration", "POST /private/rebuild"]
    for request in [*others, *(f"POST /api/v1/events/{path}" for path in paths)]:
        assert ask(request, SIGNED).status_code == 401, request


def test_the_limit_comes_before_the_signature():
    async def endless():
        while True:
            yield bytes(1 << 20)

    assert ask(INTAKE, SIGNED, endless()).status_code == 413
    assert ask(INTAKE, SIGNED | {"content-length": str(MAX_SIGNED_BYTES + 1)}).status_code == 413


@pytest.mark.parametrize("value", ["hunter2", "ci_job=hunter,2", "pipeline=hunter2", "hunter2=x", "ci_job="])
def test_a_wrong_setting_is_refused_without_being_quoted(value):
    with pytest.raises(WrongCall, match="LIFECYCLE=SECRET") as refusal:
        load_settings(webhook_secrets=value, lifecycles=[{"name": "ci_job", "names": ["job_id"]}])
    assert "hunter" not in str(refusal.value)
