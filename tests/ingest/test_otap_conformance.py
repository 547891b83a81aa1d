"""Recordings of the real engine's status, with the verdicts that it gave at each step."""

import json
import random
from contextlib import closing
from itertools import combinations

import httpx
import pytest

from ingest.files.detection import Names, translate
from ingest.sources.otap.client import Admin
from ingest.sources.otap.collector import Poller
from ingest.sources.outbox import Outbox
from ingest.sources.position import Position
from lifecycles.shipped import SHIPPED
from query_api.verdicts.answers import Answers
from schemas.events import to_json_object
from schemas.times import parse_time
from tests.support.inputs.events import admitted
from tests.support.running.in_process import Keeper, shown
from tests.support.running.polling import MemorySink, run_until
from tests.support.running.servers import command

# From each step on, a pipeline's phase and the generation of each core. RunningAll is left out.
STATES = {
    "life-and-restart": {
        "logs": {1: "0,0", 3: "1,0", 4: "1,1", 5: "2,2", 13: "0,0"},
        "metrics": {1: "0,0", 6: "0", 7: "0,0", 8: "StoppedAll 0,0", 9: "1,1", 10: "Deleted", 11: "0,0"},
    },
    "failed-rollouts": {
        "logs": {2: "0,0", 3: "2,0", 5: "3,0", 6: "9,9"},
        "metrics": {2: "0,0"},
        "traces": {4: "Failed 0,0"},
    },
    "slow-drain": {
        "logs": {2: "Draining 0,0", 3: "StoppedAll 0,0"},
        "metrics": {2: "Draining 0,0", 3: "1,2", 4: "Draining 1,2"},
    },
    "build-failure-and-regrow": {"logs": {1: "Failed 0,0", 2: "0,1", 5: "2", 7: "3,3"}, "metrics": {1: "0,0"}},
    "resize-up": {"logs": {1: "0,0", 2: "0", 4: "0,0"}, "metrics": {1: "0", 4: "0,0"}},
    "policy-changed-live": {
        "logs": {1: "0,0", 2: "1,1", 3: "Failed 1,1"},
        "metrics": {1: "0,0", 2: "1,1", 3: "Failed 1,1"},
        "traces": {2: "0,0", 3: "Failed 0,0"},
    },
}
# The steps between which a pipeline never leaves RunningAll.
UNBROKEN = {
    "life-and-restart": {"logs": (1, 11), "metrics": (1, 7)},
    "failed-rollouts": {"logs": (2, 6), "metrics": (2, 6)},
    "slow-drain": {},
    "build-failure-and-regrow": {"logs": (2, 7), "metrics": (1, 7)},
    "resize-up": {"logs": (1, 4), "metrics": (1, 4)},
    "policy-changed-live": {"logs": (1, 2), "metrics": (1, 2)},
}
ROLLOUTS = {
    "life-and-restart": {"logs": ["completed"] * 2, "metrics": ["completed"] * 4},
    "failed-rollouts": {"logs": ["failed", "rollback_failed", "rollback_failed", "completed"], "traces": ["failed"]},
    "slow-drain": {},
    "build-failure-and-regrow": {"logs": ["completed"] * 2, "metrics": ["failed"]},
    "resize-up": {"logs": ["completed"] * 2, "metrics": ["completed"]},
    "policy-changed-live": {"logs": ["completed"], "metrics": ["completed"], "traces": ["completed"]},
}


class Recording:
    def __init__(self, folder, name):
        self.name, self.folder = name, folder / name
        self.documents = {int(file.name[:2]): json.loads(file.read_text()) for file in sorted(self.folder.iterdir())}
        lines = map(json.loads, (folder / "answers" / f"{name}.jsonl").read_text().splitlines())
        self.answers = {int(line["step"][:2]): line["answers"] for line in lines}

    def time(self, step):
        return parse_time(self.documents[step]["generatedAt"])

    def imported(self, step):
        return [event for _, event in translate(self.documents[step], Names(engine="e"))]

    def right(self, step):
        """Each pipeline that has begun by a step, as `described` gives it."""
        begun = {name: [at for at in states if at <= step] for name, states in STATES[self.name].items()}
        return {name: STATES[self.name][name][steps[-1]] for name, steps in begun.items() if steps}

    def collected(self, file):
        """Each step, with what a collector that has just been restarted sends when it is served."""
        config = None
        for step, answers in self.answers.items():
            config = answers.get("/config", {}).get("body", config)
            routes = {"/api/v1/status": self.documents.get(step), "/api/v1/config": config}
            yield step, _polled(routes, file)


def _polled(routes, file):
    def answer(request):
        if routes["/api/v1/status"] is None:
            raise httpx.ConnectError("the engine is down")
        body = routes.get(request.url.path)
        return httpx.Response(404) if body is None else httpx.Response(200, json=body)

    async def collect(outbox):
        async with httpx.AsyncClient(base_url="http://engine.invalid", transport=httpx.MockTransport(answer)) as http:
            await Poller("e", Admin(http), outbox, 60).run(False)

    sink = MemorySink()
    with closing(Position(file)) as position:
        run_until(collect(Outbox(sink, position)), sink.heartbeats)
    return [to_json_object(event) for event in sink.sent]


@pytest.fixture(params=STATES)
def recording(conformance, request):
    return Recording(conformance / "recorded" / "otap", request.param)


def histories(events):
    """The fold of each pipeline of the group `edge`, by its name."""
    streams = {}
    for event in map(admitted, events):
        if event.stream.startswith("pipeline.e.edge."):
            streams.setdefault(event.stream, {})[event.time, event.event_id] = event
    return {key.rpartition(".")[2]: SHIPPED.fold_stream(key, found.values()) for key, found in streams.items()}


def described(state):
    cores = [core for _, core in sorted(state.cores.items()) if core.phase != "Deleted"]
    generations = ",".join(str(core.serving.generation) for core in cores)
    return f"{state.aggregate.phase} {generations}".removeprefix("RunningAll").strip()


def states_at(folded, time):
    then = {name: [each for each in history if each.event.time <= time] for name, history in folded.items()}
    return {name: described(history[-1].point.state) for name, history in then.items() if history}


def assert_no_false_alarm(recording, folded):
    assert [flag for history in folded.values() for each in history for flag in each.effects.anomalies] == []
    for name, (first, last) in UNBROKEN[recording.name].items():
        moves = [move for each in folded[name] for move in each.effects.transitions if move.id.endswith(name)]
        assert [move for move in moves if recording.time(first) < move.time <= recording.time(last)] == [], name


def assert_rollouts(recording, database):
    query = "SELECT pipeline, groupArray(outcome) FROM (SELECT * FROM phaseline.rollouts ORDER BY start) GROUP BY ALL"
    assert {name: list(outcomes) for name, outcomes in database.rows(query)} == ROLLOUTS[recording.name]
    assert database.rows("SELECT count() FROM phaseline.rollouts WHERE end IS NULL OR end <= start") == [(0,)]


def test_an_import_is_right_at_every_step_then_and_afterwards(recording):
    events = {step: recording.imported(step) for step in recording.documents}
    whole = histories(event for found in events.values() for event in found)
    assert_no_false_alarm(recording, whole)
    for step in events:
        right, time = recording.right(step), recording.time(step)
        present = {name: state for name, state in right.items() if state != "Deleted"}  # No document says that.
        alone = histories(events[step])
        assert states_at(alone, time) == present, step
        assert not [each for history in alone.values() for each in history if each.effects.anomalies], step
        so_far = histories(event for at in events if at <= step for event in events[at])
        assert states_at(so_far, time).items() >= present.items(), step
        assert states_at(whole, time).items() >= present.items(), step


def test_any_two_steps_give_the_state_of_the_second(recording):
    events = {step: recording.imported(step) for step in recording.documents}
    for first, second in combinations(events, 2):
        present = {name: state for name, state in recording.right(second).items() if state != "Deleted"}
        found = states_at(histories(events[first] + events[second]), recording.time(second))
        assert found.items() >= present.items(), (first, second)


def test_the_collector_gives_the_engines_verdicts_at_every_step(recording, database, tmp_path):
    keeper, sent = Keeper(database), []
    for step, events in recording.collected(tmp_path / "position"):
        keeper.commit(*events)
        sent += events
        streams = {each.stream for each in map(admitted, sent) if each.stream.startswith("pipeline.")}
        heads = {key: SHIPPED.fold_stream(key, (e for e in map(admitted, sent) if e.stream == key)) for key in streams}
        states = {key: each[-1].point.state for key, each in heads.items()}
        answers = {probe: Answers(keeper.view, SHIPPED.judges["pipeline"], probe) for probe in ("livez", "readyz")}
        if not recording.answers[step]:
            assert not any(answers["readyz"].of_one(key, state)["passed"] for key, state in states.items())
            continue
        assert states_at(histories(sent), recording.time(step)) == recording.right(step), step
        for route, answer in recording.answers[step].items():
            match route.split("/"):
                case ["", "groups", group, "pipelines", name, probe]:
                    stream = f"pipeline.e.{group}.{name}"
                    verdict = answers[probe].of_one(stream, states[stream])
                case ["", "livez" | "readyz" as probe]:
                    verdict = answers[probe].of_many(states, {}, dict.fromkeys(states, (0, 0)))
                case _:
                    continue
            assert verdict["passed"] == (answer["status"] == 200), (step, route)
    whole = histories(sent)
    assert_no_false_alarm(recording, whole)
    assert all(states_at(whole, recording.time(step)) == recording.right(step) for step in recording.documents)
    assert_rollouts(recording, database)


@pytest.mark.parametrize("way", ["import", "collector"])
@pytest.mark.system
def test_history_is_the_same_shuffled_repeated_and_in_parts(recording, reused_history, tmp_path, way):
    if way == "import":
        parts = [recording.imported(step) for step in recording.documents]
    else:
        parts = [
            [each for each in events if each["type"] != "Heartbeat"]
            for _, events in recording.collected(tmp_path / "position")
        ]
    events, chance = [event for part in parts for event in part], random.Random(recording.name)
    database = reused_history.emptied()
    Keeper(database).commit(*events)
    assert_rollouts(recording, database)
    views = ("events", "transitions", "intervals", "entities", "rollouts")
    at_once = shown(database, *views)
    twice = chance.sample(events * 2, 2 * len(events))
    for batches in (parts[::-1], [twice[start::3] for start in range(3)]):
        keeper = Keeper(database := reused_history.emptied())
        for batch in batches:
            keeper.commit(*batch)
        assert shown(database, *views) == at_once


@pytest.mark.system
def test_a_server_shows_an_imported_recording_in_the_api_in_sql_and_in_status(conformance, launch):
    server = launch("up", "--data-dir", "data")
    recording = Recording(conformance / "recorded" / "otap", "failed-rollouts")
    for _ in range(2):
        done = command("import", recording.folder, "--engine", "e", "--url", server.url)
        assert done.returncode == 0, done.stderr
    for step, document in recording.documents.items():
        then = server.get("pipelines/e/edge/logs", at=document["generatedAt"]).json()
        generations = ",".join(str(core["generation"]) for core in then["cores"])
        assert (then["state"], then["ready"], generations) == ("RunningAll", True, recording.right(step)["logs"])
    outcomes = server.sql("SELECT outcome FROM rollouts WHERE pipeline = 'logs' ORDER BY start")
    assert [outcome for (outcome,) in outcomes] == ROLLOUTS[recording.name]["logs"]
    status = " ".join(command("status", "e/edge/traces", "--url", server.url).stdout.split())
    assert "last rollout: generation 0" in status and ", failed after" in status
    assert server.differences() == []
