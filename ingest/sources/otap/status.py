"""Read the OTAP dataflow engine's status document, as any build writes it."""

from collections import defaultdict
from itertools import takewhile
from typing import Any

import msgspec
from msgspec import Struct

from ingest.json_values import Json
from lifecycles.pipeline import machine
from lifecycles.pipeline.machine import Status
from lifecycles.pipeline.statements import LATE_EVENTS
from schemas.errors import BadRecord
from schemas.records.base import Count
from schemas.records.pipeline import ErrorSummary
from schemas.times import check_times, parse_time

_CLASSES = ("Request", "Success", "Error")
_OLD_KEYS = {
    "generated_at": "generatedAt",
    "per_core": "cores",
    "recent_events": "recentEvents",
    "delete_pending": "deletePending",
    "last_beat": "lastHeartbeatTime",
    "last_heartbeat_time": "lastHeartbeatTime",
}
# The engine calls these exits invalid, and leaves the dead core in its phase.
_EXITS_IT_IGNORES = {
    "RuntimeError": (("Pending", "Starting", "Updating", "RollingBack"), Status("Failed", "RuntimeError")),
    "Drained": (("Pending", "Running", "Draining"), Status("Stopped")),
}
_KEPT_EVENTS = 10  # by the engine, for each instance
_LAST_WORDS = (*LATE_EVENTS, "RuntimeError")
_UNDER_WAY = ("pending", "running", "rolling_back")
_OUTCOMES = {"succeeded": "completed", "failed": "failed", "rollback_failed": "rollback_failed"}


class Reported(Struct, frozen=True):
    time: int
    type: str
    details: Json


class PolledInstance(Struct, frozen=True):
    status: Status | None  # None for a phase that Phaseline does not know
    last_seen: int
    events: list[Reported]  # oldest first
    left_over: Reported | None = None  # the last event of an earlier life, which came after the engine had pruned it

    @property
    def is_left_over(self) -> bool:
        """Whether the engine has only made it again for that event."""
        return bool(self.left_over) and not self.events


class PolledRollout(Struct, frozen=True):
    id: str
    generation: int
    started: int
    updated: int
    is_under_way: bool
    outcome: str  # empty until it ends, and for a state that Phaseline does not know
    failure: str


class PolledPipeline(Struct, frozen=True):
    instances: dict[tuple[int, int], PolledInstance]  # by core and generation
    serving: dict[int, int]  # the generation of each core that the engine counts
    has_generations: bool
    rollout: PolledRollout | None = None  # the last one

    @property
    def is_rolling_out(self) -> bool:
        return self.rollout is not None and self.rollout.is_under_way

    def joining(self) -> list[tuple[int, int]]:
        """The instances of the cores that a rollout is adding, and on which nothing runs yet."""
        running = {core for (core, _), each in self.instances.items() if each.status == Status("Running")}
        keys = (key for key, each in self.instances.items() if self.is_rolling_out and not each.is_left_over)
        return [key for key in keys if key[0] not in self.serving and key[0] not in running]

    def starts(self) -> dict[int, Reported]:
        """By core, the Admitted with which the engine started. After a rollout, any of them may be the rollout's."""
        if self.rollout or not self.has_generations:
            return {}
        firsts = {core: each.events[0] for (core, number), each in self.instances.items() if each.events and not number}
        return {core: event for core, event in firsts.items() if event.type == "Admitted" and core in self.serving}


class Snapshot(Struct, frozen=True):
    time: int  # 0 if the document holds no time at all
    pipelines: dict[tuple[str, str], PolledPipeline]


class _Event(Struct):
    time: str
    type: str | Json
    message: Any = None
    node_id: str | None = None
    node_kind: str | None = None


class _Core(Struct, rename="camel"):
    phase: str | dict[str, str] = ""
    delete_pending: bool = False
    last_heartbeat_time: str | None = None
    recent_events: list[Json] | None = None


class _Instance(Struct, rename="camel"):
    core_id: Count
    deployment_generation: Count
    status: Json


class _Rollout(Struct, rename="camel"):
    rollout_id: str
    state: str
    target_generation: Count
    started_at: str
    updated_at: str
    failure_reason: str | None = None


class _Pipeline(Struct, rename="camel"):
    cores: dict[Count, Json]
    instances: list[_Instance] | None = None
    active_generation: Count | None = None
    serving_generations: dict[Count, Count] | None = None
    rollout: _Rollout | None = None


def _current_keys(value: Any) -> Any:
    return {_OLD_KEYS.get(key, key): inner for key, inner in value.items()} if isinstance(value, dict) else value


def _time(field: str, text: str | None) -> int:
    check_times(**{field: text or ""})
    return parse_time(text) if text else 0


def _variant(value: str | Json) -> tuple[str, Any]:
    """Split a Rust enum into its variant and payload. It is a name, or an object with that one key."""
    if isinstance(value, dict) and len(value) == 1:
        return next(iter(value.items()))
    if not isinstance(value, str):
        raise ValueError("a phase, an event type or an error must be a name, or an object with one key")
    return value, None


def _reported(entry: Json) -> Reported:
    event = msgspec.convert(entry.get("Engine", entry), _Event)
    name, payload = _variant(event.type)
    if name in _CLASSES:
        name, payload = _variant(payload)
    node = {"node_id": event.node_id, "node_kind": event.node_kind}
    details: Json = {"attributes": {key: value for key, value in node.items() if value}}
    if isinstance(event.message, str):
        details["message"] = event.message
    if isinstance(payload, dict) and len(payload) == 1 and isinstance(summary := _variant(payload)[1], dict):
        details["error"] = {
            field: str(summary[field]) for field in ErrorSummary.__struct_fields__ if summary.get(field)
        }
    return Reported(_time("time", event.time), name, details)


def _camel(name: str | None) -> str:
    return "".join(word[:1].upper() + word[1:] for word in (name or "").split("_"))


def _status(core: _Core, events: list[Reported]) -> Status | None:
    phase, reason = map(_camel, _variant(core.phase))
    for event in reversed(events):
        if event.type in ("Admitted", "StartRequested"):
            break
        phases, status = _EXITS_IT_IGNORES.get(event.type, ((), None))
        if phase in phases and not core.delete_pending:
            return status
    return machine.observed(phase, reason, core.delete_pending) or machine.observed(phase, "", core.delete_pending)


def _instance(value: Json) -> PolledInstance:
    core = msgspec.convert(_current_keys(value), _Core)
    events = [_reported(entry) for entry in reversed(core.recent_events or []) if "Log" not in entry]
    last_seen = max([_time("lastHeartbeatTime", core.last_heartbeat_time), *(event.time for event in events)])
    late = list(takewhile(lambda event: event.type in _LAST_WORDS, events))
    life = events[len(late) :]
    is_new = life[0].type == "Admitted" if life else _camel(_variant(core.phase)[0]) == "Pending"
    if late and is_new and len(events) < _KEPT_EVENTS:
        return PolledInstance(_status(core, events), last_seen, life, late[-1])
    return PolledInstance(_status(core, events), last_seen, events)


def _rollout(rollout: _Rollout) -> PolledRollout:
    times = _time("startedAt", rollout.started_at), _time("updatedAt", rollout.updated_at)
    state = rollout.state in _UNDER_WAY, _OUTCOMES.get(rollout.state, "")
    return PolledRollout(rollout.rollout_id, rollout.target_generation, *times, *state, rollout.failure_reason or "")


def _pipeline(value: Any) -> PolledPipeline:
    pipeline = msgspec.convert(_current_keys(value), _Pipeline, str_keys=True)
    instances = {
        (each.core_id, each.deployment_generation): _instance(each.status) for each in pipeline.instances or ()
    }
    serving, generations = {}, defaultdict(list)
    for core, generation in instances:
        generations[core].append(generation)
    for core in pipeline.cores or {core for (core, _), each in instances.items() if not each.is_left_over}:
        present = generations[core]
        selectors = [(pipeline.serving_generations or {}).get(core), pipeline.active_generation]
        selected = [each for each in selectors if each is not None and (each in present or not present)]
        serving[core] = selected[0] if selected else max(present, default=0)
        listed = instances.get((core, serving[core]))
        if core in pipeline.cores and not (listed and listed.events):
            instances[core, serving[core]] = _instance(pipeline.cores[core])
    if pipeline.instances and not pipeline.rollout and all(each.is_left_over for each in instances.values()):
        serving = {}  # A late event has brought back the name of a deleted pipeline.
    has_generations = bool(pipeline.instances) or pipeline.active_generation is not None
    return PolledPipeline(instances, serving, has_generations, _rollout(pipeline.rollout) if pipeline.rollout else None)


def is_status(value: Json) -> bool:
    pipelines = value.get("pipelines")
    if not isinstance(pipelines, dict):
        return False
    has_cores = (isinstance(each, dict) and "cores" in _current_keys(each) for each in pipelines.values())
    return "generatedAt" in _current_keys(value) or any(has_cores)


def read_status(value: Any) -> Snapshot:
    """Read a status document as the instances of each pipeline. Raises BadRecord."""
    if not (isinstance(value, dict) and is_status(value)):
        raise BadRecord("not an engine's status: expected an object with `generatedAt` and `pipelines`")
    pipelines, place = {}, "the time"
    try:
        time = _time("generatedAt", msgspec.convert(_current_keys(value).get("generatedAt") or "", str))
        for key, each in value["pipelines"].items():
            place = f"pipeline {str(key)[:80]!r}"
            group, _, name = str(key).partition(":")
            if not (group and name):
                raise ValueError("its key is not group:pipeline")
            pipelines[group, name] = polled = _pipeline(each)
            time = max([time, *(instance.last_seen for instance in polled.instances.values())])
            time = max(time, polled.rollout.updated if polled.rollout else 0)
    except ValueError as error:
        raise BadRecord(f"{place} of the engine's status: {error}") from None
    return Snapshot(time, pipelines)
