"""A declaration, a changed one under which the same events give other states, and simulated events for both."""

from random import Random

from tests.support.inputs.events import at

JOB = {
    "name": "job",
    "names": ["repo", "number"],
    "fields": ["branch"],
    "states": {"queued": {"next": ["running"]}, "running": {"next": ["done"]}, "done": {"end": True}},
}
# An end may open again, a type that was unknown has a state, and there is a further field.
CHANGED_JOB = JOB | {
    "fields": ["branch", "runner"],
    "states": {
        "queued": {"next": ["running"]},
        "running": {"next": ["done", "failed"]},
        "done": {"end": True, "next": ["queued"]},
        "failed": {"end": True, "on": ["crashed"], "tone": "bad"},
    },
}
STORE = {
    "name": "store",
    "names": ["store"],
    "member": "till",
    "states": {"online": {}, "offline": {"tone": "bad"}},
    "probes": {"ready_if": ["online"]},
}


def job_event(second, event_type, number=1, lifecycle="job", **fields):
    names = {"repo": "r", "number": str(number)}
    return {"time": at(second), "type": event_type, "lifecycle": lifecycle, "names": names, "fields": fields}


def till_event(second, event_type, till="t1"):
    return {"time": at(second), "type": event_type, "lifecycle": "store", "names": {"store": "s", "till": till}}


def job_events(seconds, jobs):
    """One for each job in each of these seconds."""
    types, random = ["queued", "running", "done", "crashed"], Random(seconds[0])
    return [
        job_event(second, random.choices(types, [5, 5, 5, 1])[0], number, branch="main", runner=f"r{second % 3}")
        for second in seconds
        for number in range(jobs)
    ]
