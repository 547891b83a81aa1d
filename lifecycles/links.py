"""Entities in different streams that tell one story. They are joined when read, and never stored."""

from lifecycles.model import Entity
from lifecycles.plugin.lifecycle import PLUGIN
from lifecycles.pod.lifecycle import POD
from lifecycles.selection import Selection
from schemas.keys import stream_key

_RUN_NAMES = ("goal", "plugin", "run")


def linked(entity: Entity) -> Selection | None:
    """A Waggle pod and its plugin run. The run key is random, so it needs no node to tell runs apart."""
    if entity.kind not in ("pod", "plugin_run") or not all(entity.fields[name] for name in _RUN_NAMES):
        return None
    names = {name: entity.fields[name] for name in _RUN_NAMES}
    if entity.kind == "pod":
        return Selection(PLUGIN, PLUGIN.kind("plugin_run"), names)
    return Selection(POD, POD.kind("pod"), names)


def aliases(entity: Entity) -> list[str]:
    """Other streams whose events are all about this entity. A static pod's Events carry another uid."""
    mirror = entity.kind == "pod" and entity.detail["mirror_uid"]
    return [stream_key(POD.name, entity.fields["cluster"], mirror)] if mirror else []
