"""Say in the OpenAPI document which token each operation needs."""

from typing import Any

from fastapi import FastAPI

from query_api.access.requirements import PUBLIC, requirement_of
from query_api.access.tokens import Right

_SCHEME = {
    "type": "http",
    "scheme": "bearer",
    "description": "Needed if the server has any tokens. An operation names the settings that must hold the token.",
}


def describe_tokens(app: FastAPI) -> None:
    plain = app.openapi

    def with_tokens() -> dict[str, Any]:
        document = plain()
        document.setdefault("components", {})["securitySchemes"] = {"token": _SCHEME}
        for path, operations in document["paths"].items():
            for method, operation in operations.items():
                if (required := requirement_of(method.upper(), path.encode())) is not PUBLIC:
                    choices = dict.fromkeys([*required.any_of, Right.OPERATOR])
                    operation["security"] = [{"token": rights.settings} for rights in choices]
        return document

    app.openapi = with_tokens  # type: ignore[method-assign]
