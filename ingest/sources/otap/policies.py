"""The health policies that an engine applies.

It reads them once, when it starts, although the configuration that it serves follows every later change.
"""

from typing import Any

import msgspec
from msgspec import Struct

from ingest.json_values import at
from ingest.sources.otap.status import PolledPipeline, Snapshot
from lifecycles.pipeline.policy import MAX_POLICY_LENGTH
from lifecycles.verdicts.policy import PROBE_SETTINGS


class Policies(Struct, frozen=True):
    time: int  # of the status after which they were read
    by_pipeline: dict[str, str]  # by `group:pipeline`. Any other pipeline has the default


def health_policy(config: Any, group: str, pipeline: str) -> str:
    """The `policy` of a PolicyObserved event. Only known settings are taken: the rest of the config holds secrets."""
    if (group, pipeline) == ("system", "observability"):
        scopes = [at(config, "engine", "observability", "pipeline"), config]
    else:
        scopes = [at(config, "groups", group, "pipelines", pipeline), at(config, "groups", group), config]
    blocks = [block for scope in scopes if (block := at(scope, "policies", "health")) is not None]
    if not blocks:
        return ""
    if not isinstance(blocks[0], dict):
        return "null"  # for the fold to flag
    parts = [part for part in (blocks[0].get("core_probe"), blocks[0]) if isinstance(part, dict)]
    settings = {name: part[name] for part in parts for name in PROBE_SETTINGS if name in part}
    return msgspec.json.encode(settings).decode()[: MAX_POLICY_LENGTH + 1]


def _launches(pipeline: PolledPipeline) -> list[int]:
    """When each of its instances of generation 0 was admitted."""
    first = [instance for (_, generation), instance in pipeline.instances.items() if not generation]
    return [event.time for instance in first for event in instance.events if event.type == "Admitted"]


def has_started_since(snapshot: Snapshot, time: int) -> bool:
    """Generation 0 is launched only by the engine's start, and by rollouts."""
    untouched = [pipeline for pipeline in snapshot.pipelines.values() if not pipeline.rollout]
    return any(launch > time for pipeline in untouched for launch in _launches(pipeline))


def was_created_live(pipeline: PolledPipeline) -> bool:
    """Whether its last rollout created it. A resize keeps generation 0 too, but leaves older instances running."""
    rollout, launches = pipeline.rollout, _launches(pipeline)
    if not rollout or (pipeline.instances and not launches):
        return False
    return not rollout.generation and all(launch >= rollout.started for launch in launches)


def read_policies(config: Any, snapshot: Snapshot) -> Policies:
    """The policies of the pipelines that the engine started with. It may not have launched them all yet."""
    names = set(snapshot.pipelines)
    groups = at(config, "groups")
    for group in groups if isinstance(groups, dict) else ():
        pipelines = at(groups, group, "pipelines")
        names |= {(group, name) for name in pipelines} if isinstance(pipelines, dict) else set()
    names -= {name for name, pipeline in snapshot.pipelines.items() if was_created_live(pipeline)}
    return Policies(snapshot.time, {f"{group}:{name}": health_policy(config, group, name) for group, name in names})
