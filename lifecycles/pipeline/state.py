"""A pipeline's state, and the entities that show it."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Struct

from lifecycles.engine.model import Entity, Sketch
from lifecycles.pipeline.aggregate import Aggregate
from lifecycles.pipeline.cores import Core, Instance
from schemas.keys import stream_names
from schemas.times import format_time

NAMES = ("engine", "group", "pipeline")


class Rollout(Struct, frozen=True, array_like=True, gc=False):
    started: int
    generation: int  # the one that it deploys


class Pipeline(Struct, frozen=True, array_like=True, gc=False):
    opened: int = 0
    since: int = 0
    aggregate: Aggregate | None = None  # None until an event says something about it
    cores: dict[int, Core] = {}
    expected_cores: int = 0
    selected: int | None = None  # the generation for cores that are not heard yet
    policy: str = ""  # the engine's own, as `engine_policy` reads it
    rollout: Rollout | None = None  # the one that is under way
    aside: dict[int, Core] = {}  # cores that are being added or removed. They are followed, and not counted
    redeployed: bool = False  # since the engine's start, so that its configuration may differ from what it applies

    def unheard(self, at_least: int = 0) -> int:
        """How many expected cores have not reported. `at_least` is what a policy expects."""
        deleted = self.cores and self.aggregate and self.aggregate.phase == "Deleted"
        return max(0, max(self.expected_cores, 0 if deleted else at_least) - len(self.cores))

    def has_selection(self) -> bool:
        """Whether a source has said which generation serves."""
        return self.selected is not None or any(core.selected is not None for core in self.cores.values())


@lru_cache(maxsize=1 << 17)
def _names(stream: str) -> dict[str, Any]:
    return dict(zip(NAMES, stream_names(stream), strict=True))


def _other_generation(other: Instance) -> dict[str, Any]:
    return {"generation": other.generation, "state": other.status.phase, "reason": other.status.reason}


def _core_detail(core: Core) -> dict[str, Any]:
    serving = core.serving
    return {
        "conditions": [serving.accepted.show("Accepted"), serving.ready.show("Ready")],
        "error": serving.error and msgspec.to_builtins(serving.error),
        "last_seen": format_time(serving.last_seen),
        "other_generations": list(map(_other_generation, core.others)),
    }


@lru_cache(maxsize=1 << 16)
def _core_names(stream: str, number: int, generation: int, delete_pending: bool) -> tuple[str, dict[str, Any]]:
    fields = {**_names(stream), "core": number, "generation": generation, "delete_pending": delete_pending}
    return f"{stream}.core.{number}", fields


def core_sketch(stream: str, core: Core) -> Sketch:
    phase, reason, delete_pending = core.serving.status
    core_id, fields = _core_names(stream, core.number, core.serving.generation, delete_pending)
    return Sketch(
        "core", core_id, phase, reason, core.since, core.opened, phase == "Deleted", fields, _core_detail, core
    )


def core_entity(stream: str, core: Core) -> Entity:
    return core_sketch(stream, core).in_full()


def pipeline_entity(stream: str, pipeline: Pipeline, total: Aggregate) -> Entity:
    closed = total.phase == "Deleted"
    since, opened = pipeline.since, pipeline.opened
    return Entity("pipeline", stream, total.phase, total.reason, since, opened, closed, _names(stream), total.detail)


def entities(stream: str, pipeline: Pipeline) -> Iterator[Entity]:
    if pipeline.aggregate:
        yield pipeline_entity(stream, pipeline, pipeline.aggregate)
    for core in pipeline.cores.values():
        yield core_entity(stream, core)
