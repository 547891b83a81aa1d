"""Kubernetes Events that give a pod's name and no uid. Each belongs to the pod that had the name at its time.

Their stream cannot know which pod that is, so they are added to pods when those are read.
`ObjectRules.annex` does the same for workloads and nodes.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from lifecycles.catalog import Annex
from lifecycles.engine.head import END_OF_TIME
from lifecycles.engine.model import Effects, Entity, Lifecycle
from lifecycles.kubernetes import pod_events
from lifecycles.kubernetes.pod_events import KEPT_EVENTS, PodEvents
from lifecycles.kubernetes.snapshot import moment
from schemas.records.kubernetes import NAME_LIFECYCLE, KubernetesRecord
from schemas.times import MINUTE

KEPT_OCCURRENCES = 256
_AFTERWORD = MINUTE  # A controller may speak of a pod just after its deletion. views.sql has this too.


class Occurrence(NamedTuple):
    time: int
    reason: str
    times: int


class NamedEvents(Struct, frozen=True, array_like=True, gc=False):
    events: PodEvents = PodEvents()
    occurrences: tuple[Occurrence, ...] = ()  # oldest first. One Event's count can run on from one pod to the next


def _bounded(occurrences: list[Occurrence]) -> tuple[Occurrence, ...]:
    """Past the limit, the oldest joins the next of its reason."""
    while len(occurrences) > KEPT_OCCURRENCES:
        oldest = occurrences.pop(0)
        for place, each in enumerate(occurrences):
            if each.reason == oldest.reason:
                occurrences[place] = each._replace(times=each.times + oldest.times)
                break
    return tuple(occurrences)


def _apply(_: str, before: NamedEvents, record: KubernetesRecord) -> tuple[NamedEvents, Effects]:
    events = pod_events.with_event(before.events, record)
    latest, added = events.recent[-1], sum(events.totals.values()) - sum(before.events.totals.values())
    # Of an Event's repeats, only the first and the last have a time.
    first = int(added == latest.count)
    new = Occurrence(latest.first_seen, latest.reason, first), Occurrence(record.time, latest.reason, added - first)
    return NamedEvents(events, _bounded(sorted(each for each in (*before.occurrences, *new) if each.times))), Effects()


POD_NAME = Lifecycle(
    name=NAME_LIFECYCLE,
    names=("cluster", "namespace", "name"),
    topic="kubernetes",
    kinds=[],
    initial=NamedEvents(),
    ranks={"Event": 0},
    apply=_apply,
    entities=lambda stream, state: (),
    closed=lambda _: True,
    may_be_large=lambda _: False,
)


def seniority(pod: Entity) -> tuple[int, str, str]:
    """Orders the pods of one name. Of two that were made in one second, one that is gone came first."""
    return pod.opened, pod.detail["deleted_at"] or "~", pod.id


def _tenure(pod: Entity, namesakes: Sequence[Entity]) -> range:
    """The times at which the name was this pod's."""
    pod = next((each for each in namesakes if each.id == pod.id), pod)  # as it is known now, not at some past time
    ends = [each.opened for each in namesakes if seniority(each) > seniority(pod)]
    if deleted := moment(pod.detail["deleted_at"]):
        ends.append(deleted + _AFTERWORD)
    return range(pod.opened, min(ends, default=END_OF_TIME))


def _with_named_events(pod: Entity, named: NamedEvents, tenure: range) -> Entity:
    counts = Counter(pod.detail["event_counts"])
    for time, reason, times in named.occurrences:
        if time in tenure:
            counts[reason] += times
    own = [each.show() for each in named.events.recent if each.first_seen in tenure or each.last_seen in tenure]
    events = sorted([*pod.detail["events"], *own], key=lambda each: each["last_seen"])[-KEPT_EVENTS:]
    return replace(pod, detail={**pod.detail, "event_counts": dict(counts), "events": events})


NAMED_EVENTS = Annex(POD_NAME, _tenure, _with_named_events)
