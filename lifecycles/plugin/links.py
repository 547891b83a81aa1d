"""Entities in different streams that tell one story. They are joined when read, and never stored."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from lifecycles.engine.model import Entity
from lifecycles.engine.selection import Selection
from lifecycles.kubernetes.pod import POD
from lifecycles.plugin.lifecycle import PLUGIN
from schemas.keys import stream_key

_RUN_NAMES = ("goal", "plugin", "run")


@dataclass(frozen=True)
class Lookup:
    """Many entities of one kind, asked for at once."""

    lifecycle: str
    kind: str
    any_of: Mapping[str, Collection[str]]  # by field, or by `stream`. One match is enough
    start: int | Mapping[str, int] = 0  # they had an event at this time or later; or a time for each stream
    first: int = 0  # if not 0, only so many of each stream's oldest


def run_key(entity: Entity) -> tuple[str, ...] | None:
    """What a Waggle pod and its plugin run share. The run key is random, so it needs no node to tell runs apart."""
    key = tuple(entity.fields[name] for name in _RUN_NAMES) if entity.kind in ("pod", "plugin_run") else ()
    return key if key and all(key) else None


def linked(entity: Entity) -> Selection | None:
    """A Waggle pod's plugin run, or a plugin run's pods."""
    if not (key := run_key(entity)):
        return None
    names = dict(zip(_RUN_NAMES, key, strict=True))
    if entity.kind == "pod":
        return Selection(PLUGIN, PLUGIN.kind("plugin_run"), names)
    return Selection(POD, POD.kind("pod"), names)


def aliases(entity: Entity) -> list[str]:
    """Other streams whose events are all about this entity. A static pod's Events carry another uid."""
    mirror = entity.kind == "pod" and entity.detail["mirror_uid"]
    return [stream_key(POD.name, entity.fields["cluster"], mirror)] if mirror else []
