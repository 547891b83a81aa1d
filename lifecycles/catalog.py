"""The one place that lists the lifecycles."""

from typing import Any

from lifecycles.builtin.heartbeats import SOURCE
from lifecycles.builtin.retirement import RETIREMENT
from lifecycles.emulator.host import HOSTS
from lifecycles.emulator.pool import POOLS
from lifecycles.emulator.workflow import WORKFLOW
from lifecycles.engine.model import Lifecycle
from lifecycles.kubernetes.pod import POD
from lifecycles.pipeline.lifecycle import PIPELINE
from lifecycles.plugin.lifecycle import PLUGIN
from schemas.keys import lifecycle_name

_ALL: list[Lifecycle[Any, Any]] = [PIPELINE, PLUGIN, POD, WORKFLOW, POOLS, HOSTS, SOURCE, RETIREMENT]
LIFECYCLES = {lifecycle.name: lifecycle for lifecycle in _ALL}


def lifecycle_of(stream: str) -> Lifecycle[Any, Any]:
    return LIFECYCLES[lifecycle_name(stream)]


def stream_of(entity_id: str) -> str | None:
    """None if no entity could have this id."""
    lifecycle = LIFECYCLES.get(lifecycle_name(entity_id))
    return ".".join(entity_id.split(".")[: 1 + len(lifecycle.names)]) if lifecycle else None
