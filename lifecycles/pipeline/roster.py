"""Which cores a pipeline counts, while it grows, shrinks or is rolled out."""

from msgspec.structs import replace

from lifecycles.engine.model import Effects
from lifecycles.pipeline.cores import (
    Core,
    Instance,
    advance,
    new_instance,
    next_core,
    settle,
    stays_sole,
    successor,
    with_sole,
)
from lifecycles.pipeline.state import Pipeline, Rollout, core_sketch
from lifecycles.pipeline.statements import POLLED, read_listing
from schemas.records.pipeline import PipelineRecord
from schemas.times import SECOND

_STARTING = ("Pending", "Starting")
# What the engine writes in a ShutdownRequested for a core that it takes out of the pipeline.
_REMOVALS = ("resize rollout drain", "resource policy rollout drain", "rollback cleanup")
_SHUTDOWNS = ("pipeline shutdown", "global shutdown")  # and for one that it stops
_REPORTING_DELAY = SECOND  # An engine's status may not show yet what happened so shortly before it.


def _was_absent(core: Core | None, time: int) -> bool:
    return not core or (core.phase == "Deleted" and core.since < time)


class Roster:
    """A pipeline's cores while one record is applied to them. Each change of a counted core goes into `effects`."""

    __slots__ = ("_before", "_effects", "_record", "_stream", "aside", "cores", "rollout")

    def __init__(self, stream: str, before: Pipeline, record: PipelineRecord, effects: Effects) -> None:
        self._stream, self._before, self._record, self._effects = stream, before, record, effects
        self.cores, self.aside, self.rollout = dict(before.cores), dict(before.aside), before.rollout

    def apply(self) -> None:
        record = self._record
        if record.type == "EngineStarted" or self._is_back_at_the_start():
            self._start_afresh()
        elif record.type == "RolloutStarted":
            self._start_rollout()
        elif record.type == "RolloutEnded":
            self._end_rollout()
        elif record.type == "InstancesObserved":
            self._keep_listed()
        elif record.core is None:
            self._move_all()
        else:
            self._move(record.core)
        # The pipeline itself is starting, as after an engine's restart, so these are no addition to a running one.
        if self.aside and not self.rollout and any(core.phase in _STARTING for core in self.cores.values()):
            for number in sorted(self.aside):
                self._count(number)

    def _put(self, new: Core | None) -> None:
        if new is None or (new == (old := self.cores.get(new.number)) and not self._effects.anomalies):
            return
        self.cores[new.number] = new
        if old is None:
            self._effects.changed(core_sketch(self._stream, new), None)
            return
        phase, reason, delete_pending = old.serving.status
        now = new.serving
        renamed = old.serving.generation != now.generation or delete_pending != now.status.delete_pending
        self._effects.changed(core_sketch(self._stream, new), (phase, reason, old.since, phase == "Deleted"), renamed)

    def _count(self, number: int) -> None:
        core = self.aside.pop(number)
        self._put(settle(self.cores.get(number), number, core.instances(), core.serving.generation, self._record.time))

    def _delete(self, core: Core) -> None:
        gone = PipelineRecord(time=self._record.time, type="InstanceGone", engine="-", group="-", pipeline="-")
        self._put(with_sole(core, advance(core.serving, core.number, gone, self._effects), gone.time))

    def _another_runs(self, number: int) -> bool:
        return any(core.phase == "Running" for core in self.cores.values() if core.number != number)

    def _move(self, number: int) -> None:
        record, old = self._record, self.cores.get(number)
        if number in self.aside or self._is_being_added(number, old):
            self._move_aside(number)
            return
        if record.type == "Ready" and record.source == POLLED and _was_absent(old, record.time):
            # The core was taken for gone while it was starting, or its admission is no longer listed.
            record = replace(record, type="PhaseObserved", phase="Running")
        if old and record.type == "InstanceReset" and old.serving.generation == record.generation:
            old = self._before_relaunch(old)
        new = next_core(old, number, self._before.selected, record, self._effects)
        if old and new and old.phase == "Running" and self._is_being_removed(old, new):
            self.aside[number] = new
            self._delete(old)
        else:
            self._put(new)

    def _is_being_added(self, number: int, core: Core | None) -> bool:
        if self._record.type not in ("InstanceReset", "Admitted") or (core and core.phase != "Deleted"):
            return False
        # Once an engine's status has shown which cores it counts, only a rollout adds one, even if that was not seen.
        is_change = self.rollout or (self._record.source == POLLED and self._before.has_selection())
        return bool(is_change) and self._another_runs(number)

    def _is_being_removed(self, old: Core, new: Core) -> bool:
        """A reset shows an earlier removal: a rollout launches a serving generation again only after one."""
        record, rollout = self._record, self.rollout
        if record.type not in ("ShutdownRequested", "InstanceReset") or new.phase == "Running":
            return False
        if record.message in _SHUTDOWNS:
            return False
        # A core on which the rollout has started another instance is one that it means to keep.
        in_rollout = rollout and all(other.last_seen < rollout.started for other in old.others)
        # An engine's own start launches only generation 0.
        is_relaunch = record.type == "InstanceReset" and record.source == POLLED and record.generation > 0
        return bool(in_rollout or is_relaunch or record.message in _REMOVALS) and self._another_runs(old.number)

    def _before_relaunch(self, core: Core) -> Core:
        """A rollback starts the old generation again, and the new one serves meanwhile."""
        if core.phase != "Running" or not (self.rollout or core.selected is not None):
            return core
        serving, instances = core.serving, core.instances()
        stand_in = successor(instances, serving.ready.time)
        if not stand_in and self.rollout and self.rollout.generation > serving.generation:
            stand_in = replace(serving, generation=self.rollout.generation)  # It was pruned before it was seen.
        if not stand_in:
            return core
        instances[stand_in.generation] = stand_in
        return settle(core, core.number, instances, stand_in.generation, self._record.time)

    def _move_aside(self, number: int) -> None:
        record = self._record
        new = next_core(self.aside.pop(number, None), number, None, record, self._effects)
        if new and new.phase != "Deleted":
            self.aside[number] = new
            # A selection that is dated back to the admission does not say that the engine counted the core by then.
            is_selected = record.type == "GenerationSelected" and new.serving.last_seen < record.time
            if new.phase in ("Draining", "Stopped") and record.source == POLLED and not record.sequence:
                is_selected = False  # Release 0.1.0 stated it of cores that a rollout was still removing.
            if new.phase == "Running" or (not self.rollout and (is_selected or record.type == "PhaseObserved")):
                self._count(number)

    def _move_all(self) -> None:
        """Most cores are like their neighbour, and take its result."""
        record, effects, like, result = self._record, self._effects, None, None
        if record.type in ("InstanceGone", "InstanceReset"):
            self.aside, self.rollout = {}, None
        is_settled = record.type == "GenerationSelected" and record.source == POLLED and not self.rollout
        for number, old in sorted(self.cores.items()):
            if is_settled and max(old.instances()) < record.generation:  # Every core that the engine counts has it.
                self._delete(old)
                continue
            is_sole = stays_sole(old, record)
            if is_sole and result and old.serving == like:
                new: Core | None = with_sole(old, result, record.time)
            else:
                new = next_core(old, number, None, record, effects)
                # An anomaly names its core, so each must raise its own.
                is_model = is_sole and not effects.anomalies
                like, result = (old.serving, new.serving) if is_model and new else (None, None)
            self._put(new)

    def _is_back_at_the_start(self) -> bool:
        """Once a later generation serves every core, only a restart or a new pipeline launches generation 0."""
        record = self._record
        if record.type != "InstanceReset" or record.source != POLLED or record.generation or record.core is None:
            return False
        core, may_roll_back = self.cores.get(record.core), self.rollout and self.rollout.generation
        return bool(core and not may_roll_back and 0 < core.serving.generation == self._before.selected)

    def _start_afresh(self) -> None:
        number, time, has_selection = self._record.core, self._record.time, self._before.has_selection()
        if self.rollout:
            self.aside, self.rollout = {}, None
        # Once there is a selection, a core that is not known would be taken for one that a rollout adds.
        if number is not None and (number in self.cores or has_selection):
            self.aside.pop(number, None)
            fresh = {0: new_instance(0, time)}
            self._put(settle(self.cores.get(number), number, fresh, 0 if has_selection else None, time))

    def _start_rollout(self) -> None:
        # One that creates the pipeline starts all its cores together, and each counts from the first.
        creates = not self._record.generation and all(core.phase == "Deleted" for core in self.cores.values())
        self.rollout = None if creates else Rollout(self._record.time, self._record.generation)

    def _end_rollout(self) -> None:
        self.rollout, record = None, self._record
        if record.reason != "completed":
            return
        self.aside = {}
        for number, core in sorted(self.cores.items()):
            deployed = core.instances().get(record.generation)
            if deployed and deployed.status.phase == "Running" and record.generation > core.serving.generation:
                self._put(settle(core, number, {record.generation: deployed}, record.generation, record.time))

    def _left_of(self, core: Core, listed: set[int]) -> Core | None:
        def stays(each: Instance) -> bool:
            is_new = each.status.phase == "Starting" and self._record.time - each.last_seen < _REPORTING_DELAY
            return each.generation in listed or is_new

        instances = {generation: each for generation, each in core.instances().items() if stays(each)}
        return settle(core, core.number, instances, core.selected, self._record.time) if instances else None

    def _keep_listed(self) -> None:
        attributes = self._record.attributes
        try:
            listed, joining = read_listing(attributes.get("instances")), read_listing(attributes.get("joining", ""))
        except ValueError as error:
            self._effects.anomalies.append(f"bad_listing: {error}")
            return
        if "rollout" not in attributes:  # as when the engine was killed during one
            self.rollout = None
        for number, core in sorted(self.cores.items()):
            if core.phase == "Deleted":
                continue
            left = self._left_of(core, listed.get(number, set()))
            if number in joining and self._another_runs(number):  # It was removed unseen.
                self.aside |= {number: left} if left else {}
                self._delete(core)
            elif left:
                self._put(left)
            elif number not in listed:
                self._delete(core)
        for number in sorted(self.aside):
            if left := self._left_of(self.aside.pop(number), listed.get(number, set())):
                self.aside[number] = left
                if number in listed and not self.rollout:
                    self._count(number)
