"""One run of a plugin: its states, and the facts that its records add up to."""

from itertools import compress
from operator import attrgetter
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from lifecycles.engine.model import Effects, Sketch, clipped
from schemas.records.plugin import PluginRecord
from schemas.times import format_time

OPEN_STATES = ("queued", "selected", "scheduled", "initializing", "running")
END_STATES = ("completed", "failed")
ORDER = {state: rank for rank, state in enumerate((*OPEN_STATES, *END_STATES))}

# The start of the scheduler's reason when a goal is removed or replaced. That is no fault of the plugin.
_CANCELLATION = "Cleaning up the plugin"
_FACTS = ("job", "image", "args", "selector", "device", "pod_name", "pod_uid", "return_code", "error_log")
_facts_of = attrgetter(*_FACTS)
_NO_FACTS = dict.fromkeys(_FACTS[1:])


class Run(Struct, frozen=True, array_like=True, gc=False):
    id: str
    key: str  # empty while the run is provisional
    opened: int
    state: str = ""
    reason: str | None = None
    since: int = 0
    times: dict[str, int] = {}
    facts: dict[str, Any] = {}
    kubernetes_events: int = 0
    ahead: tuple[tuple[str, int], ...] = ()  # the reported time of each state that counts from its arrival

    @property
    def interrupted(self) -> bool:
        return self.state == "failed" and (self.reason or "").startswith(_CANCELLATION)


def _facts(run: Run, record: PluginRecord, state: str) -> dict[str, Any]:
    """The latest value that is not empty counts, until the run has ended. After that, only gaps are filled."""
    values = _facts_of(record)
    is_stated = [value not in ("", None) for value in values] if record.return_code == 0 else values
    stated = dict(compress(zip(_FACTS, values), is_stated))  # noqa: B905 (`strict` would double its cost)
    if state in END_STATES and record.message:
        stated["message"] = record.message
    if stated.items() <= run.facts.items():
        return run.facts
    stated = {name: clipped(value) if isinstance(value, str) else value for name, value in stated.items()}
    return {**stated, **run.facts} if run.state in END_STATES else {**run.facts, **stated}


def advance(run: Run, state: str, record: PluginRecord, effects: Effects) -> Run:
    """Apply a record that reports `state`. The first time seen for a state counts."""
    facts, time = _facts(run, record, state), record.time
    reason = clipped(record.reason) if record.reason else None
    if run.state in END_STATES and state in END_STATES:
        later_end = {"state": state, "reason": reason, "time": format_time(time)}
        return replace(run, facts={**facts, "later_end": later_end})
    if state in run.times:
        return replace(run, facts=facts)
    if run.times and ORDER[next(reversed(run.times))] > ORDER[state]:
        effects.illegal(f"{state} in {run.state} (run {run.key or 'without a key'})")
        return run
    times = {**run.times, state: time}
    ahead = run.ahead if record.reported == time else (*run.ahead, (state, record.reported))
    if run.state == "unknown" and state not in END_STATES:
        return replace(run, facts=facts, times=times)  # A newer run has started, so only an end can settle this one.
    return Run(run.id, run.key, run.opened, state, reason, time, times, facts, run.kubernetes_events, ahead)


def _detail(run: Run) -> dict[str, Any]:
    times, facts = run.times, run.facts
    end = times.get(run.state) if run.state in END_STATES else None
    shown_times, phase_ns, left, entered = {}, {}, "", 0
    for state, time in times.items():
        shown_times[state] = format_time(time)
        if left:
            phase_ns[left] = time - entered
        left, entered = state, time
    detail = {
        **_NO_FACTS,
        **facts,
        "interrupted": run.interrupted,
        "kubernetes_events": run.kubernetes_events,
        "times": shown_times,
        "phase_ns": phase_ns,
        "execution_ns": end - times["scheduled"] if end and "scheduled" in times else None,
        "runtime_ns": end - times["running"] if end and "running" in times else None,
    }
    detail.pop("job", None)
    return detail


def run_sketch(names: dict[str, Any], run: Run) -> Sketch:
    fields, closed = {**names, "run": run.key, "job": run.facts.get("job")}, run.state not in OPEN_STATES
    return Sketch("plugin_run", run.id, run.state, run.reason, run.since, run.opened, closed, fields, _detail, run)
