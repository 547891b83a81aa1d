"""What has been published about a pipeline, and the events that need no comparison with it."""

from msgspec import Struct

from ingest.json_values import Json
from ingest.sources.otap.status import PolledRollout
from lifecycles.pipeline.state import Pipeline
from lifecycles.pipeline.statements import POLLED
from schemas.times import format_time

Names = tuple[str, str, str]  # engine, group and pipeline


class Told(Struct, frozen=True):
    """What has been published about one pipeline."""

    time: int = 0  # of the last status that had news
    state: Pipeline = Pipeline()  # the fold of it all
    listed: dict[int, dict[int, list[str]]] = {}  # by core and generation: the instance's events and phase
    policy: str = ""
    latest: dict[int, int] = {}  # by core: the time of its latest event
    rollout: list[str] = []  # the times and types of the last rollout's events
    listing: int = 0  # the time of the last InstancesObserved
    rules: int = 1  # the version of those that made `state`


def pipeline_event(names: Names, time: int, event_type: str, **fields: object) -> Json:
    engine, group, pipeline = names
    named = {"engine": engine, "group": group, "pipeline": pipeline}
    return {"time": format_time(time), "type": event_type, "source": POLLED, **named, **fields}


def rollout_events(names: Names, rollout: PolledRollout) -> list[Json]:
    """Its start, and its end if it has one. Every status that shows the rollout gives the same events."""
    generation, attributes = rollout.generation, {"rollout": rollout.id}
    start = pipeline_event(names, rollout.started, "RolloutStarted", generation=generation, attributes=attributes)
    if not rollout.outcome:
        return [start]
    ending = {"reason": rollout.outcome, "message": rollout.failure, "generation": generation}
    ending["attributes"] = {**attributes, "started": start["time"]}
    return [start, pipeline_event(names, max(rollout.started, rollout.updated), "RolloutEnded", **ending)]
