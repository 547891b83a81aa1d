"""What the rest of Phaseline knows about plugins."""

from importlib.resources import files

from lifecycles.catalog import Column, Domain
from lifecycles.plugin import findings
from lifecycles.plugin.goals import SCHEDULER
from lifecycles.plugin.lifecycle import PLUGIN
from lifecycles.plugin.links import goal_of, linked
from schemas.versions import NEWEST

_EVENT_COLUMNS = [
    Column("node", "String", "Plugin events: the vsn. Pod snapshots: the Kubernetes node"),
    Column("goal", "String", "Plugin events: the goal"),
    Column("plugin", "String", "Plugin events: the plugin"),
    Column("run", "String", "Plugin events: the run key, if the record had one"),
]
_NAME_COLUMNS = [
    Column("node", "String", "Goals, plugins and runs: the vsn. Pods: the Kubernetes node"),
    Column("goal", "String", "Goals, plugins and runs: the goal"),
    Column("plugin", "String", "Plugins and runs: the plugin"),
    Column("run", "String", "Runs: the key, or empty if no record gave one"),
    Column("job", "String", "Plugins and runs: the job, where known"),
]

PLUGINS = Domain(
    NEWEST["plugin"],
    [PLUGIN, SCHEDULER],
    links={"plugin_run": linked, "pod": linked},
    aliases={"plugin": goal_of, "plugin_run": goal_of},
    rules=findings.RULES,
    lookups=findings.lookups,
    finding_kinds=[findings.NODE_KIND],
    event_columns=_EVENT_COLUMNS,
    name_columns=_NAME_COLUMNS,
    views=files(__package__) / "views.sql",
    joins=files(__package__) / "joins.sql",
)
