"""The types of what the routes answer, for the OpenAPI document. No response is built from them; a test compares."""

from typing import Annotated, Any, Literal

from msgspec import NODEFAULT, UNSET, Meta, Struct, UnsetType, defstruct

from lifecycles.engine.model import Kind, Lifecycle
from lifecycles.findings.evaluation import RULES
from query_api.http.kind_filters import EVERY_FIELD, KINDS

_ID = "pipeline.edge-1.logs.main"
_FIELD_TYPES = {"core": int, "generation": int, "delete_pending": bool}

Time = Annotated[str, Meta(examples=["2026-01-05T10:00:03.000000000Z"], extra_json_schema={"format": "date-time"})]
Id = Annotated[str, Meta(description="Safe in a URL. It starts with its stream's key", examples=[_ID])]
Cursor = Annotated[str | None, Meta(description="Pass it as `cursor` for the next page. Null on the last")]
Object = dict[str, Any]


def _one_of(values: Any) -> Any:
    return Literal[tuple(values)]


def _list_of(item: Any) -> Any:
    return list[item]


def _title(kind: str) -> str:
    return kind.title().replace("_", "")


def _shape(name: str, fields: list[Any], *bases: Any) -> Any:
    return defstruct(name, fields, bases=bases or None, kw_only=True, module=__name__)


class Problem(Struct):
    """An error, as RFC 9457 has it."""

    type: Annotated[str, Meta(examples=["about:blank"])]
    title: Annotated[str, Meta(examples=["Bad Request"])]
    status: Annotated[int, Meta(examples=[400])]
    detail: Annotated[str, Meta(examples=["`cursor` is not the `next` of an earlier page"])]


class Freshness(Struct):
    as_of: Annotated[Time, Meta(description="Every event acknowledged before this time is in the answer")]
    lag: Annotated[int, Meta(description="Kafka offsets not yet folded")]
    stale: bool
    reason: Annotated[str | None, Meta(description="Why it is stale", examples=[None, "the workers are behind"])]


class Retired(Struct):
    time: Time
    reason: str


class Condition(Struct, rename="camel"):
    type: Literal["Accepted", "Ready"]
    status: Literal["True", "False", "Unknown"]
    reason: Annotated[str, Meta(examples=["ConfigValid"])]
    message: str | UnsetType = UNSET
    last_transition_time: Time | UnsetType = UNSET


def _entity_fields(lifecycle: Lifecycle[Any, Any], kind: Kind) -> list[Any]:
    default = UNSET if kind.name == "cleanup" else NODEFAULT  # A step and a dead letter have different fields.
    return [
        ("kind", _one_of([kind.name])),
        ("id", Id),
        *((name, str) for name in lifecycle.names),
        *((name, _FIELD_TYPES.get(name, str | None), default) for name in kind.fields),
        ("state", _one_of(kind.states)),
        ("reason", str | None),
        ("since", Annotated[Time, Meta(description="When the state or the reason last changed")]),
        ("opened", Annotated[Time, Meta(description="When it was first heard of")]),
        ("closed", Annotated[bool, Meta(description="Whether its life has ended")]),
        ("detail", Annotated[Object, Meta(description="What else is known. The manual lists it for each kind")]),
    ]


_JUDGED = {"pipeline": [("live", bool), ("ready", bool), ("stale", bool), ("conditions", list[Condition])]}
_RETIRED = ("retired", Retired | None)
ENTITIES = {
    name: _shape(_title(name), [*_entity_fields(*pair), *_JUDGED.get(name, ()), _RETIRED])
    for name, pair in KINDS.items()
}
_NAMING = [(name, _FIELD_TYPES.get(name, str | None), UNSET) for name in sorted(EVERY_FIELD)]
_ANY_KIND = [("kind", _one_of(KINDS)), ("id", Id), ("state", str), ("reason", str | None), *_NAMING]
_FRESHNESS = ("freshness", Freshness)

Entity = _shape(
    "Entity",
    [
        *_ANY_KIND,
        *(("since", Time), ("opened", Time), ("closed", bool), ("detail", Object)),
        *((name, field_type, UNSET) for name, field_type in (*_JUDGED["pipeline"], _RETIRED)),
    ],
)
Interval = _shape(
    "Interval",
    [
        *_ANY_KIND,
        ("start", Time),
        ("end", Time | None),
        ("duration_ns", int | None),
        ("estimated", bool),
        ("closed", bool),
    ],
)
PipelineInFull = _shape("PipelineInFull", [("cores", _list_of(ENTITIES["core"])), _FRESHNESS], ENTITIES["pipeline"])


class EarlierPod(Struct):
    id: Id
    state: str
    reason: str | None
    opened: Time


PodByName = _shape("PodByName", [("others", list[EarlierPod]), _FRESHNESS], ENTITIES["pod"])


class Rule(Struct):
    phases: Annotated[list[str], Meta(examples=[["Running", "Updating"]])]
    quorum: Annotated[str, Meta(examples=["All", "AtLeast(2)", "Percent(80)"])]
    policy: Literal["config", "engine", "default"]
    overridden: list[str] | UnsetType = UNSET


class Counts(Struct):
    matching: int
    required: int
    active: int
    unheard: int | UnsetType = UNSET


class _Judgement(Struct, kw_only=True):
    probe: Literal["livez", "readyz"]
    engine: str | UnsetType = UNSET
    group: str | UnsetType = UNSET
    pipeline: str | UnsetType = UNSET
    status: Literal["ok", "failed", "unknown"]
    passed: Annotated[bool, Meta(description="Matches the status code")]
    reason: Annotated[str, Meta(examples=["QuorumMet"])]
    message: Annotated[str, Meta(examples=["2 of 2 active cores are Running or Updating; All needs 2"])]
    counts: Counts


PipelineVerdict = _shape("PipelineVerdict", [("rule", Rule), ("failing", _list_of(Entity))], _Judgement)
Verdict = _shape("Verdict", [_FRESHNESS], PipelineVerdict)
RolledUpVerdict = _shape("RolledUpVerdict", [("failing", _list_of(PipelineVerdict)), _FRESHNESS], _Judgement)
Finding = _shape(
    "Finding",
    [
        *(("rule", _one_of(RULES)), ("kind", str), ("id", Id), ("since", Time), ("message", str)),
        ("evidence", Annotated[Object, Meta(description="`entities`, `judged_at`, and what the rule adds")]),
    ],
)


class Transition(Struct):
    id: Id
    time: Time
    previous: str | None
    state: str
    reason: str | None
    estimated: bool


class TimelineEvent(Struct):
    """Beside these it has the event's own fields, except those at their default."""

    time: Time
    type: Annotated[str, Meta(examples=["Ready"])]
    event_id: str
    topic: str
    stream: str
    anomalies: list[str]
    transitions: list[Transition]


class DeadLetter(Struct):
    id: str
    time: Time
    topic: str
    origin: Annotated[str, Meta(examples=["phaseline.plugin partition 3 offset 1207"])]
    cause: Annotated[str, Meta(examples=["empty message: 0 bytes"])]
    content: Annotated[Any, Meta(description="The masked record, or null if it could not be read")]


class Rejection(Struct):
    index: int
    cause: Annotated[str, Meta(examples=["an event must be a JSON object"])]


class Receipt(Struct):
    accepted: int
    rejected: list[Rejection]


def page_of(item: Any, *more: Any) -> Any:
    return _shape(f"{item.__name__}Page", [("items", _list_of(item)), ("next", Cursor), _FRESHNESS, *more])


Timeline = page_of(TimelineEvent, ("entities", _list_of(Entity)))
FreshnessEvent = _shape("FreshnessEvent", [_FRESHNESS])
SnapshotEvent = _shape("SnapshotEvent", [("items", _list_of(Entity))], FreshnessEvent)
UpdateEvent = _shape("UpdateEvent", [("removed", list[Id])], SnapshotEvent)
