"""The bodies of the probes. Each also has the naming fields that say what was judged."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, NotRequired, TypedDict

from msgspec import Meta

from lifecycles.verdicts.policy import Origin, Probe
from query_api.state.freshness import FreshnessBody
from schemas.bodies import Time

Status = Literal["ok", "failed", "unknown"]


class Rule(TypedDict):
    phases: Annotated[Sequence[str], Meta(description="The states that count", examples=[["Running", "Updating"]])]
    quorum: Annotated[str, Meta(examples=["All", "AtLeast(2)", "Percent(80)"])]
    policy: Annotated[Origin, Meta(description="Where it came from", examples=["config", "engine", "default"])]
    overridden: NotRequired[list[str]]


class Counts(TypedDict):
    matching: int
    required: int
    active: int
    unheard: NotRequired[int]


class Judgement(TypedDict):
    probe: Probe
    kind: str
    status: Status
    passed: Annotated[bool, Meta(description="Matches the status code")]
    reason: Annotated[str, Meta(examples=["QuorumMet"])]
    message: Annotated[str, Meta(examples=["2 of 2 active cores are Running or Updating; All needs 2"])]
    since: Annotated[
        Time | None, Meta(description="When `passed` last changed. Null if the request overrides the rule")
    ]
    last_heard: Annotated[Time | None, Meta(description="The latest event or heartbeat behind the verdict")]
    counts: Counts


class SubjectVerdict(Judgement):
    id: str
    rule: Rule
    failing: list[dict[str, Any]]  # members


class Verdict(SubjectVerdict):
    freshness: FreshnessBody


class RolledUpVerdict(Judgement):
    failing: list[SubjectVerdict]
    freshness: FreshnessBody
