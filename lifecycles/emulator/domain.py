"""What the rest of Phaseline knows about emulators."""

from importlib.resources import files

from lifecycles.catalog import Column, Domain
from lifecycles.emulator.findings import hosts, pools, runs
from lifecycles.emulator.findings.lookups import lookups
from lifecycles.emulator.host import HOSTS
from lifecycles.emulator.pool import POOLS
from lifecycles.emulator.workflow import WORKFLOW
from schemas.versions import NEWEST

_EVENT_COLUMNS = [
    Column("workflow_id", "String", "Emulator runs and pools, with their parts: the workflow"),
    Column("run_id", "String", "Emulator runs and their parts: the run"),
]
_NAME_COLUMNS = [
    Column("workflow_id", "String", "Emulator runs and pools, with their parts: the workflow"),
    Column("run_id", "String", "Emulator runs and their parts: the run"),
]

EMULATORS = Domain(
    NEWEST["emulator"],
    [WORKFLOW, POOLS, HOSTS],
    rules=[*runs.RULES, *pools.RULES, *hosts.RULES],
    lookups=lookups,
    event_columns=_EVENT_COLUMNS,
    name_columns=_NAME_COLUMNS,
    views=files(__package__) / "views.sql",
)
