"""Turn the OTAP dataflow engine's status into pipeline events: those that it lists, and those that it implies."""

from collections.abc import Iterable
from typing import cast

from msgspec import Struct

from ingest.json_values import Json
from ingest.sources.otap.status import PolledPipeline, Reported, read_status
from lifecycles.engine.fold import order
from lifecycles.pipeline.cores import Instance
from lifecycles.pipeline.lifecycle import PIPELINE, Pipeline
from schemas.errors import BadRecord
from schemas.events import Event, from_json_object, to_json_object
from schemas.records.pipeline import PipelineRecord
from schemas.times import YEAR_2000, format_time

SOURCE = "otap"
_ENDED = ("Stopped", "Rejected", "Failed", "Deleted")

Names = tuple[str, str, str]  # engine, group and pipeline


class Told(Struct, frozen=True):
    """What has been published about one pipeline."""

    time: int = 0  # of the last status that had news
    state: Pipeline = Pipeline()  # the fold of it all
    listed: dict[int, dict[int, list[str]]] = {}  # by core and generation: the instance's events and phase
    policy: str = ""
    latest: dict[int, int] = {}  # by core: the time of its latest event


def pipeline_event(names: Names, time: int, event_type: str, **fields: object) -> Json:
    engine, group, pipeline = names
    named = {"engine": engine, "group": group, "pipeline": pipeline}
    return {"time": format_time(time), "type": event_type, "source": SOURCE, **named, **fields}


def _mark(event: Reported) -> str:
    return f"{event.time} {event.type}"


def _held(state: Pipeline, core: int) -> dict[int, Instance]:
    return state.cores[core].instances() if core in state.cores else {}


class _Comparison:
    """Folds what it adds as Phaseline will, so that a repair is added only where the fold would be wrong without it."""

    def __init__(self, names: Names, told: Told, polled: PolledPipeline, time: int) -> None:
        self._names, self._told, self._polled = names, told, polled
        self.time = max(time, told.time + 1)
        self.state = told.state
        self.events: list[Json] = []
        self.listed: dict[int, dict[int, list[str]]] = {}
        self.latest = dict(told.latest)
        self._admitted: list[Event] = []
        self._fresh: dict[tuple[int, int], list[Reported]] = {}

    def _event(self, time: int, event_type: str, core: int | None, generation: int, **fields: object) -> Json:
        return pipeline_event(self._names, time, event_type, core=core, generation=generation, **fields)

    def add(self, *json_events: Json) -> None:
        if not json_events:
            return
        for fields in json_events:
            try:
                event = from_json_object(fields, "pipeline", self.time)
            except BadRecord:  # Whoever publishes it reports it.
                self.events.append(fields)
                continue
            self._admitted.append(event)
            self.events.append(to_json_object(event))  # masked, because a collector saves it
            if (core := fields.get("core")) is not None:
                self.latest[core] = max(self.latest.get(core, 0), event.time)
        self.state = self._told.state
        for event in sorted(self._admitted, key=lambda each: order(PIPELINE, each)):
            self.state, _ = PIPELINE.apply(event.stream, self.state, cast(PipelineRecord, event.record))

    def _is_active(self, core: int) -> bool:
        return core in self.state.cores and self.state.cores[core].serving.status.phase != "Deleted"

    def _marks(self, core: int, generation: int) -> list[str]:
        return self._told.listed.get(core, {}).get(generation, [])

    def take_listed_events(self) -> None:
        events, instances = [], self._polled.instances
        ended = {core for (core, _), each in instances.items() if each.status and each.status.phase in _ENDED}
        for (core, generation), instance in sorted(instances.items()):
            if not (core in self._polled.serving or core in self._told.latest or core in ended):
                continue  # A rollout is adding this core. Its events stay listed until the engine counts it.
            marks = self._marks(core, generation)
            self.listed.setdefault(core, {})[generation] = [*map(_mark, instance.events), repr(instance.status)]
            fresh = self._fresh[core, generation] = [each for each in instance.events if _mark(each) not in marks]
            # At first sight there is no telling whether Phaseline knows an earlier life of this key.
            may_have_lived = not self._told.time or generation in _held(self._told.state, core)
            for event in fresh:
                if event.type == "Admitted" and (may_have_lived or event is not fresh[0]):
                    events.append(self._event(event.time, "InstanceReset", core, generation))
                events.append(self._event(event.time, event.type, core, generation, **event.details))
        self.add(*events)

    def _handover(self, core: int) -> int:
        """When the serving instance took over. The time of the poll would show a clean rollout as an outage."""
        serving, before = self._polled.serving.get(core), self._told.state.cores.get(core)
        if serving is None or before is None:
            return self.time
        old = before.serving
        took_over = ["Ready", "Admitted"] if old.generation > serving or old.status.phase in _ENDED else ["Ready"]
        times = [event.time for event in self._fresh[core, serving] if event.type in took_over]
        if old.generation != serving:
            leaving = self._fresh.get((core, old.generation), [])
            times += [event.time - 1 for event in leaving if event.type == "ShutdownRequested"]
        return max(min(times, default=self.time), self._told.time + 1)

    def _moment(self, core: int, generation: int) -> int:
        """The time of the instance's last event, unless something later has been said of its core."""
        instance, said = self._polled.instances.get((core, generation)), self._told.latest.get(core, YEAR_2000)
        return instance.last_seen if instance and instance.last_seen > said else self.time

    def _observed(self, time: int, core: int, generation: int, even_if_right: bool = False) -> list[Json]:
        status, held = self._polled.instances[core, generation].status, _held(self.state, core).get(generation)
        if status is None or (held and held.status == status and not even_if_right):
            return []
        fields = {"phase": status.phase, "reason": status.reason, "delete_pending": status.delete_pending}
        return [self._event(time, "PhaseObserved", core, generation, **fields)]

    def _selected(self, time: int, core: int, even_if_right: bool = False) -> list[Json]:
        generation = self._polled.serving[core]
        if generation not in _held(self.state, core):
            return []
        is_right = self.state.cores[core].serving.generation == generation
        return [] if is_right and not even_if_right else [self._event(time, "GenerationSelected", core, generation)]

    def _uncounted(self) -> list[tuple[int, int]]:
        cores = [core for core in self.state.cores if core not in self._polled.serving and self._is_active(core)]
        return sorted((core, generation) for core in cores for generation in _held(self.state, core))

    def repair_phases(self) -> None:
        events = []
        for core, generation in self._fresh:
            serving = self._polled.serving.get(core)
            # The fold forgets old instances, which is no reason to state them again at every poll.
            changed = self.listed[core][generation] != self._marks(core, generation)
            if serving is not None and (changed or generation == serving):
                events += self._observed(self._moment(core, generation), core, generation)
        self.add(*events)

    def remove_the_vanished(self) -> None:
        events = [self._event(self._moment(*key), "InstanceGone", *key) for key in self._uncounted()]
        for core, serving in sorted(self._polled.serving.items()):
            if serving in (held := _held(self.state, core)):
                left = sorted(each for each in held if held[each].status.phase != "Deleted")
                vanished = [each for each in left if (core, each) not in self._polled.instances]
                events += [self._event(self._handover(core), "InstanceGone", core, each) for each in vanished]
        self.add(*events)

    def follow_selectors(self) -> None:
        serving = self._polled.serving
        state_all = not self._told.time and self._polled.has_generations
        if state_all and len(generations := set(serving.values())) == 1:
            self.add(self._event(self.time, "GenerationSelected", None, generations.pop()))
        else:
            self.add(*(each for core in serving for each in self._selected(self._handover(core), core, state_all)))

    def have_the_last_word(self) -> None:
        """Repeat, after everything else, each backdated repair that what follows it may have undone."""

        def add_last(events: Iterable[Json]) -> None:
            self.add(*({**event, "sequence": sequence} for sequence, event in enumerate(events, len(self.events) + 1)))

        # Phaseline folds a late event in its place, which this fold cannot do, so its outcome is unknown here.
        latest = self._told.latest
        late = {core for (core, _), new in self._fresh.items() if any(each.time < latest.get(core, 0) for each in new)}
        add_last(self._event(self.time, "InstanceGone", *key) for key in self._uncounted())
        serving = self._polled.serving.items()
        add_last(each for core, at in serving for each in self._observed(self.time, core, at, core in late))
        add_last(each for core, _ in serving for each in self._selected(self.time, core, core in late))


def news(names: Names, told: Told, polled: PolledPipeline, time: int, policy: str | None) -> tuple[list[Json], Told]:
    """The events that bring Phaseline from `told` to what the engine showed at `time`. `policy` is None if unknown."""
    comparison = _Comparison(names, told, polled, time)
    comparison.take_listed_events()
    comparison.repair_phases()
    comparison.remove_the_vanished()
    comparison.follow_selectors()
    comparison.have_the_last_word()
    # A policy that the fold refused is not in its state, so what was sent is remembered apart.
    policy = told.policy if policy is None or not comparison.state.aggregate else policy
    if policy != told.policy:
        comparison.add(pipeline_event(names, comparison.time, "PolicyObserved", policy=policy))
    if not comparison.events and comparison.listed == told.listed:
        return [], told
    return comparison.events, Told(comparison.time, comparison.state, comparison.listed, policy, comparison.latest)


def snapshot_events(value: Json, engine: str) -> list[Json]:
    """The JSON events for one status document, taken alone. Raises BadRecord."""
    snapshot = read_status(value)
    return [
        event
        for names, polled in snapshot.pipelines.items()
        for event in news((engine, *names), Told(), polled, snapshot.time, None)[0]
    ]
