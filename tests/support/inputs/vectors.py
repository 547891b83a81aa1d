"""Read the conformance vectors that were computed by the dataflow engine's own logic."""

from lifecycles.pipeline.machine import Status


def status_of(text, delete_pending=False):
    phase, _, reason = text.rstrip(")").partition("(")
    return Status(phase, reason or None, delete_pending)


def expected_steps(row):
    return [row.get("ruled", {}).get(str(number), step) for number, step in enumerate(row["upstream"])]


def as_step(state, reason, delete_pending, conditions):
    """A core in the form that the vectors give after their outcome."""
    return [str(Status(state, reason)), delete_pending, *(f"{each['status']}/{each['reason']}" for each in conditions)]
