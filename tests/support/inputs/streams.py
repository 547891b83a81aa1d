"""Hypothesis strategies for the events of one stream of each lifecycle, all within 30 seconds."""

from hypothesis import strategies as st

from lifecycles.emulator.pool import POOLS
from lifecycles.emulator.workflow import WORKFLOW
from lifecycles.pipeline.machine import EVENT_TYPES
from lifecycles.plugin.runs import ORDER
from tests.support.inputs import pods
from tests.support.inputs.events import at, core_event, emulator_event, host_snapshot, plugin_event, pool_event

TIES = {
    "seconds": st.integers(0, 25),
    "sequence": st.sampled_from([0, 0, 0, 1]),
    "event_id": st.sampled_from(["", "", "x"]),
}
CORE_EVENTS = st.builds(
    core_event,
    event_type=st.sampled_from(
        [
            *EVENT_TYPES,
            *["Admitted", "Ready"] * 6,
            "PhaseObserved",
            "GenerationSelected",
            "InstanceReset",
            "EngineStarted",
            "InstanceGone",
            "?",
        ]
    ),
    core=st.sampled_from([0, 0, 1, None]),
    generation=st.integers(0, 4),
    phase=st.sampled_from(["Running", "Stopped"]),
    expected_cores=st.sampled_from([None, None, 3]),
    **TIES,
)
PLUGIN_EVENTS = st.builds(
    plugin_event,
    event_type=st.sampled_from([*ORDER, "launched", "event", "registered", "?"]),
    run=st.sampled_from(["", "", *"abcdef"]),
    reason=st.sampled_from(["", "Error"]),
    device=st.sampled_from(["", "d1", "d2"]),
    **TIES,
)
CONTAINERS = st.one_of(
    st.builds(pods.running, st.integers(2, 25), st.sampled_from("ab")),
    st.builds(
        pods.ended, st.integers(2, 9), st.integers(9, 25), st.sampled_from([0, 1]), st.sampled_from([None, "OOMKilled"])
    ),
    st.just(pods.waiting("CrashLoopBackOff")),
)
SNAPSHOTS = st.builds(
    pods.pod,
    st.integers(1, 30),
    st.sampled_from(["Pending", *["Running"] * 6, "Succeeded", "Failed"]),
    st.lists(CONTAINERS, max_size=2),
    metadata=st.sampled_from([None, None, pods.deleting(12)]),
)
POD_EVENTS = st.one_of(
    st.builds(pods.changed, st.sampled_from(["ADDED", "MODIFIED", "MODIFIED", "DELETED"]), SNAPSHOTS),
    st.builds(pods.k8s_event, st.sampled_from("xy"), st.just("BackOff"), st.integers(0, 25), st.integers(1, 5)),
    st.just({"time": at(15), "type": "PodVanished", "cluster": "c", "uid": "u1"}),
).map(lambda value: pods.as_events(value)[0])
WORKFLOW_EVENTS = st.builds(
    emulator_event,
    event_type=st.sampled_from([*WORKFLOW.ranks, *["run.closed"] * 3]),
    run_id=st.sampled_from(["", *"aaabcd"]),
    avd=st.sampled_from(["", "1", "2"]),
    serial=st.sampled_from(["", "s"]),
    phase=st.sampled_from(["queued", "running", "cleanup"]),
    outcome=st.just("failed"),
    step=st.sampled_from(["stop-recording:s", "stop-emulator:s"]),
    record_id=st.sampled_from("xy"),
    **TIES,
)
POOL_EVENTS = st.builds(
    pool_event,
    event_type=st.sampled_from([*POOLS.ranks, *["lease.requested", "lease.granted"] * 3]),
    lease=st.sampled_from(["", *"abcd"]),
    holder_run_id=st.sampled_from("xyz"),
    outcome=st.sampled_from(["", "", "expired"]),
    capacity=st.sampled_from([None, 1]),
    timeout_ms=st.just(3000),
    **TIES,
)
HOST_EVENTS = st.builds(
    host_snapshot, st.integers(0, 25), st.sampled_from("ab"), st.sampled_from("cd"), ok=st.booleans()
)
STREAMS = {
    "pipeline": (CORE_EVENTS, "e"),
    "plugin": (PLUGIN_EVENTS, "N1"),
    "pod": (POD_EVENTS, "c"),
    "workflow": (WORKFLOW_EVENTS, "ns"),
    "pool": (POOL_EVENTS, "ns"),
    "host": (HOST_EVENTS, "h"),
}
