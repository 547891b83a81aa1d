"""Let a name in a path hold a slash, written as %2F."""

from dataclasses import dataclass
from typing import Annotated
from urllib.parse import unquote

from pydantic import AfterValidator
from starlette.types import ASGIApp, Receive, Scope, Send

PathName = Annotated[str, AfterValidator(unquote)]


@dataclass
class KeepEscapedSlashes:
    """A server decodes the whole path before it is routed. This leaves `/` and `%` for `PathName` to decode."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if b"%" in (raw := scope.get("raw_path") or b"") and raw.startswith(b"/api/"):
            scope["path"] = "/".join(unquote(part).replace("%", "%25").replace("/", "%2F") for part in raw.split(b"/"))
        await self.app(scope, receive, send)
