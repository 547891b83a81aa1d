"""What the rest of Phaseline knows about pipelines."""

from collections.abc import Sequence
from importlib.resources import files

from lifecycles.catalog import Column, Domain
from lifecycles.pipeline.lifecycle import PIPELINE
from lifecycles.pipeline.verdicts import PipelineJudge
from lifecycles.verdicts.policy import Policy
from schemas.versions import NEWEST

_EVENT_COLUMNS = [
    Column("engine", "String", "Pipeline events: the engine"),
    Column("group", "String", "Pipeline events: the group"),
    Column("pipeline", "String", "Pipeline events: the pipeline"),
    Column("core", "Nullable(Int32)", "Pipeline events: the core, or NULL for the whole pipeline"),
    Column("generation", "Int64", "Pipeline events: the deployment generation"),
]
_NAME_COLUMNS = [
    Column("engine", "String", "Pipelines and cores: the engine"),
    Column("group", "String", "Pipelines and cores: the group"),
    Column("pipeline", "String", "Pipelines and cores: the pipeline"),
    Column("core", "Nullable(Int32)", "Cores: the number"),
]


def pipelines(policies: Sequence[Policy]) -> Domain:
    judges = {"pipeline": PipelineJudge(policies)}
    return Domain(
        NEWEST["pipeline"],
        [PIPELINE],
        judges,
        event_columns=_EVENT_COLUMNS,
        name_columns=_NAME_COLUMNS,
        rollouts=files(__package__) / "rollouts.sql",
    )
