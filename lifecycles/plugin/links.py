"""A plugin run and its pods tell one story. They are joined when read, and never stored."""

from operator import itemgetter

from lifecycles.engine.model import Entity
from lifecycles.engine.selection import Selection
from lifecycles.kubernetes.pod import POD
from lifecycles.plugin.goals import goal_id
from lifecycles.plugin.lifecycle import PLUGIN

_RUN_NAMES = ("goal", "plugin", "run")
_run_names_of = itemgetter(*_RUN_NAMES)


def run_key(entity: Entity) -> tuple[str, ...] | None:
    """What a Waggle pod and its plugin run share. The run key is random, so it needs no node to tell runs apart."""
    key: tuple[str, ...] = _run_names_of(entity.fields) if entity.kind in ("pod", "plugin_run") else ()
    return key if key and all(key) else None


def linked(entity: Entity) -> Selection | None:
    """A Waggle pod's plugin run, or a plugin run's pods."""
    if not (key := run_key(entity)):
        return None
    names = dict(zip(_RUN_NAMES, key, strict=True))
    if entity.kind == "pod":
        return Selection(PLUGIN, PLUGIN.kind("plugin_run"), names)
    return Selection(POD, POD.kind("pod"), names)


def goal_of(entity: Entity) -> list[str]:
    """The goal of a plugin, or of a run that has no end of its own, since the goal's records may end that."""
    return [] if entity.closed else [goal_id(entity.fields["node"], entity.fields["goal"])]
