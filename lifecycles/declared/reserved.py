"""The words that Phaseline uses itself, and that a declaration therefore cannot. A test holds them to the API."""

from collections.abc import Iterable

from lifecycles.catalog import Catalog
from schemas.records.base import HEARTBEAT, RETIREMENT_LIFTED, SILENCE_LIFTED, SILENCE_SET, WATCH_GAP
from schemas.records.declared import DeclaredRecord
from schemas.versions import TRANSITIONS


def _each(use: str, words: str | Iterable[str]) -> dict[str, str]:
    return dict.fromkeys(words.split() if isinstance(words, str) else words, use)


TYPES = {each.lower() for each in (HEARTBEAT, WATCH_GAP, RETIREMENT_LIFTED, SILENCE_SET, SILENCE_LIFTED)}

# Names and fields stand beside these, as keys of an item, as parameters and as columns.
FIELDS = {
    **_each("a column in SQL", "stream"),
    **_each("a key of a finding", "key rule raised silenced evidence caused_by explains explained"),
    **_each("a key of /stats/states", "entered ended time_ns p50_ns p95_ns p99_ns"),
    **_each("a key of intervals or transitions", "start end duration_ns estimated previous event_type"),
    **_each("a parameter of lists", "from to at order total limit cursor q interrupted label failing"),
    **_each("a parameter of /events or /stats/states", "topic group_by step"),
    **_each("a field of every event", DeclaredRecord.__struct_fields__),
    **_each("a key of every entity", "kind id state reason since opened closed detail retired live ready stale"),
    **_each("a key of a pipeline", "conditions"),
}
# Verdicts show a stream's names, and none of its fields.
NAMES = {
    **_each("a key of a verdict", "probe status passed last_heard counts freshness"),
    **_each("a setting of `probes`", "live_if ready_if live_quorum ready_quorum objective"),
    **_each("a key of /availability", "passed_ns failed_ns unknown_ns ratio outages budget_left"),
    **_each("a key of /availability", "mean_outage_ns longest_outage_ns"),
    **FIELDS,
}
_ROUTES = """
    availability causes changes dead_letters entities events finding findings intervals lifecycles livez overview
    readyz refolds silences stats timeline verdicts
"""
_VIEWS = "container_exits emulator_runs plugin_runs pod_runs pod_troubles private rollouts state_at verdict_intervals"


def names_in_use(shipped: Catalog) -> dict[str, str]:
    """Those that no declared kind can have, each with its use."""
    return {
        **_each("a view in SQL", _VIEWS),
        **_each("a route", _ROUTES),
        **_each("a route", [kind.route.replace("-", "_") for _, kind in shipped.kinds.values()]),
        **_each("a topic", [*shipped.schemas, TRANSITIONS.topic, "changelog"]),
        **_each("a built-in kind", [*shipped.lifecycles, *shipped.finding_kinds]),
    }
