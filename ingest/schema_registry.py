"""A client of the user's own Confluent-compatible schema registry."""

import ssl
from pathlib import Path
from typing import Annotated, Any, TypeVar

import httpx
import msgspec

from schemas.errors import Unavailable, tls_fault
from schemas.topics import Topics
from schemas.versions import REGISTRY_MEDIA_TYPE, Schema
from schemas.wire.framing import Writer
from schemas.wire.user_schemas import refusing, writer_for

NO_SUBJECT, NO_SCHEMA = 40401, 40403
_HIGHEST_ID = 2**31 - 1  # Registries take a greater one for a bad request, which would look like an outage.
_ANSWER_SECONDS = 5

T = TypeVar("T")


class _Found(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None
    references: list[Any] | None = None


class _Registered(msgspec.Struct):
    id: Annotated[int, msgspec.Meta(ge=0, le=_HIGHEST_ID)]


class _Refusal(msgspec.Struct):
    error_code: int
    message: str = ""


class UserRegistry:
    """Looks up and registers schemas. Its methods raise Unavailable unless the registry gives a clear yes or no."""

    def __init__(
        self, url: str, topics: Topics, login: tuple[str, str] | None = None, ca_file: Path | None = None
    ) -> None:
        self._url, self._topics = url.rstrip("/"), topics
        self._login = login
        self._tls = ssl.create_default_context(cafile=ca_file)
        self._writers: dict[tuple[int, str], Writer] = {}
        self._ids: dict[int, int] = {}

    async def _keep_to_tls(self, request: httpx.Request) -> None:
        if request.url.scheme not in ("https", httpx.URL(self._url).scheme):
            raise Unavailable("--schema-registry redirects from https:// to http://, which is not followed")

    async def _ask(self, path: str, answer: type[T], absent: tuple[int, ...], schema: Schema | None = None) -> T | None:
        """GET a path, or POST `schema` to it. Gives None for one of the `absent` error codes."""
        method, body = ("POST", {"schema": schema.text}) if schema else ("GET", None)
        failed = f"{method} {path} at --schema-registry"  # The address may hold a password.
        try:
            # Answers are kept, so calls are too rare to be worth a standing connection.
            async with httpx.AsyncClient(
                timeout=_ANSWER_SECONDS,
                verify=self._tls,
                auth=self._login,
                follow_redirects=True,
                event_hooks={"request": [self._keep_to_tls]},
            ) as http:
                response = await http.request(
                    method, self._url + path, json=body, headers={"content-type": REGISTRY_MEDIA_TYPE}
                )
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause = tls_fault(error, "schema_registry") or type(error).__name__
            raise Unavailable(f"{failed} got no answer: {cause}") from error
        if response.status_code == httpx.codes.UNAUTHORIZED:
            raise Unavailable(
                f"{failed} gave status 401; check `schema_registry_username` and `schema_registry_password`"
            )
        try:
            if response.is_success:
                return msgspec.json.decode(response.content, type=answer)
            refusal = msgspec.json.decode(response.content, type=_Refusal)
        except (ValueError, RecursionError):
            raise Unavailable(f"{failed} gave status {response.status_code}, and not a registry's answer") from None
        if refusal.error_code in absent:
            return None
        raise Unavailable(f"{failed} gave status {response.status_code}: {' '.join(refusal.message.split())[:200]}")

    async def writer(self, schema_id: int, topic: str) -> Writer | None:
        """Give the way to read an id's records, or None if there is no such id yet. Only an id found is kept."""
        if (schema_id, topic) not in self._writers and schema_id <= _HIGHEST_ID:
            found = await self._ask(f"/schemas/ids/{schema_id}", _Found, (NO_SCHEMA,))
            if found:
                self._writers[schema_id, topic] = _as_writer(found, topic)
        return self._writers.get((schema_id, topic))

    async def id_of(self, schema: Schema) -> int:
        """Give the registry's id for one of Phaseline's schemas, and register it if need be."""
        if schema.id not in self._ids:
            self._ids[schema.id] = (await self._find_or_register(schema)).id
        return self._ids[schema.id]

    async def _find_or_register(self, schema: Schema) -> _Registered:
        name = self._topics.source(schema.topic)
        usual, apart = f"/subjects/{name}-value", f"/subjects/{name}-{schema.parsed['name']}"
        for subject in (usual, apart):  # Looking up needs no right to write.
            if found := await self._ask(subject, _Registered, (NO_SUBJECT, NO_SCHEMA), schema):
                return found
        # As the latest version of a subject in use, it would take fields away from producers that follow the latest.
        in_use = await self._ask(f"{usual}/versions", list[int], (NO_SUBJECT,))
        registered = await self._ask(f"{apart if in_use else usual}/versions", _Registered, (), schema)
        assert registered
        return registered


def _as_writer(found: _Found, topic: str) -> Writer:
    if found.schema_type not in (None, "AVRO"):
        return refusing(f"its schema is of the type {found.schema_type[:20]}, and only AVRO is read")
    if found.references:
        return refusing("its schema has references, which are not followed; register it in one piece")
    return writer_for(found.schema, topic)
