"""A plugin's stream: one plugin on one node under one goal, and its runs."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from lifecycles.engine.model import INTERRUPTED, Effects, Entity, Kind, Lifecycle, Sketch, clipped, ranked
from lifecycles.plugin.joins import CANCELLED, plugin_under_goal, run_under_goal
from lifecycles.plugin.runs import END_STATES, OPEN_STATES, ORDER, Run, advance, run_sketch
from schemas.events import digest_of
from schemas.keys import entity_id, stream_names
from schemas.records.plugin import PluginRecord
from schemas.times import MINUTE, SECOND, format_time, parse_time

NAMES = ("node", "goal", "plugin")
LEGACY_TYPES = {"promoted": "queued", "launched": "scheduled", "complete": "completed"}
_STARTS = ("queued", "selected", "scheduled")
_RANKS = ranked(
    ["registered", "queued", "promoted", "selected", "scheduled", "launched", "initializing", "running",
     "completed", "complete", "failed", "event"]
)  # fmt: skip

# The scheduler announces one Pod twice, microseconds apart. It starts runs at most every ten seconds.
_TWIN_WINDOW = SECOND
# What the state remembers of closed runs, newest first. Their last form stays in history.
KEPT_ENDED_RUNS = 2
KEPT_UNKNOWN_RUNS = 8
KEPT_KEYS = 32
# A plugin may rightly stay queued or running for weeks.
_STUCK_AFTER = {"selected": 10 * MINUTE, "scheduled": 30 * MINUTE, "initializing": 60 * MINUTE}


class Summary(Struct, frozen=True, array_like=True, gc=False):
    """The plugin itself, across its runs."""

    opened: int
    since: int
    state: str = "inactive"
    reason: str | None = None
    job: str | None = None
    image: str | None = None
    run: str | None = None
    last_outcome: str | None = None
    last_success: int | None = None
    consecutive_failures: int = 0


class Plugin(Struct, frozen=True, array_like=True, gc=False):
    summary: Summary | None = None
    runs: tuple[Run, ...] = ()  # newest first; at most one is open
    pruned_keys: tuple[str, ...] = ()

    @property
    def open_run(self) -> Run | None:
        for run in self.runs:
            if run.state in OPEN_STATES:
                return run
        return None


@lru_cache(maxsize=1 << 17)
def _names(stream: str) -> dict[str, Any]:
    return dict(zip(NAMES, stream_names(stream), strict=True))


def _plugin_detail(summary: Summary) -> dict[str, Any]:
    return {
        "run": summary.run,
        "image": summary.image,
        "last_outcome": summary.last_outcome,
        "last_success": summary.last_success and format_time(summary.last_success),
        "consecutive_failures": summary.consecutive_failures,
    }


def _plugin_sketch(stream: str, summary: Summary) -> Sketch:
    state, reason, fields = summary.state, summary.reason, {**_names(stream), "job": summary.job}
    return Sketch(
        "plugin", stream, state, reason, summary.since, summary.opened, False, fields, _plugin_detail, summary
    )


def _entities(stream: str, plugin: Plugin) -> Iterator[Entity]:
    if plugin.summary:
        yield _plugin_sketch(stream, plugin.summary).in_full()
    for run in plugin.runs:
        yield run_sketch(_names(stream), run).in_full()


def _is_twin(run: Run, state: str, record: PluginRecord) -> bool:
    """By the producer's clock: if it is fast, arrivals say nothing of how far apart two records were made."""
    return abs(record.reported - dict(run.ahead).get(state, run.times.get(state, run.since))) < _TWIN_WINDOW


def _starts_anew(run: Run, state: str, record: PluginRecord) -> bool:
    """Whether a start that names no known run begins another one, rather than continuing the open one."""
    if state not in _STARTS or ORDER[state] > ORDER[run.state]:
        return False
    repeats_live_pod = state == "scheduled" and record.pod_status == "Running"
    return not repeats_live_pod and not (state in run.times and _is_twin(run, state, record))


def _run_for(plugin: Plugin, state: str, record: PluginRecord) -> Run | None:
    """The run that a record belongs to, if it is not the first record of a new one."""
    for run in plugin.runs:
        if record.run and run.key == record.run:
            return run
    current = plugin.open_run
    if current is None and plugin.runs and not record.run and state in END_STATES:
        return plugin.runs[0] if _is_twin(plugin.runs[0], plugin.runs[0].state, record) else None
    if current is None or (record.run and (current.key or state == "event")):
        return None
    return None if _starts_anew(current, state, record) else current


def _new_run(stream: str, record: PluginRecord) -> Run:
    if record.run:
        return Run(entity_id(stream, "run", record.run), record.run, record.time)
    # Named for the event that opens it, since two can open at one instant.
    opener = record.event_id or digest_of(record)
    return Run(entity_id(stream, "keyless-run", f"{record.reported}-{opener}"), "", record.time)


def _surplus(runs: Sequence[Run]) -> list[Run]:
    ended = [run for run in runs if run.state in END_STATES][KEPT_ENDED_RUNS:]
    return ended + [run for run in runs if run.state == "unknown"][KEPT_UNKNOWN_RUNS:]


def _pruned(stream: str, plugin: Plugin, effects: Effects) -> Plugin:
    if not (dropped := {run.id: run.key for run in _surplus(plugin.runs)}):
        return plugin
    effects.forgotten = [run_sketch(_names(stream), run) for run in plugin.runs if run.id in dropped]
    keys = (*filter(None, dropped.values()), *plugin.pruned_keys)[:KEPT_KEYS]
    return Plugin(plugin.summary, tuple([run for run in plugin.runs if run.id not in dropped]), keys)


def _summarize(before: Summary | None, current: Run | None, closed: Run | None, record: PluginRecord) -> Summary:
    was = before or Summary(record.time, record.time)
    state, reason = (current.state, current.reason) if current else ("inactive", None)
    outcome, success, failures = was.last_outcome, was.last_success, was.consecutive_failures
    if closed:
        outcome = "interrupted" if closed.interrupted else closed.state
        success = closed.since if outcome == "completed" else success
        failures = 0 if outcome == "completed" else failures + (outcome == "failed")
    since = was.since if state == was.state and reason == was.reason else record.time
    job, image, run = record.job or was.job, clipped(record.image) or was.image, current.key if current else None
    return Summary(was.opened, since, state, reason, job, image, run, outcome, success, failures)


def _reported(stream: str, was: Summary | None, summary: Summary, effects: Effects) -> Summary:
    if summary != was:
        stay = (was.state, was.reason, was.since, False) if was else None
        effects.changed(_plugin_sketch(stream, summary), stay, renamed=was is not None and was.job != summary.job)
    return summary


def _changed_runs(
    stream: str, plugin: Plugin, state: str, record: PluginRecord, effects: Effects
) -> list[tuple[Run | None, Run]]:
    """Each run that a record touches, before and after."""
    if state == "registered" or (record.run and record.run in plugin.pruned_keys):
        return []
    run = _run_for(plugin, state, record)
    if state == "event":  # Only detail: it never opens or adopts a run.
        return [(run, replace(run, kubernetes_events=run.kubernetes_events + 1))] if run else []
    if run:
        return [(run, advance(run if run.key else replace(run, key=record.run), state, record, effects))]
    changes: list[tuple[Run | None, Run]] = []
    if (older := plugin.open_run) and state in OPEN_STATES:
        changes.append((older, replace(older, state="unknown", reason="a newer run started", since=record.time)))
    effects.assumed = len(changes) + (state != "queued")  # the older run's end, and this one's beginning
    return [*changes, (None, advance(_new_run(stream, record), state, record, effects))]


def _apply(stream: str, before: Plugin, record: PluginRecord) -> tuple[Plugin, Effects]:
    effects = Effects()
    if record.type not in _RANKS:
        effects.unknown_type(record.type)
        return before, effects
    state = LEGACY_TYPES.get(record.type, record.type)

    runs, closed = list(before.runs), None
    for old, new in _changed_runs(stream, before, state, record, effects):
        # Reported even when nothing changed, so that the record is on the run's timeline.
        sketch = run_sketch(_names(stream), new)
        if old:
            renamed = old.key != new.key or old.facts.get("job") != new.facts.get("job")
            effects.changed(sketch, (old.state, old.reason, old.since, old.state not in OPEN_STATES), renamed)
            runs[runs.index(old)] = new
        else:
            effects.changed(sketch, None)
            runs.insert(0, new)
        if sketch.closed and (old is None or old.state != new.state):
            closed = new
    after = Plugin(before.summary, tuple(runs), before.pruned_keys)
    if closed:
        after = _pruned(stream, after, effects)
    if state == "event":
        return after, effects

    was, current = before.summary, after.open_run
    if was and current and was.state == current.state and closed and closed.state == "unknown":
        # Without a break between two runs in one state, the plugin's `since` would stay that of the older.
        was = _reported(stream, was, _summarize(was, None, closed, record), effects)
    summary = _reported(stream, was, _summarize(was, current, closed, record), effects)
    return Plugin(summary, after.runs, after.pruned_keys), effects


def _with_beginnings(plugin: Plugin, known: Plugin) -> Plugin:
    if plugin.summary and known.summary:
        return replace(plugin, summary=replace(plugin.summary, opened=known.summary.opened))
    return plugin


def _failing(plugin: Entity) -> tuple[str, int] | None:
    """Since its last success, as the time of its first failure is not kept."""
    detail = plugin.detail
    is_over = detail.get("withdrawn") or (plugin.state == "inactive" and detail["last_outcome"] != "failed")
    if is_over or not detail["consecutive_failures"]:
        return None
    return "last run failed", parse_time(detail["last_success"]) if detail["last_success"] else plugin.opened


PLUGIN = Lifecycle(
    name="plugin",
    names=NAMES,
    topic="plugin",
    kinds=[
        Kind(
            "plugin",
            "plugins",
            ["inactive", *OPEN_STATES],
            ["job"],
            open_while_evicted=True,
            join=plugin_under_goal,
            ailment=_failing,
            shown_as=["node", "plugin"],
            routed_by=["node", "plugin"],
        ),
        Kind(
            "plugin_run",
            "plugin-runs",
            [*ORDER, "unknown", CANCELLED],
            fields=["run", "job"],
            moves={state: [*ORDER, "unknown", CANCELLED][ORDER[state] + 1 :] for state in OPEN_STATES}
            | {"unknown": END_STATES},
            illegal_wording=r"(?P<state>\w+) in (?P<previous>\w+) \(run (?P<run>.*)\)$",
            ends=[*END_STATES, "unknown", CANCELLED],
            listed_from_history=True,
            routed_by=["node", "plugin"],
            found_by=["run"],
            shown_as=["node", "plugin", "run"],
            flags=[INTERRUPTED],
            stuck_after=_STUCK_AFTER,
            join=run_under_goal,
            joined_states=["unknown", CANCELLED],
            open_states=OPEN_STATES,
        ),
    ],
    initial=Plugin(),
    ranks=_RANKS,
    apply=_apply,
    entities=_entities,
    closed=lambda plugin: plugin.open_run is None,
    may_be_large=lambda _: False,  # It has a few runs, whose texts are clipped.
    version=2,
    with_beginnings=_with_beginnings,
)
