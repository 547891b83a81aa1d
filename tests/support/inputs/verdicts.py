"""Seeded sets of events that bear on verdicts: cores, policies, heartbeats and retirements. All are simulated."""

from random import Random

from lifecycles.pipeline.policy import DEFAULT_POLICY
from schemas.times import SECOND
from tests.support.inputs.events import START, at, core_event

SECONDS = 40  # within which they all happen
PIPELINES = [("a", "p"), ("a", "q"), ("b", "p")]  # engines and names
POLICIES = [
    [],
    [DEFAULT_POLICY.overridden({"pipeline": "q", "expected_cores": 3, "ready_quorum": "Percent(50)"})],
    [DEFAULT_POLICY.overridden({"engine": "a", "live_if": "Running,Pending", "live_quorum": "AtLeast(2)"})],
]
_ENGINES_OWN = ["", '{"ready_quorum": "AtLeast(1)"}', '{"live_if": ["Running"], "ready_if": ["Running", "Pending"]}']
_SOURCES = [("a", ""), ("a", "watcher"), ("b", ""), ("*", "fleet")]  # subjects and names
_RETIRABLE = [
    *("pipeline.a", "pipeline.a.g", "pipeline.a.g.p", "pipeline.b.g.p"),
    *(f"pipeline.{engine}.g.{name}.core.{core}" for engine, name in PIPELINES for core in (0, 1)),
    *("source.pipeline.a", "source.pipeline.a.watcher", "source.pipeline.b.", "source.pipeline.~2A.fleet"),
]


def _of_a_pipeline(random, second, engine, name):
    fields = {"engine": engine, "pipeline": name, "core": random.randrange(2)}
    if (chance := random.random()) < 0.08:
        return core_event(second, "PolicyObserved", **fields | {"core": None}, policy=random.choice(_ENGINES_OWN))
    if chance < 0.2:
        return core_event(second, "InstanceGone", **fields | {"core": random.choice([0, 1, None])})
    phase, reason = random.choice([*[("Running", "")] * 5, ("Stopped", ""), ("Failed", "RuntimeError")])
    expected = random.choice([*[None] * 10, 2, 3])
    return core_event(second, "PhaseObserved", **fields, phase=phase, reason=reason, expected_cores=expected)


def drawn_events(seed):
    """In no order, and some of them twice."""
    random, events = Random(seed), []

    def seconds(most):
        return [random.randrange(SECONDS) for _ in range(random.randint(0, most))]

    for engine, name in PIPELINES:
        events += [_of_a_pipeline(random, second, engine, name) for second in seconds(25)]
    for subject, source in random.sample(_SOURCES, random.randint(1, 4)):
        for second in seconds(20):
            word = {"ttl": random.choice([1, 3, 6]), "reachable": random.random() < 0.8}
            events.append({"time": at(second), "type": "Heartbeat", "engine": subject, "source": source, **word})
    targets = random.sample(_RETIRABLE, 4)
    for second in seconds(10) if seed % 3 else ():
        word = {"type": random.choice(["Retired", "Retired", "RetirementLifted"]), "message": "simulated"}
        events.append({"time": at(second), "engine": "a", "attributes": {"id": random.choice(targets)}, **word})
    events += random.sample(events, len(events) // 10)
    random.shuffle(events)
    return events


def drawn_outages(seed):
    """Phaseline's own."""
    starts = sorted(Random(seed).sample(range(0, SECONDS, 5), 4 * (seed % 2)))
    return [(START + start * SECOND, START + (start + 3) * SECOND) for start in starts]
