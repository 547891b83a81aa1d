"""The health policies that `collect otap` reports, against a stand-in engine."""

import json

from ingest.sources.otap.policies import health_policy
from tests.support.inputs.events import anomalies

HALF = {"ready_quorum": {"Percent": 50}}


def test_the_nearest_health_block_wins_whole_and_nothing_else_is_taken():
    def scope(health, **more):
        return {"policies": {"health": {**health, "note": "hunter2"}, "token": "hunter2"}, **more}

    group = scope({"live_if": ["Running"]}, pipelines={"own": scope({}), "plain": {"policies": None}})
    config = scope(HALF, groups={"g": group}, engine={"observability": {"pipeline": scope({"ready_if": []})}})
    names = [("g", "own"), ("g", "plain"), ("other", "p"), ("system", "observability")]
    found = [json.loads(health_policy(config, *each)) for each in names]
    assert found == [{}, {"live_if": ["Running"]}, HALF, {"ready_if": []}]
    assert health_policy([], "g", "p") == ""


def policies(watch):
    """Each pipeline's `ready_quorum`, or None for the default."""
    states = {stream.rpartition(".")[2]: folded[-1].point.state for stream, folded in watch.folded().items()}
    return {name: json.loads(state.policy or "{}").get("ready_quorum") for name, state in states.items()}


def change_the_policy_live(otap):
    otap.config["policies"] = {"health": {"ready_quorum": {"AtLeast": 1}}}
    otap.begin_rollout(1)
    otap.start(generation=1)
    otap.active_generation = 1
    otap.end_rollout()
    otap.begin_rollout(0, "g:new")
    otap.start(pipeline="g:new")
    otap.end_rollout(pipeline="g:new")


def test_the_policy_of_the_engines_start_holds_until_it_restarts(otap, watch):
    otap.config["policies"] = {"health": HALF}
    otap.start()
    watch.poll()
    change_the_policy_live(otap)
    watch.poll()
    assert policies(watch) == {"p": {"Percent": 50}, "new": None}
    otap.restart()
    otap.start()
    otap.start(pipeline="g:new")
    otap.fails["/api/v1/config"] = 500
    assert "PolicyObserved" not in watch.poll()
    otap.fails.clear()
    watch.poll()
    assert policies(watch) == {"p": {"AtLeast": 1}, "new": {"AtLeast": 1}}


def test_a_collector_that_lost_its_position_does_not_replace_the_policy_of_the_start(otap, watch):
    otap.config["policies"] = {"health": HALF}
    otap.start()
    watch.poll()
    change_the_policy_live(otap)
    watch.file.unlink()
    watch.poll()
    assert policies(watch) == {"p": {"Percent": 50}, "new": None}


def test_a_restart_is_noticed_when_a_rollout_follows_it_before_the_next_poll(otap, watch):
    def start_both():
        otap.start()
        otap.start(pipeline="system:observability")

    start_both()
    watch.poll()
    change_the_policy_live(otap)
    watch.poll()
    otap.restart()
    start_both()
    del otap.instances["g:p", 0, 0]
    change_the_policy_live(otap)
    watch.poll()
    assert policies(watch)["p"] == {"AtLeast": 1}


def test_a_pipeline_that_is_launched_after_the_first_poll_has_its_policy(otap, watch):
    otap.config["groups"] = {"g": {"pipelines": {"p": {"policies": {"health": {"ready_quorum": {"Percent": 200}}}}}}}
    watch.poll()
    otap.start()
    watch.poll()
    assert "Percent(200)" in anomalies(watch.history)[0]
