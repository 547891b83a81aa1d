"""A seeded, simulated mix of all four topics, with 1% late and 1% repeated events.

Each of `streams` tellers has one stream open at a time. Pipelines and plugins last; a pod or a workflow ends, and its
teller begins the next.
"""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from itertools import count
from random import Random
from typing import Any
from uuid import UUID

from schemas.records.base import Record
from schemas.records.declared import DeclaredRecord
from schemas.records.emulator import EmulatorRecord
from schemas.records.kubernetes import Attempt, Container, KubernetesRecord, PodCondition
from schemas.records.pipeline import PipelineRecord
from schemas.records.plugin import PluginRecord
from schemas.times import HOUR, format_time, parse_time

START = parse_time("2025-01-01T00:00:00Z")
TICK = 24 * HOUR // 1_000_000  # a million events a day
SHALLOW, DEEP = (1, 16), (17, 250)  # how many of its teller's events a late or repeated one is behind

Story = Generator[Record, int, None]  # is sent the time of its next event

_CORES = 4
_RUN = ("queued", "selected", "scheduled", "event", "initializing", "event", "running")
_LIFE = ("Admitted", "Ready", "UpdateAdmitted", "UpdateApplied", "ShutdownRequested", "Drained", "StartRequested")
# A core's life as a user would declare it, with members and probes as a pipeline has.
DECLARATION = {
    "name": "twin",
    "names": ["site", "team", "flow"],
    "member": "part",
    "states": {
        "Starting": {"on": ["Admitted"], "next": ["Running"], "tone": "busy", "stuck": "5m"},
        "Running": {"on": ["Ready", "UpdateApplied"], "next": ["Updating", "Draining"], "tone": "good"},
        "Updating": {"on": ["UpdateAdmitted"], "next": ["Running"], "tone": "busy"},
        "Draining": {"on": ["ShutdownRequested"], "next": ["Stopped"], "tone": "busy"},
        "Stopped": {"on": ["Drained"], "next": ["Pending"]},
        "Pending": {"on": ["StartRequested"], "next": ["Starting"], "tone": "busy"},
    },
    "probes": {"ready_if": ["Running", "Updating"]},
}


def _uuid(random: Random) -> str:
    return str(UUID(int=random.getrandbits(128)))


def _pipeline(number: int, random: Random, time: int) -> Story:
    names: Any = {"engine": f"engine-{number % 50}", "group": "logs", "pipeline": f"pipeline-{number}"}
    while True:
        for event_type in _LIFE:
            for core in range(_CORES):
                time = yield PipelineRecord(time=time, type=event_type, source="simulated", core=core, **names)


def _declared(number: int, random: Random, time: int) -> Story:
    """Tells what `_pipeline` does, by `DECLARATION`."""
    names = {"site": f"engine-{number % 50}", "team": "logs", "flow": f"pipeline-{number}"}
    while True:
        for event_type in _LIFE:
            for core in range(_CORES):
                named = {**names, "part": str(core)}
                time = yield DeclaredRecord(
                    time=time, type=event_type, source="simulated", lifecycle="twin", names=named
                )


def _plugin(number: int, random: Random, time: int) -> Story:
    plugin = f"plugin-{number}"
    facts: Any = {"node": f"W{number % 100:03d}", "goal": _uuid(random), "plugin": plugin, "source": "simulated"}
    facts |= {"image": f"example/{plugin}:1.0", "args": "-stream top -interval 30"}
    while True:
        run = f"{plugin}-{random.getrandbits(24):06x}"
        for event_type in _RUN:
            time = yield PluginRecord(time=time, type=event_type, run=run, **facts)
        end: Any = {"type": "failed", "reason": "Error"} if random.random() < 0.1 else {"type": "completed"}
        time = yield PluginRecord(time=time, run=run, **end, **facts)


def _pods(number: int, random: Random, time: int) -> Story:
    versions = count(1)
    while True:
        uid, image, created = _uuid(random), f"example/job-{number % 20}:1", format_time(time)
        names: Any = {"cluster": "edge", "uid": uid, "namespace": "jobs", "name": f"job-{uid[:8]}"}
        names["source"] = "simulated"
        pod: Any = {**names, "created": created, "labels": {"app": f"job-{number % 20}"}, "node": f"n{number % 100}"}

        def observed(at: int, phase: str, attempt: Attempt | None, pod: Any = pod, image: str = image) -> Record:
            container = Container("main", image=image, has_status=attempt is not None, current=attempt)
            facts: Any = {"phase": phase, "conditions": [PodCondition("Ready", phase == "Running")], **pod}
            return KubernetesRecord(
                time=at, type="PodObserved", sequence=next(versions), containers=[container], **facts
            )

        time = yield observed(time, "Pending", None)
        pod["started"] = format_time(time)
        time = yield observed(time, "Pending", Attempt("waiting", reason="ContainerCreating"))
        for reason in ("Pulling", "Pulled", "Created", "Started"):
            note: Any = {"reason": reason, "message": f"{reason} {image}", "count": 1, "container": "main"}
            time = yield KubernetesRecord(time=time, type="Event", event_uid=_uuid(random), **note, **names)
        started, failed = format_time(time), random.random() < 0.1
        time = yield observed(time, "Running", Attempt("running", "c1", started=started))
        ended = Attempt("terminated", "c1", "Error" if failed else "Completed", int(failed), started, format_time(time))
        time = yield observed(time, "Failed" if failed else "Succeeded", ended)


def _workflows(number: int, random: Random, time: int) -> Story:
    device = {"avd": "1", "serial": f"emulator-{5554 + number % 100 * 2}"}
    for turn in count():
        run: Any = {"namespace": "lab", "workflow_id": f"check-{number}-{turn}", "run_id": _uuid(random)}
        outcome = "failed" if random.random() < 0.1 else "completed"
        steps: list[tuple[str, Any]] = [
            ("run.started", {"pipeline": "wallet-check"}),
            ("run.phase_changed", {"phase": "booting"}),
            ("avd.boot_started", {"avd": "1"}),
            ("avd.ready", {**device, "name": f"clone-{number}-{turn}"}),
            ("avd.app_installed", device),
            ("flow.started", {"step": "open-wallet"}),
            ("flow.finished", {"step": "open-wallet", "outcome": outcome}),
            ("run.phase_changed", {"phase": "cleanup"}),
            ("avd.stopping", device),
            ("avd.deleted", device),
            ("run.closed", {"outcome": outcome}),
        ]
        for event_type, fields in steps:
            time = yield EmulatorRecord(time=time, type=event_type, source="simulated", **run, **fields)


_TELLERS: list[Callable[[int, Random, int], Story]] = [*[_pipeline, _plugin] * 4, _pods, _workflows]
_MIXES = {"mixed": _TELLERS, "pipeline": [_pipeline], "declared": [_declared]}


def records(events: int, streams: int, seed: int = 1, deep: float = 0.1, mix: str = "mixed") -> Iterator[Record]:
    """`events` distinct records, and the repeats. `deep` is the share of late and repeated ones that are far behind."""
    random, stories, tellers = Random(seed), dict[int, Story](), _MIXES[mix]
    told = [0] * streams
    held: list[dict[int, list[Record]]] = [defaultdict(list) for _ in range(streams)]
    for tick in range(events):
        number, time = random.randrange(streams), START + tick * TICK + random.randrange(TICK)
        if number in stories:
            record = stories[number].send(time)
        else:
            stories[number] = tellers[number % len(tellers)](number, random, time)
            record = next(stories[number])
        told[number] += 1
        chance = random.random()
        if chance < 0.02:
            least, most = DEEP if random.random() < deep else SHALLOW
            # No further than the teller is likely to get, or most would arrive in one heap at the end.
            behind = random.randint(least, max(least, min(most, (events - tick) // streams)))
            held[number][told[number] + behind].append(record)
        if chance >= 0.01:
            yield record
        yield from held[number].pop(told[number], ())
    for waiting in held:
        for due in waiting.values():
            yield from due


def in_order(teller: int, seed: int = 1) -> Iterator[Record]:
    """One teller's records without end, none late and none repeated."""
    story = _TELLERS[teller % len(_TELLERS)](teller, Random(seed), START)
    yield next(story)
    for tick in count(1):
        yield story.send(START + tick * TICK)
