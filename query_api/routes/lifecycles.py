"""What kinds of entity there are, and the rules of each."""

from typing import Annotated, Any, NotRequired, TypedDict

from fastapi import APIRouter, Query, Request, Response
from msgspec import Meta

from lifecycles.catalog import Catalog
from lifecycles.engine.tones import Tone
from lifecycles.findings.generic import STUCK
from lifecycles.findings.model import Enabled
from lifecycles.verdicts.judge import Judge
from lifecycles.verdicts.policy import Policy
from query_api.http.parameters import Several, check_parameters, choose
from query_api.http.responses import page
from query_api.state.kinds_in_use import KindsInUse
from query_api.state.reader import Reader
from schemas.bodies import published_as
from schemas.times import SECOND


@published_as("Policy")
class PolicyBody(TypedDict):
    live_if: list[str]
    ready_if: list[str]
    live_quorum: str
    ready_quorum: str
    expected: Annotated[int, Meta(description="How many members it should have")]
    objective: float | None
    patterns: Annotated[dict[str, str], Meta(description="By name, which entities it covers")]


@published_as("Probes")
class ProbesBody(PolicyBody):
    """The policy of an entity that none of `policies` covers."""

    member_kind: Annotated[str, Meta(description="The kind that a quorum counts")]
    policies: Annotated[list[PolicyBody], Meta(description="Those that cover only some. The first that fits applies")]


class KindBody(TypedDict):
    kind: str
    lifecycle: Annotated[str, Meta(description="What its ids start with")]
    declared: bool
    has_data: Annotated[bool, Meta(description="Whether it has any entity. This may be some seconds behind")]
    topic: str | None
    route: Annotated[str, Meta(description="Its list, under /api/v1/", examples=["entities?kind=ci_job"])]
    names: Annotated[list[str], Meta(description="What names its stream")]
    fields: Annotated[list[str], Meta(description="What else its list can be filtered by")]
    shown_as: Annotated[list[str], Meta(description="The fields that make its name for people")]
    states: Annotated[list[str], Meta(description="Empty if it may have any")]
    ends: list[str]
    moves: NotRequired[
        Annotated[
            dict[str, list[str]] | None,
            Meta(description="By state, those that may come next. Null if any may, or if its state is worked out"),
        ]
    ]
    tones: dict[str, Tone]
    stuck_seconds: Annotated[dict[str, int], Meta(description="By state, the limits of the finding `stuck`")]
    probes: Annotated[ProbesBody | None, Meta(description="Null if it has no verdicts")]
    declaration: Annotated[
        dict[str, Any] | None, Meta(description="As the config file has it, for the kind that has its `name`")
    ]


def _policy(policy: Policy) -> PolicyBody:
    return PolicyBody(
        live_if=list(policy.live_if),
        ready_if=list(policy.ready_if),
        live_quorum=str(policy.live_quorum),
        ready_quorum=str(policy.ready_quorum),
        expected=policy.expected,
        objective=policy.objective,
        patterns=dict(policy.patterns),
    )


def _probes(judge: Judge[Any]) -> ProbesBody:
    policies = [*judge.policies, judge.default]
    general = next(place for place, each in enumerate(policies) if not each.patterns)
    return ProbesBody(
        **_policy(policies[general]),
        member_kind=judge.terms.member_kind or judge.terms.member,
        policies=list(map(_policy, policies[:general])),
    )


def _show(catalog: Catalog, name: str, findings: Enabled, has_data: bool, with_moves: bool) -> KindBody:
    (lifecycle, kind), judge = catalog.kinds[name], catalog.judges.get(name)
    declaration, limits = catalog.declarations.get(name), findings.get(STUCK, {}).items()
    body = KindBody(
        kind=name,
        lifecycle=lifecycle.name,
        declared=lifecycle.name in catalog.declarations,
        has_data=has_data,
        topic=lifecycle.topic,
        route=kind.route or f"entities?kind={name}",
        names=list(lifecycle.names),
        fields=list(kind.fields),
        shown_as=list(lifecycle.shown_as(kind)),
        states=list(dict.fromkeys(kind.states)),
        ends=list(kind.ends),
        tones={state: kind.tones.get(state, "none") for state in kind.states},
        stuck_seconds={key.partition(".")[2]: limit // SECOND for key, limit in limits if key.startswith(f"{name}.")},
        probes=_probes(judge) if judge else None,
        declaration=declaration.to_plain() if declaration else None,
    )
    if with_moves:
        body["moves"] = None if kind.moves is None else {each: list(kind.moves.get(each, ())) for each in kind.states}
    return body


def lifecycle_routes(reader: Reader, findings: Enabled) -> APIRouter:
    router, catalog = APIRouter(prefix="/api/v1", tags=["lists"]), reader.view.catalog
    kinds_in_use = KindsInUse(reader)

    @router.get("/lifecycles")
    async def list_lifecycles(
        request: Request,
        kind: Several = None,
        moves: Annotated[bool, Query(description="False leaves out the tables of moves, which may be large")] = True,
    ) -> Response:
        """Every kind of entity, built in or declared, on one page."""
        check_parameters(request, {"kind", "moves"})
        asked = choose("kind", kind or [], catalog.kinds) or catalog.kinds
        in_use = await kinds_in_use.names()
        items = [_show(catalog, name, findings, name in in_use, moves) for name in asked]
        return page(items, None, reader.view.freshness())

    return router
