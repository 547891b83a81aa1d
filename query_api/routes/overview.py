"""What is wrong and what there is, in an answer that stays small however large the fleet."""

from collections import Counter
from typing import Annotated, Any, TypedDict

from fastapi import APIRouter, Request, Response
from msgspec import Meta

from lifecycles.builtin.silences import Silencer
from lifecycles.catalog import Catalog
from lifecycles.engine.model import clipped
from lifecycles.findings.evaluation import assess
from lifecycles.findings.facts import Facts
from lifecycles.findings.model import Enabled
from lifecycles.troubles.lines import Line, trouble_lines
from lifecycles.troubles.signs import Basis, Severity, Unready
from query_api.event_loop import from_history
from query_api.http.parameters import At, check_parameters, read_time
from query_api.http.responses import page
from query_api.state.evidence import gather
from query_api.state.findings import as_far_as_seen, silences
from query_api.state.reader import Reader
from query_api.state.unready import unready_subjects
from schemas.bodies import Id, Time
from schemas.times import format_time


class Trouble(TypedDict):
    basis: Basis
    name: Annotated[str, Meta(description="The finding's rule, the verdict's reason, or the state or what ails it")]
    tone: Severity
    kind: str
    count: Annotated[int, Meta(description="How many troubles of one sort it stands for")]
    id: Id
    since: Time
    message: Annotated[str, Meta(description="Like `id`, `since` and `why`, it is that of the oldest")]
    why: Annotated[str, Meta(description="What more is known, such as an error. It may be empty")]
    names: Annotated[dict[str, Any], Meta(description="The names of their streams that they all share")]
    explains: Annotated[dict[str, int], Meta(description="By kind, how many other entities' trouble it explains")]
    also: Annotated[list[str], Meta(description="The rules of further findings on the same entities")]
    silenced: bool


class BesideTheTroubles(TypedDict):
    open: Annotated[
        dict[str, dict[str, int]], Meta(description="By kind and state, how many are open, less the retired")
    ]


def _show(catalog: Catalog, facts: Facts, line: Line) -> Trouble:
    first = line.signs[0]
    message, why = (clipped(" ".join(text.split())) for text in first.in_words(facts))
    fields = first.entity.fields
    names = catalog.lifecycle_of(first.entity.id).names
    shared = [name for name in names if all(each.entity.fields.get(name) == fields.get(name) for each in line.signs)]
    return Trouble(
        basis=first.basis,
        name=first.name,
        tone=first.tone,
        kind=first.entity.kind,
        count=len(line.signs),
        id=first.entity.id,
        since=format_time(first.since),
        message=message,
        why=why,
        names={name: fields[name] for name in shared if name in fields},
        explains=dict(sorted(line.explains.items())),
        also=sorted(line.also),
        silenced=line.is_silenced,
    )


def _summed_up(
    catalog: Catalog, facts: Facts, enabled: Enabled, unready: dict[str, Unready], silencer: Silencer
) -> tuple[list[Trouble], BesideTheTroubles]:
    lines = trouble_lines(catalog, facts, assess(catalog, facts, enabled), unready, silencer)
    counts = {kind: dict(Counter(each.state for each in facts.open(kind))) for kind in catalog.kinds}
    beside = BesideTheTroubles(open={kind: by_state for kind, by_state in counts.items() if by_state})
    return [_show(catalog, facts, line) for line in lines], beside


def overview_routes(reader: Reader, enabled: Enabled) -> APIRouter:
    router = APIRouter(prefix="/api/v1", tags=["findings"])

    @router.get("/overview")
    async def overview(request: Request, at: At = None) -> Response:
        """What is wrong, the worst first, with one item for each cause."""
        check_parameters(request, {"at"})
        time = read_time("at", at)
        facts, freshness = await gather(reader, enabled, time)
        unready = await unready_subjects(await reader.as_at(time), facts)
        silencer = Silencer(await silences(reader, time))
        items, beside = await from_history(_summed_up, reader.view.catalog, facts, enabled, unready, silencer)
        return page(items, None, as_far_as_seen(reader, facts, freshness), **beside)

    return router
