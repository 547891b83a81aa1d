"""Turn the OTAP dataflow engine's status into pipeline events: those that it lists, and those that it implies."""

from collections.abc import Iterable
from itertools import groupby, pairwise
from operator import itemgetter
from typing import cast

from ingest.json_values import Json
from ingest.sources.otap.status import PolledPipeline, Reported, read_status
from ingest.sources.otap.told import Names, Told, pipeline_event, rollout_events
from lifecycles.engine.fold import order
from lifecycles.pipeline.cores import Instance, standing_for
from lifecycles.pipeline.lifecycle import PIPELINE
from lifecycles.pipeline.state import Pipeline
from lifecycles.pipeline.statements import write_listing
from schemas.errors import BadRecord
from schemas.events import Event, from_json_object, to_json_object
from schemas.records.pipeline import PipelineRecord
from schemas.times import YEAR_2000

_ENDED = ("Stopped", "Rejected", "Failed", "Deleted")


def _mark(event: Reported) -> str:
    return f"{event.time} {event.type}"


def _held(state: Pipeline, core: int) -> dict[int, Instance]:
    held = state.aside.get(core) or state.cores.get(core)
    return held.instances() if held else {}


class _Comparison:
    """Folds what it adds as Phaseline will, so that a repair is added only where the fold would be wrong without it."""

    def __init__(self, names: Names, told: Told, polled: PolledPipeline, time: int) -> None:
        self._names, self._told, self._polled = names, told, polled
        self.time = max(time, told.time + 1)
        self.state = told.state
        self.events: list[Json] = []
        self.listed: dict[int, dict[int, list[str]]] = {}
        self.latest = dict(told.latest)
        self.rollout, self.listing = told.rollout, told.listing
        # What Phaseline holds is unknown at first sight, and once other rules have folded it.
        self._states_all = polled.has_generations and (not told.time or told.rules != PIPELINE.version)
        self._instances = {
            (core, generation): instance
            for (core, generation), instance in polled.instances.items()
            if not instance.is_left_over or polled.serving.get(core) == generation
        }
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

    def _is_followed(self, core: int) -> bool:
        return core in self.state.aside or (core in self.state.cores and self.state.cores[core].phase != "Deleted")

    def _marks(self, core: int, generation: int) -> list[str]:
        return self._told.listed.get(core, {}).get(generation, [])

    def _pruned(self, core: int, generation: int, last: Reported) -> list[Json]:
        """What the last event of a pruned instance says: that it is gone, unless it was still to serve its core."""
        serving = self._polled.serving.get(core)
        if serving is not None and self._polled.instances[core, generation].is_left_over:
            next_life = self._polled.instances[core, serving].events
            if last.type == "RuntimeError" and (not next_life or next_life[0].time > last.time):
                return [self._event(last.time, last.type, core, generation, **last.details)]
            if serving == generation:
                return []
        return [self._event(last.time, "InstanceGone", core, generation, error=last.details.get("error"))]

    def _rollout_news(self) -> list[Json]:
        events = rollout_events(self._names, self._polled.rollout) if self._polled.rollout else []
        self.rollout = [f"{each['time']} {each['type']}" for each in events]
        return [each for each, mark in zip(events, self.rollout, strict=True) if mark not in self._told.rollout]

    def take_listed_events(self) -> None:
        events, starts = self._rollout_news(), self._polled.starts()
        ended = {core for (core, _), each in self._instances.items() if each.status and each.status.phase in _ENDED}
        for (core, generation), instance in sorted(self._polled.instances.items()):
            marks, listed = self._marks(core, generation), list[str]()
            self.listed.setdefault(core, {})[generation] = listed
            if last := instance.left_over:
                listed.append(_mark(last))
                events += [] if _mark(last) in marks else self._pruned(core, generation, last)
            if (core, generation) not in self._instances:
                continue
            if not (core in self._polled.serving or self._is_followed(core) or core in ended):
                # A rollout is adding this core. Its events stay listed until the engine counts it.
                listed += [mark for mark in map(_mark, instance.events) if mark in marks]
                continue
            listed += [*map(_mark, instance.events), repr(instance.status)]
            fresh = self._fresh[core, generation] = [each for each in instance.events if _mark(each) not in marks]
            # At first sight there is no telling whether Phaseline knows an earlier life of this key.
            may_have_lived = not self._told.time or generation in _held(self._told.state, core)
            for event in fresh:
                if event is starts.get(core):
                    events.append(self._event(event.time, "EngineStarted", core, generation))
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
        took_over = ["Ready", "Admitted"] if old.status.phase in _ENDED else ["Ready"]
        times = [event.time for event in self._fresh[core, serving] if event.type in took_over]
        if old.generation != serving:
            leaving = self._fresh.get((core, old.generation), [])
            times += [event.time - 1 for event in leaving if event.type == "ShutdownRequested"]
        return max(min(times, default=self.time), self._told.time + 1)

    def _moment(self, core: int, generation: int) -> int:
        """The time of the instance's last event, unless something later has been said of its core."""
        instance, said = self._instances.get((core, generation)), self._told.latest.get(core, YEAR_2000)
        return instance.last_seen if instance and instance.last_seen > said else self.time

    def _observed(self, time: int, core: int, generation: int, even_if_right: bool = False) -> list[Json]:
        status, held = self._instances[core, generation].status, _held(self.state, core).get(generation)
        if status is None or (held and held.status == status and not even_if_right):
            return []
        fields = {"phase": status.phase, "reason": status.reason, "delete_pending": status.delete_pending}
        # With no sequence, the fold would take it for an instance that the engine has made again.
        sequence = int(status.phase == "Pending" and bool(_held(self.state, core).keys() - {generation}))
        return [self._event(time, "PhaseObserved", core, generation, sequence=sequence, **fields)]

    def _selected(self, time: int, core: int, even_if_right: bool = False) -> list[Json]:
        generation, held = self._polled.serving[core], _held(self.state, core)
        if generation not in held:
            return []
        if core in self.state.aside:  # The engine counts a core that it is removing until the rollout ends.
            is_right = self.state.rollout is not None
        else:
            is_right = self.state.cores[core].serving.generation == standing_for(held, held[generation]).generation
        return [] if is_right and not even_if_right else [self._event(time, "GenerationSelected", core, generation)]

    def _uncounted(self) -> list[tuple[int, int]]:
        cores = (self.state.cores.keys() | self.state.aside.keys()) - self._polled.serving.keys()
        if self._polled.is_rolling_out:  # The engine may not count an added core before the rollout ends.
            cores -= {core for core, _ in self._instances}
        # The serving instance comes first in what is held, and must go last, or another would stand in for it.
        followed = sorted(filter(self._is_followed, cores))
        return [(core, each) for core in followed for each in reversed(_held(self.state, core))]

    def _listing(self) -> Json:
        polled, self.listing = self._polled, self.time
        # Those whose events are held back are listed, so that they are still there when their events follow.
        instances = [key for key in self._instances if key not in self._fresh or self._is_followed(key[0])]
        attributes = {"instances": write_listing(instances)}
        if polled.rollout and polled.is_rolling_out:
            attributes["rollout"] = polled.rollout.id
        if joining := polled.joining():
            attributes["joining"] = write_listing(joining)
        return pipeline_event(self._names, self.time, "InstancesObserved", attributes=attributes)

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
        events = []
        for core, keys in groupby(self._uncounted(), key=itemgetter(0)):
            generations = [generation for _, generation in keys]
            time = max(self._moment(core, each) for each in generations)
            events += [self._event(time, "InstanceGone", core, each, sequence=n) for n, each in enumerate(generations)]
        for core, serving in sorted(self._polled.serving.items()):
            if serving in (held := _held(self.state, core)):
                left = sorted(each for each in held if held[each].status.phase != "Deleted")
                vanished = [each for each in left if (core, each) not in self._instances]
                events += [self._event(self._handover(core), "InstanceGone", core, each) for each in vanished]
        self.add(*events)

    def _misreads_the_rollout(self) -> bool:
        if not self._polled.is_rolling_out:
            return self.state.rollout is not None
        joining = {core for core, _ in self._polled.joining()}
        counted = {number for number, core in self.state.cores.items() if core.phase != "Deleted"}
        return bool(joining & counted) and self.listed != self._told.listed

    def _selected_by_its_end(self, core: int, generation: int) -> list[Json]:
        """A serving instance served when it stopped running. An older one that was pruned unseen must not hide that."""
        ends = [event for before, event in pairwise(self._fresh[core, generation]) if before.type == "Ready"]
        return [self._event(ends[-1].time, "GenerationSelected", core, generation)] if ends and generation else []

    def follow_selectors(self) -> None:
        serving, state_all = self._polled.serving, self._states_all
        if state_all:
            self.add(*(each for key in serving.items() for each in self._selected_by_its_end(*key)))
        if state_all and len(generations := set(serving.values())) == 1:
            self.add(self._event(self.time, "GenerationSelected", None, generations.pop()))
        else:
            self.add(*(each for core in serving for each in self._selected(self._handover(core), core, state_all)))
        if (state_all and self._polled.instances) or self._misreads_the_rollout():
            self.add(self._listing())

    def have_the_last_word(self) -> None:
        """Repeat, after everything else, each backdated repair that what follows it may have undone."""

        def add_last(events: Iterable[Json]) -> None:
            self.add(*({**event, "sequence": sequence} for sequence, event in enumerate(events, len(self.events) + 1)))

        # Phaseline folds a late event in its place, which this fold cannot do, so its outcome is unknown here.
        said = max([self._told.listing, *self._told.latest.values()])
        late = {cast(PipelineRecord, each.record).core for each in self._admitted if each.time < said} - {None}
        add_last(self._event(self.time, "InstanceGone", *key) for key in self._uncounted())
        serving = self._polled.serving
        keys = [
            (core, each) for core, each in self._fresh if core in serving and (core in late or each == serving[core])
        ]
        add_last(each for core, at in keys for each in self._observed(self.time, core, at, core in late))
        add_last(each for core in serving for each in self._selected(self.time, core, bool(late)))
        if late and self._polled.has_generations:
            add_last([self._listing()])

    def told(self) -> Told:
        marks = self.latest, self.rollout, self.listing
        return Told(self.time, self.state, self.listed, self._told.policy, *marks, PIPELINE.version)


def news(names: Names, told: Told, polled: PolledPipeline, time: int) -> tuple[list[Json], Told]:
    """The events that bring Phaseline from `told` to what the engine showed at `time`."""
    comparison = _Comparison(names, told, polled, time)
    comparison.take_listed_events()
    comparison.repair_phases()
    comparison.remove_the_vanished()
    comparison.follow_selectors()
    comparison.have_the_last_word()
    if not comparison.events and comparison.listed == told.listed:
        return [], told
    return comparison.events, comparison.told()


def snapshot_events(value: Json, engine: str) -> list[Json]:
    """The JSON events for one status document, taken alone. Raises BadRecord."""
    snapshot = read_status(value)
    return [
        event
        for names, polled in snapshot.pipelines.items()
        for event in news((engine, *names), Told(), polled, snapshot.time)[0]
    ]
