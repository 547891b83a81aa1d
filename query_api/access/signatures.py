"""Webhooks' signatures, as GitHub makes them: an HMAC of the body, by a secret that one lifecycle has."""

import hmac
import re
from collections.abc import Sequence
from typing import IO
from urllib.parse import unquote

from pydantic import SecretStr
from starlette.types import Message, Receive

HEADER = "X-Hub-Signature-256"
MAX_SIGNED_BYTES = 25 << 20  # GitHub sends no more
TOO_LARGE = "a signed body is limited to 25 MiB; send it in parts"
_INTAKE = re.compile(rb"/api/v1/events/([^/]+)")
_ENTRY = re.compile(r"(\w+)=(\S(?:.*\S)?)")
_CHUNK = 1 << 16


def secrets_by_lifecycle(setting: SecretStr | None) -> dict[str, list[bytes]]:
    """From `webhook_secrets`. Raises ValueError, which quotes none of it."""
    secrets: dict[str, list[bytes]] = {}
    for entry in re.split(r"\s*[,\n]\s*", setting.get_secret_value().strip()) if setting else ():
        if not (match := _ENTRY.fullmatch(entry)):
            raise ValueError("write LIFECYCLE=SECRET, with a comma between two; a secret cannot hold a comma")
        secrets.setdefault(match[1], []).append(match[2].encode(errors="surrogateescape"))
    return secrets


def lifecycle_posted_to(method: str, raw_path: bytes) -> str:
    match = _INTAKE.fullmatch(raw_path) if method == "POST" else None
    return unquote(match[1].decode("latin-1")) if match else ""


async def signature_fault(
    signature: bytes, secrets: Sequence[bytes], receive: Receive, body: IO[bytes]
) -> tuple[int, str] | None:
    """Copy the request's body to `body`, and give the status and the cause if it is to be refused."""
    digests, more = [hmac.new(secret, digestmod="sha256") for secret in secrets], True
    while more:
        message = await receive()
        chunk, more = message.get("body", b""), message.get("more_body", False)
        if body.tell() + len(chunk) > MAX_SIGNED_BYTES:
            return 413, TOO_LARGE
        body.write(chunk)
        for digest in digests:
            digest.update(chunk)
    matches = [hmac.compare_digest(signature.lower(), f"sha256={each.hexdigest()}".encode()) for each in digests]
    return None if any(matches) else (401, f"{HEADER} is not this body's by a secret in `webhook_secrets`")


def replayed(body: IO[bytes], receive: Receive) -> Receive:
    """Hand out the body that was copied, and then what follows it."""
    more = True
    body.seek(0)

    async def again() -> Message:
        nonlocal more
        if not more:
            return await receive()
        more = bool(chunk := body.read(_CHUNK))
        return {"type": "http.request", "body": chunk, "more_body": more}

    return again
