"""The workload that a pod belongs to. A pod names only its ReplicaSet or Job, so the rest is read from that name."""

from collections.abc import Mapping
from typing import Any

from lifecycles.catalog import Mentions
from lifecycles.engine.head import END_OF_TIME
from lifecycles.engine.model import Entity
from lifecycles.kubernetes.snapshot import moment
from schemas.keys import stream_key
from schemas.times import HOUR, MINUTE, SECOND, parse_time

# Kubernetes 1.8 to 1.11 spelt the digits of a template's hash like this in a name, and not in the label.
_AS_IN_OLD_NAMES = str.maketrans("0123456789", "456789bcdf")
# Before Kubernetes 1.21, a CronJob's Jobs were named by seconds. Since then, such a name is a script's `date +%s`.
_NAMED_BY_SECONDS_UNTIL = parse_time("2024-01-01T00:00:00Z")
_LATEST_START = 31 * 24 * HOUR  # A Job that was due may wait, and it makes pods again when it retries.


def _is_scheduled_time(suffix: str, created: int) -> bool:
    """Whether the end of a Job's name is a time for which a CronJob could have made a pod that was created then."""
    if not (suffix.isascii() and suffix.isdecimal() and len(suffix) in (8, 10)):
        return False
    due = int(suffix) * (MINUTE if len(suffix) == 8 else SECOND)
    if len(suffix) == 10 and (due % MINUTE or due >= _NAMED_BY_SECONDS_UNTIL):
        return False
    return -HOUR <= created - due <= _LATEST_START


def workload_of(owner: str, labels: Mapping[str, str], created: int) -> str | None:
    """Both it and the owner are written as Kind/name. A static pod is owned by its node, which is no workload."""
    kind, _, name = owner.partition("/")
    stem, _, suffix = name.rpartition("-")
    if kind == "ReplicaSet" and stem and (template := labels.get("pod-template-hash")):
        return f"Deployment/{stem}" if suffix in (template, template.translate(_AS_IN_OLD_NAMES)) else owner
    if kind == "Job" and stem and _is_scheduled_time(suffix, created):
        return f"CronJob/{stem}"
    return owner if owner and kind != "Node" else None


def mentions_of(pod: Mapping[str, Any]) -> tuple[str, ...]:
    """From a pod's fields, the keys under which its workload, its Job and its node look for its failures."""
    job = pod["owner"] if (pod["workload"] or "").startswith("CronJob/") else None
    keys = [f"{pod['namespace']}/{each}" for each in (pod["workload"], job) if each]
    return (*keys, pod["node"]) if pod["node"] else tuple(keys)


def failures_under(entity: Entity) -> Mentions:
    """Those of a workload's or a node's pods. Others may have had its name before and after it."""
    fields = entity.fields
    key = fields["name"] if entity.kind == "node" else "{namespace}/{controller}/{name}".format_map(fields)
    created, deleted = (moment(entity.detail[name]) for name in ("created", "deleted_at"))
    times = range(created or entity.opened, deleted + MINUTE if deleted else END_OF_TIME)
    return Mentions(stream_key("pod", fields["cluster"]) + ".", key, times)
