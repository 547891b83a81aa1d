"""/registry: Phaseline's schemas, read-only, in the API of Confluent's Schema Registry."""

from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException as RoutingError

from ingest.schema_registry import NO_SCHEMA, NO_SUBJECT
from schemas.masking import mask
from schemas.topics import Topics
from schemas.versions import NEWEST_PUBLISHED, PUBLISHED, REGISTRY_MEDIA_TYPE, Schema, same_encoding, versions_of

_NO_VERSION, _INVALID_SCHEMA, _NOT_PERMITTED = 40402, 42201, 42205
_MAX_BODY_BYTES = 1 << 20
_KEYS = "Phaseline's keys are plain text, and optional. Use a string serializer for the key, or send none"
_NOT_OURS = (
    "This registry is read-only, and that schema has other names, fields or types than any version of the subject."
    " Use one from `phaseline schemas`, or run Phaseline with --schema-registry to use schemas of your own"
)


class _Answer(Response):
    media_type = REGISTRY_MEDIA_TYPE

    def render(self, content: Any) -> bytes:
        return msgspec.json.encode(content)


class _Refusal(Exception):
    def __init__(self, code: int, message: str) -> None:
        """Make an error in Confluent's shape. The code starts with the HTTP status."""
        self.answer = _Answer({"error_code": code, "message": mask(message)}, int(str(code)[:3]))


class _Offer(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None


async def _offered(request: Request, topic: str) -> Schema | None:
    """The version that the request's schema stands for."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MAX_BODY_BYTES:
            raise _Refusal(413, "The body is over the limit of 1 MiB")
    try:
        offer = msgspec.json.decode(body, type=_Offer)
        if offer.schema_type not in (None, "AVRO"):
            raise ValueError("Phaseline reads only Avro")
        return same_encoding(offer.schema, topic)
    except (ValueError, RecursionError) as error:
        raise _Refusal(_INVALID_SCHEMA, f"Invalid schema: {str(error).encode(errors='replace').decode()}") from None


def _schema_with(schema_id: str) -> Schema:
    if found := next((schema for schema in PUBLISHED if str(schema.id) == schema_id), None):
        return found
    raise _Refusal(NO_SCHEMA, f"Schema not found. The ids are {', '.join(str(schema.id) for schema in PUBLISHED)}")


def _version_of(topic: str, version: str) -> Schema:
    if version in ("latest", "-1"):
        return NEWEST_PUBLISHED[topic]
    if found := next((schema for schema in versions_of(topic) if str(schema.version) == version), None):
        return found
    raise _Refusal(_NO_VERSION, f"Version not found. The latest is {NEWEST_PUBLISHED[topic].version}")


def _described(subject: str, schema: Schema) -> dict[str, Any]:
    # The file's own text: a reader needs the defaults, which the canonical form drops.
    return {"subject": subject, "version": schema.version, "id": schema.id, "schema": schema.text}


def _app(no_route: str) -> FastAPI:
    """Make an application apart from the API, since registry clients read errors in Confluent's shape only."""

    async def refuse(_: Request, error: Exception) -> Response:
        return (error if isinstance(error, _Refusal) else _Refusal(404, no_route)).answer

    handlers: Any = {_Refusal: refuse, RoutingError: refuse}
    return FastAPI(openapi_url=None, default_response_class=_Answer, exception_handlers=handlers)


def closed_registry() -> FastAPI:
    """Refuse every request. Beside a user's registry, the fixed ids would be taken for its own."""
    return _app("This Phaseline runs with --schema-registry. Give your client that registry's address")


def registry_app(topics: Topics) -> FastAPI:
    app = _app("Phaseline's registry is read-only, and has no such route")
    named = {topics.source(topic): topic for topic in NEWEST_PUBLISHED}
    usual = {topic: f"{name}-value" for name, topic in named.items()}
    # Serializers have three ways to name a subject.
    subjects = {
        subject: topic
        for name, topic in named.items()
        for subject in (
            usual[topic],
            NEWEST_PUBLISHED[topic].parsed["name"],
            f"{name}-{NEWEST_PUBLISHED[topic].parsed['name']}",
        )
    }

    def topic_of(subject: str, code: int = NO_SUBJECT) -> str:
        if subject in subjects:
            return subjects[subject]
        if subject.removesuffix("-key") in named and subject.endswith("-key"):
            raise _Refusal(code, _KEYS)
        raise _Refusal(code, f"Subject not found. The subjects are {', '.join(usual.values())}")

    @app.get("/")
    async def root() -> Any:
        return {}

    @app.get("/config")
    @app.get("/config/{subject}")
    async def compatibility_level() -> Any:
        return {"compatibilityLevel": "FULL_TRANSITIVE"}

    @app.get("/mode")
    @app.get("/mode/{subject}")
    async def mode() -> Any:
        return {"mode": "READONLY"}

    @app.get("/schemas/types")
    async def types() -> Any:
        return ["AVRO"]

    @app.get("/schemas/ids/{schema_id}")
    async def by_id(schema_id: str) -> Any:
        return {"schema": _schema_with(schema_id).text}

    @app.get("/schemas/ids/{schema_id}/versions")
    async def uses_of_id(schema_id: str) -> Any:
        schema = _schema_with(schema_id)
        return [{"subject": usual[schema.topic], "version": schema.version}]

    @app.get("/subjects")
    async def all_subjects() -> Any:
        return list(usual.values())

    @app.get("/subjects/{subject}/versions")
    async def versions(subject: str) -> Any:
        return [schema.version for schema in versions_of(topic_of(subject))]

    @app.get("/subjects/{subject}/versions/{version}")
    async def by_version(subject: str, version: str) -> Any:
        return _described(subject, _version_of(topic_of(subject), version))

    @app.get("/subjects/{subject}/versions/{version}/schema")
    async def text_by_version(subject: str, version: str) -> Response:
        return Response(_version_of(topic_of(subject), version).text, media_type=REGISTRY_MEDIA_TYPE)

    @app.post("/subjects/{subject}")
    async def look_up(subject: str, request: Request) -> Any:
        if schema := await _offered(request, topic_of(subject)):
            return _described(subject, schema)
        raise _Refusal(NO_SCHEMA, _NOT_OURS)

    @app.post("/subjects/{subject}/versions")
    async def register(subject: str, request: Request) -> Any:
        if schema := await _offered(request, topic_of(subject, _NOT_PERMITTED)):
            return {"id": schema.id}
        raise _Refusal(_NOT_PERMITTED, _NOT_OURS)

    @app.post("/compatibility/subjects/{subject}/versions")
    @app.post("/compatibility/subjects/{subject}/versions/{version}")
    async def would_register(subject: str, request: Request) -> Any:
        known = await _offered(request, topic_of(subject))
        return {"is_compatible": bool(known), "messages": [] if known else [_NOT_OURS]}

    return app
