"""Every applicable row of the engine's vectors. Where a ruling changes a row, the ruling counts."""

import pytest

from lifecycles.pipeline.aggregate import aggregate
from lifecycles.pipeline.machine import step
from lifecycles.pipeline.policy import DEFAULT_POLICY
from lifecycles.pipeline.state import Pipeline
from lifecycles.pipeline.verdicts import PipelineJudge
from lifecycles.verdicts.policy import PROBES
from tests.support.inputs.events import core_event, entities, fold
from tests.support.inputs.vectors import as_step, expected_steps, status_of


def statuses(row):
    return [status_of(text) for text, number in row["cores"].items() for _ in range(number)]


def test_transitions(vectors):
    rows = [row for row in vectors("transitions.jsonl") if "ruled" in row["reachable"]]
    assert len(rows) > 300
    for row in rows:
        expected = row.get("ruled", row["upstream"])
        after = None if expected["outcome"] == "invalid" else status_of(expected["phase"], expected["delete_pending"])
        assert step(status_of(row["phase"], row["delete_pending"]), row["event"]) == after, row


def test_sequences(vectors):
    rows = vectors("sequences.jsonl")
    assert len(rows) >= 200
    for row in rows:
        folded = fold(*(core_event(second, event) for second, event in enumerate(row["events"])))
        for number, (outcome, *expected) in enumerate(expected_steps(row)):
            [core] = entities(folded[: number + 1], "core")
            got = as_step(core.state, core.reason, core.fields["delete_pending"], core.detail["conditions"])
            assert got == expected, (row["id"], number)
            assert bool(folded[number].effects.anomalies) == (outcome == "invalid"), (row["id"], number)


def test_aggregates(vectors):
    rows = [row for row in vectors("aggregate.jsonl") if not row.get("legacy")]
    assert len(rows) > 800
    for row in rows:
        total = aggregate(statuses(row))
        assert {"phase": total.phase, **total.detail} == row.get("ruled", row["upstream"]), row


def test_probes(vectors):
    rows = vectors("probes.jsonl")
    assert len(rows) >= 1000
    for row in rows:
        if any(isinstance(value, dict) and value.get("Percent", 0) > 100 for value in row["policy"].values()):
            with pytest.raises(ValueError, match="can never be met"):
                DEFAULT_POLICY.overridden(row["policy"])
            continue
        events = [
            core_event(0, "PhaseObserved", core, phase=status.phase, reason=status.reason)
            for core, status in enumerate(statuses(row))
        ]
        pipeline = fold(*events)[-1].point.state if events else Pipeline()
        policy = DEFAULT_POLICY.overridden(row["policy"])
        verdicts = [
            PipelineJudge().verdict("pipeline.e.g.p", pipeline, policy, probe, "good", {}).passed for probe in PROBES
        ]
        assert verdicts == [row["live"], row["ready"]], row
