"""A stream of which nothing is left to watch leaves memory, and no answer changes."""

import pytest

from processors.fold import eviction
from processors.fold.batch import BatchFold
from processors.fold.share import Share
from tests.support.inputs import pods
from tests.support.inputs.events import admitted, at, core_event, emulator_event, host_snapshot
from tests.support.running.with_clock import Watcher

QUESTIONS = [
    *((route, {}) for route in ("pipelines", "cores", "pods", "emulators", "findings")),
    *((route, {"closed": "false"}) for route in ("cores", "pods", "emulators")),
]


def retired(entity):
    return {"time": at(500), "type": "Retired", "engine": "e", "attributes": {"id": entity}}


def leaked(workflow_id, name):
    steps = [
        ("run.started", {}),
        ("avd.ready", {"avd": "1", "name": name, "host": "h"}),
        ("run.closed", {"outcome": "failed"}),
    ]
    return [emulator_event(n, step, workflow_id=workflow_id, **fields) for n, (step, fields) in enumerate(steps)]


def answers(watcher):
    return [watcher.get(route, **parameters).json()["items"] for route, parameters in QUESTIONS]


def test_retired_and_vanished_streams_leave_memory_and_can_come_back(database):
    watcher = Watcher(database)
    watcher.send(*(core_event(0, "Admitted", core, engine=name) for name in ("all", "each", "one") for core in (0, 1)))
    watcher.send(*pods.as_events(pods.changed("ADDED", pods.pod(9, "Pending", []))))
    watcher.send(*leaked("gone", "clone-1"), *leaked("listed", "clone-2"), host_snapshot(20, "clone-2"))
    watcher.send(*map(retired, ["pipeline.all", "pipeline.each.g.p", "pipeline.one.g.p.core.0", "pod.c.u1"]))
    before, streams = answers(watcher), set(watcher.view.heads)
    watcher.evict()
    assert streams - set(watcher.view.heads) == {
        "pipeline.all.g.p",
        "pipeline.each.g.p",
        "pod.c.u1",
        "workflow.ns.gone",
    }
    assert answers(watcher) == before

    watcher.send(core_event(600, "Ready", engine="all"), host_snapshot(700, "clone-1", "clone-2"))
    assert "pipeline.all.g.p" in watcher.view.heads
    assert watcher.rules(rule="emulator_outlived_run") == ["emulator_outlived_run"] * 2


@pytest.mark.parametrize("evict_after", [0, 100])
def test_a_worker_keeps_or_brings_back_a_stream_whose_retirement_another_has_lifted(database, evict_after):
    def worker(partition):
        batch_fold = BatchFold(database, {}, evict_after)
        batch_fold.reconcile(Share({partition}, 2, lambda stream: stream.startswith("retirement."), lambda: True), 0)
        return batch_fold

    of_pipelines, of_retirements = worker(0), worker(1)
    of_pipelines.commit([admitted(core_event(0, "Admitted"))], [], 0)
    of_retirements.commit([admitted(retired("pipeline.e"))], [], 0)
    assert bool(of_pipelines.evict(0)) == (evict_after == 0)
    assert list(of_retirements.commit([admitted(retired("pipeline.e") | {"type": "RetirementLifted"})], [], 0)) == [
        "retirement.pipeline~2Ee"
    ]
    for now in (60, 1000):
        of_pipelines.evict(now)
        assert list(of_pipelines.memory.table) == ["pipeline.e.g.p"]


def test_the_search_goes_in_steps_and_spares_a_stream_that_changes_meanwhile(database, monkeypatch):
    monkeypatch.setattr(eviction, "STREAMS_PER_STEP", 2)
    watcher, streams = Watcher(database), {f"pipeline.e.g.{name}": name for name in "abcde"}
    watcher.send(retired("pipeline.e"))
    watcher.send(*(core_event(0, "Admitted", pipeline=name) for name in streams.values()))
    watcher.evict()
    changed, *others = streams.keys() & watcher.view.heads.keys()
    assert len(others) == 2
    watcher.send(core_event(1, "Ready", pipeline=streams[changed]))
    watcher.evict(), watcher.evict()
    assert streams.keys() & watcher.view.heads.keys() == {changed}
