"""A pipeline's last rollout, read from its timeline."""

from lifecycles.pipeline.statements import POLLED
from phaseline.commands.shared.fetcher import Fetcher, Item
from schemas.times import HOUR, parse_time

_OPENERS = ("UpdateAdmitted", "GenerationSelected")
# What a core's last such event means. The first that any core has speaks for the rollout.
_OUTCOMES = {
    "RollbackFailed": "rollback failed",
    "UpdateFailed": "rolling back",
    "UpdateAdmitted": "under way",
    "RollbackComplete": "rolled back",
    "UpdateApplied": "applied",
    "GenerationSelected": "applied",
}
_REPORTED = {"completed": "applied", "failed": "failed", "rollback_failed": "rollback failed"}


async def last_rollout(fetcher: Fetcher, pipeline: Item) -> Item | None:
    """The last rollout that was reported as one, or else the last that the events of the cores show."""
    for event in (await fetcher.last_events(pipeline["id"], 10, type="RolloutStarted,RolloutEnded"))["items"]:
        if not event["anomalies"]:
            has_ended = event["type"] == "RolloutEnded"
            return {
                "start": event.get("attributes", {}).get("started", event["time"]),
                "end": event["time"] if has_ended else None,
                "outcome": _REPORTED[event["reason"]] if has_ended else "under way",
                "generation": event.get("generation", 0),
                "error": error_of(event),
            }
    return await _last_of_the_cores(fetcher, pipeline)


async def _last_of_the_cores(fetcher: Fetcher, pipeline: Item) -> Item | None:
    """Goes back until a core's start has been passed, or until nothing happened for an hour."""
    events: list[Item] = []
    started: set[int | None] = set()
    for event in (await fetcher.last_events(pipeline["id"], 5000, type=",".join(_OUTCOMES)))["items"]:
        # The reader of an engine's status also states the serving generation when nothing was rolled out.
        if event["anomalies"] or (event.get("source") == POLLED and not event.get("generation")):
            continue
        if event.get("core") in started or (
            events and parse_time(events[-1]["time"]) - parse_time(event["time"]) > HOUR
        ):
            break
        events.append(event)
        if event["type"] in _OPENERS:
            started.add(event.get("core"))
    if not events:
        return None
    last_types = {event.get("core"): event["type"] for event in reversed(events)}.values()
    outcome = next(said for event_type, said in _OUTCOMES.items() if event_type in last_types)
    failures = [event for event in events if event["type"].endswith("Failed")]
    return {
        "start": events[-1]["time"],
        "end": None if outcome in ("under way", "rolling back") else events[0]["time"],
        "outcome": outcome,
        "generation": events[0].get("generation", 0),
        "error": next(filter(None, map(error_of, reversed(failures))), None),
    }


def error_of(event: Item) -> str | None:
    message: str | None = event.get("error", {}).get("message") or event.get("message")
    return message
