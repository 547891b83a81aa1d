"""Where writers' schemas come from: Phaseline's own catalog, or the user's registry."""

from fastapi import FastAPI

from ingest.registry_routes import closed_registry, registry_app
from ingest.user_registry import UserRegistry
from phaseline.securing import registry_of
from phaseline.settings import Settings
from schemas.topics import Topics


def user_registry(settings: Settings, topics: Topics) -> UserRegistry | None:
    registry = registry_of(settings)
    return UserRegistry(registry, topics) if registry else None


def serve_schemas(app: FastAPI, settings: Settings) -> None:
    """Add the routes that serializers ask."""
    topics = Topics(settings.topic_prefix, settings.partitions)
    app.mount("/registry", closed_registry() if settings.schema_registry else registry_app(topics))
