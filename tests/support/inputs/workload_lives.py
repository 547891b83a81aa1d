"""Lives of workloads and nodes: one that is told, and seeded ones. All are simulated."""

from random import Random

from lifecycles.kubernetes.verdicts import DEFAULT_POLICY
from tests.support.inputs.events import at
from tests.support.inputs.pods import as_events, condition
from tests.support.inputs.workloads import cron_job, deployment, event_about, job, node, stateful_set, template

SECONDS = 40  # within which the drawn ones happen
STREAMS = [f"workload.c.ns.{kind}.{name}.u-{name}" for kind, name in (("Deployment", "web"), ("StatefulSet", "db"))]
POLICIES = [
    [],
    [DEFAULT_POLICY.overridden({"name": "web", "ready_quorum": "Percent(50)", "ready_if": "available"})],
    [DEFAULT_POLICY.overridden({"live_quorum": "AtLeast(2)", "expected_pods": 2})],
]
_SOURCES = [("c", "collector"), ("c", "second"), ("*", "fleet")]  # clusters and names
_RETIRABLE = [*STREAMS, "workload.c", "workload.c.ns", "source.kubernetes.workload~2Fc.collector"]


def progress(second, reason="ReplicaSetUpdated", available="True"):
    status = "False" if reason == "ProgressDeadlineExceeded" else "True"
    progressing = {**condition("Progressing", second, status, reason), "message": f"{reason} in words"}
    return [condition("Available", 0 if available == "True" else second, available), progressing]


def gone(value):
    return {"type": "DELETED", "object": value}


def rollouts_of_each_outcome():
    """Of one Deployment. Each snapshot's second is its resourceVersion."""

    def step(second, generation, image, reason=None, **more):
        under_way = {"updatedReplicas": 1, "replicas": 4, "conditions": progress(second, reason)} if reason else {}
        return deployment(second, second, image=image, generation=generation, **under_way | more)

    moving, stalled = "ReplicaSetUpdated", "ProgressDeadlineExceeded"
    limited = {"template": template("app:5", resources={"limits": {"cpu": "1"}})}
    events = as_events(
        step(1, 1, "app:1"),
        step(5, 2, "app:1", desired=5),
        step(10, 3, "app:2", observedGeneration=2),
        step(11, 3, "app:2", moving),
        step(15, 3, "app:2"),
        step(20, 4, "bad", moving),
        step(25, 4, "bad", stalled),
        step(30, 5, "app:2", moving),
        step(32, 5, "app:2"),
        step(40, 6, "app:3", moving),
        step(42, 7, "app:4", moving),
        step(45, 7, "app:4", stalled),
        step(50, 8, "app:5", moving, spec=limited),
        deployment(12, 55, image="late", generation=3),
    )
    return [{**each, "seen_by": "watch"} for each in events]


def _snapshots(random, second, version):
    desired = random.choice([0, 2, 3, 3])
    ready = random.choice([desired, random.randint(0, desired)])
    counts = {"desired": desired, "readyReplicas": ready, "availableReplicas": random.randint(0, ready)}
    counts |= {"image": random.choice(["app:1", "app:2"]), "updatedReplicas": random.choice([desired, 0])}
    reason = random.choice(["NewReplicaSetAvailable", "ReplicaSetUpdated", "ProgressDeadlineExceeded"])
    end = random.choice([None, "Complete", "Failed", "Failed"])
    return [
        deployment(version, second, **counts, conditions=progress(second, reason, random.choice(["True", "False"]))),
        stateful_set(version, second, **counts),
        job(version, second, f"backup-{version}", end, "backup"),
        cron_job(version, second, spec={"suspend": random.random() < 0.3}),
        node(version, second, ready=random.choice(["True", "False", "Unknown"]), unschedulable=random.random() < 0.3),
        event_about("Deployment", "web", "ScalingReplicaSet", second),
        event_about("Node", "n1", "Rebooted", second, uid="n1"),
    ]


def drawn_events(seed):
    """In no order, and some of them twice. A few snapshots are dated after newer ones."""
    random, values = Random(seed), []
    for version, second in enumerate(sorted(random.choices(range(SECONDS), k=20)), 10):
        values += random.sample(_snapshots(random, second, version - 5 * (random.random() < 0.1)), 4)
    if seed % 2:
        values.append(gone(stateful_set(99, SECONDS - 5)))
    events = as_events(*values)
    for each in events:
        each["seen_by"] = ("watch", "", "watch", "list")[each.get("sequence", 0) % 4]
    for cluster, source in random.sample(_SOURCES, random.randint(1, 3)):
        for second in random.sample(range(SECONDS), 12):
            word = {"ttl": random.choice([1, 3, 6]), "reachable": random.random() < 0.7, "source": source}
            watches = random.choice(["workload", "workload", "node", ""])
            events.append({"time": at(second), "type": "Heartbeat", "cluster": cluster, "watches": watches, **word})
    for second in random.sample(range(SECONDS), 6) if seed % 3 else ():
        word = {"type": random.choice(["Retired", "Retired", "RetirementLifted"]), "message": "simulated"}
        events.append({"time": at(second), "cluster": "c", "attributes": {"id": random.choice(_RETIRABLE)}, **word})
    events += random.sample(events, len(events) // 10)
    random.shuffle(events)
    return events
