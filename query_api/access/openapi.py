"""Say in the OpenAPI document which token each operation needs."""

from typing import Any

from fastapi import FastAPI

from query_api.access import signatures
from query_api.access.requirements import PUBLIC, requirement_of
from query_api.access.tokens import Right

_SCHEME = {
    "type": "http",
    "scheme": "bearer",
    "description": "Needed if the server has any tokens. An operation names the settings that must hold the token.",
}
_SIGNATURE = {
    "type": "apiKey",
    "in": "header",
    "name": signatures.HEADER,
    "description": "For a lifecycle in `webhook_secrets`: `sha256=` and the body's HMAC in hex, as GitHub sends it.",
}


def describe_tokens(app: FastAPI) -> None:
    plain = app.openapi

    def with_tokens() -> dict[str, Any]:
        document = plain()
        document.setdefault("components", {})["securitySchemes"] = {"token": _SCHEME, "signature": _SIGNATURE}
        for path, operations in document["paths"].items():
            for method, operation in operations.items():
                if (required := requirement_of(method.upper(), path.encode())) is not PUBLIC:
                    choices = dict.fromkeys([*required.any_of, Right.OPERATOR])
                    operation["security"] = [{"token": rights.settings} for rights in choices]
                if signatures.lifecycle_posted_to(method.upper(), path.encode()):
                    operation["security"].append({"signature": []})
        return document

    app.openapi = with_tokens  # type: ignore[method-assign]
