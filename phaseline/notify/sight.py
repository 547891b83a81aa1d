"""What Phaseline can see, by the API's answers about sources and refolds. Pure."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from lifecycles.builtin.heartbeats import SOURCE, subjects_for
from lifecycles.catalog import Catalog
from schemas.keys import lifecycle_name, stream_names
from schemas.times import SECOND, parse_time

Item = dict[str, Any]
SILENT = "silent_source"


def time_of(item: Item, name: str) -> int:
    return parse_time(item[name]) if item.get(name) else 0


@dataclass(frozen=True)
class Sight:
    catalog: Catalog
    time: int
    findings: Sequence[Item]
    sources: Sequence[Item]
    refolds: Sequence[Item]

    @cached_property
    def by_subject(self) -> dict[tuple[str | None, str], list[Item]]:
        by_subject = defaultdict[tuple[str | None, str], list[Item]](list)
        for source in self.sources:
            if not source["retired"]:
                by_subject[source["topic"], source["subject"]].append(source)
        return by_subject

    @cached_property
    def _silent(self) -> set[str]:
        """Sources, and entities whose own reports stand in for heartbeats."""
        return {each["id"] for each in self.findings if each["rule"] == SILENT}

    def watchers(self, entity_id: str) -> list[Item]:
        if not (lifecycle := self.catalog.lifecycles.get(lifecycle_name(entity_id))):
            return []
        subjects = subjects_for(lifecycle, stream_names(entity_id)[0])
        return next(filter(None, (self.by_subject.get((lifecycle.topic, each)) for each in subjects)), [])

    def _is_speaking(self, source: Item) -> bool:
        return bool(self.time <= time_of(source["detail"], "last_heard") + source["detail"]["ttl"] * SECOND)

    def _are_out_of_touch(self, sources: Sequence[Item]) -> bool:
        return bool(sources) and not any(each["state"] == "reachable" and self._is_speaking(each) for each in sources)

    def is_out_of_sight(self, entity_id: str) -> bool:
        return entity_id in self._silent or self._are_out_of_touch(self.watchers(entity_id))

    def is_refolding(self, entity_id: str) -> bool:
        return any(each["lifecycle"] == lifecycle_name(entity_id) for each in self.refolds)

    def is_watched(self, entity_id: str, stirred: int) -> bool:
        """A source that came later says nothing for what was only imported."""
        return any(self._is_speaking(each) and time_of(each, "opened") <= stirred for each in self.watchers(entity_id))

    def hidden_by(self, item: Item) -> str:
        """The topic that it reports on, or the lifecycle if that is declared, since those all share one topic."""
        if item["kind"] != SOURCE.name:
            return self.catalog.lifecycle_of(item["id"]).topic or ""
        lifecycle = self.catalog.naming.spoken_for(item["topic"], item["subject"])
        return lifecycle.name if lifecycle and lifecycle.name in self.catalog.declarations else str(item["topic"])

    def blinds_us(self, item: Item) -> bool:
        """Whether no other source stands in for this one."""
        return item["kind"] != SOURCE.name or self._are_out_of_touch(self.by_subject[item["topic"], item["subject"]])

    def is_lost_whole(self, source: Item) -> bool:
        """Whether it speaks for a part of a system, and the same collector cannot reach the system itself either."""
        lifecycle = self.catalog.naming.spoken_for(source["topic"], source["subject"])
        whole = source["subject"].removeprefix(lifecycle.subject_prefix if lifecycle else "")
        others = self.by_subject.get((source["topic"], whole), []) if whole != source["subject"] else []
        return any(each["source"] == source["source"] for each in others) and all(
            each["state"] != "reachable" for each in others
        )
