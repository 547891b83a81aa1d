"""Which bodies each route answers with: the types that it builds, filled in with what the catalog declares."""

from typing import Any, Literal, NotRequired, TypedDict, get_args, get_origin, get_type_hints

from lifecycles.builtin.retirement import Retired
from lifecycles.builtin.silences import SilenceBody
from lifecycles.catalog import Catalog
from query_api.change_feed.routes import EVENT_ENDINGS, FreshnessEvent
from query_api.http.responses import EntityBody, Page, Problem
from query_api.routes.dead_letters import Advised, LetterTotals
from query_api.routes.findings import FindingTotals
from query_api.routes.intervals import IntervalBody
from query_api.routes.latest import LatestTransition
from query_api.routes.lifecycles import KindBody
from query_api.routes.lists import Totals
from query_api.routes.move_stats import MoveStatsBody
from query_api.routes.overview import BesideTheTroubles, Trouble
from query_api.routes.pipelines import BesideThePipeline
from query_api.routes.pods import BesideThePod, PodTrouble
from query_api.routes.refolds import Refold
from query_api.routes.search import FoundOfKind, Match
from query_api.routes.state_stats import StateStatsBody
from query_api.routes.timeline import InWords, TimelineEvent
from query_api.state.findings import EffectBody, FindingBody
from query_api.verdicts import bodies as verdicts
from query_api.verdicts.availability import AvailabilityBody
from query_api.verdicts.intervals import VerdictIntervalBody
from schemas.bodies import Receipt
from schemas.dead_letters import DeadLetterBody

PIPELINE = "pipelines/{engine}/{group}/{pipeline}"
INTAKE = "events/{topic}"


def _body(name: str, /, *bases: Any, **fields: Any) -> Any:
    """A type that has the fields of all the bases, of which `fields` may replace some."""
    inherited = {
        field: hint if field in base.__required_keys__ or get_origin(hint) is NotRequired else NotRequired[hint]
        for base in bases
        for field, hint in get_type_hints(base, include_extras=True).items()
    }
    return TypedDict(name, {**inherited, **fields})  # type: ignore[operator]


def _one_of(values: Any) -> Any:
    return Literal[tuple(values)]


def _list_of(item: Any) -> Any:
    return list[item]


def _optional(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: hint if get_origin(hint) is NotRequired else NotRequired[hint] for name, hint in fields.items()}


def _page_of(item: Any, *bases: Any, **more: Any) -> Any:
    return _body(f"{item.__name__}Page", Page, *bases, items=_list_of(item), **more)


_DeclarationBody = _body(
    "Declaration",
    name=str,
    names=list[str],
    **_optional(
        {"fields": list[str], "member": str, "states": dict[str, Any], "read": dict[str, str], "time_zone": str}
    ),
)


class Answers:
    def __init__(self, catalog: Catalog) -> None:
        self.entities = {}  # by kind
        naming, added = dict[str, Any](), dict[str, Any]()
        for name, (lifecycle, kind) in catalog.kinds.items():
            own = {field: kind.field_types.get(field, str | None) for field in kind.fields}
            read: dict[str, Any] = {"retired": Retired | None}
            if judge := catalog.judges.get(name):
                read |= {"live": bool, "ready": bool, "stale": bool, **judge.further_fields}
            fields = {"kind": _one_of([name]), "state": _one_of(kind.states) if kind.states else str}
            # No other type has an underscore, so a user's name for a kind takes none of theirs.
            title = f"Declared_{name}" if lifecycle.name in catalog.declarations else name.title().replace("_", "")
            self.entities[name] = _body(
                title, EntityBody, **fields, **dict.fromkeys(lifecycle.names, str), **own, **read
            )
            for field, hint in {**dict.fromkeys(lifecycle.names, str | None), **own}.items():
                naming[field] = naming.get(field, hint) | hint
            added |= read
        any_kind = {"kind": _one_of(catalog.kinds), **_optional(naming)}
        entity = _body("Entity", EntityBody, **any_kind, **_optional(added))
        entities, match = _list_of(entity), _body("Match", Match, entity=entity)
        of_findings = _optional(dict.fromkeys(sorted(catalog.naming.every_name), str) | naming)
        finding = _body("Finding", FindingBody, rule=_one_of(catalog.rules), **of_findings)

        subject = _optional({name: str for judge in catalog.judges.values() for name in judge.terms.names})
        of_one = _body("PipelineVerdict", verdicts.SubjectVerdict, **subject, failing=entities)
        self.verdict = _body("Verdict", verdicts.Verdict, **subject, failing=entities)
        rolled_up = _body("RolledUpVerdict", verdicts.RolledUpVerdict, **subject, failing=_list_of(of_one))
        cores = _list_of(self.entities["core"])
        self.pipeline = _body("PipelineInFull", self.entities["pipeline"], BesideThePipeline, cores=cores)
        self.probes = {
            **{f"{PIPELINE}/{probe}": [self.verdict] for probe in ("livez", "readyz")},
            **{probe: [self.verdict, rolled_up] for probe in ("livez", "readyz")},
        }
        routes = {name: kind.route for name, (_, kind) in catalog.kinds.items()}
        self.by_route: dict[str, list[Any]] = {
            **{route: [_page_of(self.entities[name], Totals)] for name, route in routes.items() if route},
            "entities": [
                _page_of(each, Totals)
                for each in (entity, *(self.entities[name] for name, route in routes.items() if not route))
            ],
            **self.probes,
            PIPELINE: [self.pipeline],
            INTAKE: [Receipt],
            "events/{lifecycle}/declaration": [_DeclarationBody],
            "pods/{cluster}/{namespace}/{name}": [_body("PodByName", self.entities["pod"], BesideThePod)],
            "pod-troubles": [_page_of(PodTrouble)],
            "timeline": [_page_of(_body("TimelineEvent", TimelineEvent, InWords), entities=entities)],
            "events": [_page_of(_body("LatestEvent", TimelineEvent))],
            "transitions": [_page_of(_body("LatestTransition", LatestTransition, **any_kind))],
            "stats/states": [_page_of(_body("StateStats", StateStatsBody, **any_kind, reason=NotRequired[str | None]))],
            "stats/moves": [_page_of(_body("MoveStats", MoveStatsBody))],
            "intervals": [_page_of(_body("Interval", IntervalBody, **any_kind))],
            "findings": [_page_of(finding, FindingTotals)],
            "causes": [_page_of(_body("Effect", EffectBody, **any_kind))],
            "silences": [_page_of(_body("Silence", SilenceBody))],
            "verdicts": [_page_of(_body("VerdictInterval", VerdictIntervalBody, **subject))],
            "availability": [_page_of(_body("Availability", AvailabilityBody, **subject))],
            "lifecycles": [_page_of(_body("Kind", KindBody))],
            "entities/search": [_page_of(_body("Found", FoundOfKind, matches=_list_of(match)))],
            "refolds": [_page_of(Refold)],
            "dead-letters": [_page_of(_body("DeadLetter", DeadLetterBody, Advised), LetterTotals)],
            "overview": [_page_of(Trouble, BesideTheTroubles)],
        }
        self.refusal = _body("Refusal", Problem, Receipt)
        self.followed = [*get_args(entities), finding]  # the items of the feed
        self.feed_events = {
            name: FreshnessEvent if name == "freshness" else _body(f"{name.title()}Event", ending, items=entities)
            for name, ending in EVENT_ENDINGS.items()
        }
