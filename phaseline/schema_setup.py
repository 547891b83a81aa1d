"""Where writers' schemas come from."""

from fastapi import FastAPI

from phaseline.settings import Settings
from phaseline.supervisor import Supervisor
from processors.decoding import Decoder
from processors.health import Health
from schemas.topics import Topics


async def open_decoder(parts: Supervisor, settings: Settings, topics: Topics, health: Health) -> Decoder:
    return Decoder(topics)


def serve_schemas(app: FastAPI, settings: Settings) -> None:
    """Add the routes that serializers ask."""
