"""What a source's heartbeats and gaps fold to."""

import pytest

from tests.support.inputs.events import at, entities, fold

ROUTINE = "the event watch expired; changes since its last may be missing"


def said(seconds, event_type, **fields):
    return {"time": at(seconds), "type": event_type, "cluster": "c", "source": "kubernetes", **fields}


def beats(start, end, **fields):
    return [said(seconds, "Heartbeat", ttl=60, **fields) for seconds in range(start, end, 15)]


@pytest.mark.parametrize(
    ("heard", "message", "gaps"),
    [
        (beats(0, 600), ROUTINE, 0),
        (beats(0, 600), ROUTINE.replace("event", "pod"), 1),
        (beats(0, 100), ROUTINE, 1),
        (beats(0, 100) + beats(599, 600), ROUTINE, 1),
        (beats(0, 100) + beats(105, 590, reachable=False) + beats(599, 600), ROUTINE, 1),
    ],
    ids=["watching", "pods", "away", "just-back", "just-reached"],
)
def test_an_expiry_that_format_1_stored_while_it_watched_events_is_no_gap(heard, message, gaps):
    [source] = entities(fold(*heard, said(600, "WatchGap", message=message)), "source")
    assert source.detail["gaps"] == gaps
