"""Where writers' schemas come from: Phaseline's own catalog, or the user's registry."""

from ingest.schema_registry import UserRegistry
from phaseline.securing import registry_of
from phaseline.settings import Settings
from schemas.topics import Topics


def user_registry(settings: Settings, topics: Topics) -> UserRegistry | None:
    registry = registry_of(settings)
    return UserRegistry(registry, topics) if registry else None
