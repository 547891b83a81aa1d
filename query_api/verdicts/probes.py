"""`livez` and `readyz`, for one subject or rolled up over many."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any
from urllib.parse import unquote

from fastapi import FastAPI, HTTPException, Request, Response

from history.read.alternatives import Values, key_parts_of, selection_of
from lifecycles.engine.selection import Selection
from lifecycles.verdicts.judge import Judge
from lifecycles.verdicts.policy import PROBES, Probe
from query_api.http.parameters import TIME_HELP, check_parameters, described, given, read_time
from query_api.http.responses import json_response
from query_api.state.reader import Reader
from query_api.state.verdict_times import times_of, times_of_one
from query_api.verdicts.answers import Answers
from query_api.verdicts.bodies import RolledUpVerdict, Verdict
from query_api.verdicts.subjects import judged_kinds
from schemas.errors import Unavailable
from schemas.keys import stream_key

_OVERRIDES = {
    "live_if": "States that count as live, joined by commas",
    "ready_if": "States that count as ready, joined by commas",
    "live_quorum": "All, AtLeast(2) or Percent(80)",
    "ready_quorum": "All, AtLeast(2) or Percent(80)",
}
_PARAMETERS = {**_OVERRIDES, "at": f"The verdict at this time. {TIME_HELP}"}
_IN_PATH = {"in": "path", "required": True, "schema": {"type": "string"}}

Lists = Mapping[str, Sequence[str]]


def _never_seen(kind: str, wanted: Values) -> HTTPException:
    which = ", ".join(f"{name} {' or '.join(map(repr, values))}" for name, values in wanted.items())
    return HTTPException(404, f"no {kind} has been seen{' with ' if wanted else ''}{which}")


async def subject_named(reader: Reader, judge: Judge[Any], names: Mapping[str, str]) -> tuple[str, Any]:
    """The stream and its state. Raises a 404 if it has nothing to judge."""
    lifecycle, _ = reader.view.catalog.kinds[judge.terms.kind]
    stream = stream_key(lifecycle.name, *(names[name] for name in lifecycle.names))
    state = await reader.state(stream)
    if state is None or not judge.has_subject(state):
        raise _never_seen(judge.terms.kind, {name: [value] for name, value in names.items()})
    return stream, state


def _selection(answers: Answers, wanted: Values) -> Selection:
    return selection_of(*answers.view.catalog.kinds[answers.judge.terms.kind], wanted)


def _has_retired(answers: Answers, wanted: Values) -> bool:
    """Whether a retirement names one of these subjects, or something above or under one."""
    selection = _selection(answers, wanted)
    parts = {0: {selection.lifecycle.name}, **key_parts_of(selection)}
    return any(
        all(part in parts.get(place, [part]) for place, part in enumerate(retired.split(".")))
        for retired, retirement in answers.view.retirements.items()
        if not retirement.lifted
    )


async def _rolled_up(
    reader: Reader, answers: Answers, wanted: Values, names: Mapping[str, str]
) -> Verdict | RolledUpVerdict:
    # Only deleted and retired subjects are evicted, so they matter only if no other is active.
    body: Verdict | RolledUpVerdict | None = None
    judge, probe = answers.judge, answers.probe
    may_mean_one = bool(judge.asked_by) and names.keys() >= {*judge.asked_by}
    for with_evicted in (False, True) if reader.at is None else (True,):
        states = reader.states(_selection(answers, wanted), with_evicted)
        if found := judge.current({key: state async for key, state in states if judge.has_subject(state)}):
            times = await times_of(reader, found, probe)
            if may_mean_one and len(found) == 1:
                [(stream, state)] = found.items()
                body = answers.of_one(stream, state, times[stream])
            else:
                body = answers.of_many(found, names, times)
            if body["counts"]["active"] or body["passed"] or probe != "livez" or not _has_retired(answers, wanted):
                break
    if not body:
        raise _never_seen(answers.judge.terms.kind, wanted)
    return body


async def _answer(present: Reader, judge: Judge[Any], probe: Probe, asked: Lists, wanted: Lists) -> Response:
    overrides = {name: ",".join(values) for name, values in asked.items() if name in _OVERRIDES}
    try:
        if overrides:
            judge.default.overridden(overrides)
    except ValueError as error:
        raise HTTPException(400, str(error)) from None
    reader = await present.as_at(read_time("at", asked["at"][0])) if "at" in asked else present
    answers = Answers(reader.view, judge, probe, overrides)
    names = {name: wanted[name][0] for name in judge.terms.names if len(wanted.get(name, ())) == 1}
    body: Verdict | RolledUpVerdict
    try:
        if len(names) == len(judge.terms.names):
            stream, state = await subject_named(reader, judge, names)
            body = answers.of_one(stream, state, await times_of_one(reader, stream, state, probe))
        else:
            body = await _rolled_up(reader, answers, wanted, names)
    except Unavailable:
        if probe != "livez" or reader is not present or not _has_retired(answers, wanted):
            raise
        body = answers.of_retired(names)
    return json_response(body, 200 if body["passed"] else 503)


def _add(app: FastAPI, path: str, route: Callable[[Request], Awaitable[Response]], name: str, documented: Any) -> None:
    # FastAPI's own work would be most of a probe's cost, so a plain route answers, and its twin is for OpenAPI.
    app.add_route(f"/api/v1/{path}", route, ["GET", "HEAD"])
    app.add_api_route(f"/api/v1/{path}", route, name=name, tags=["verdicts"], openapi_extra=documented)


def _add_by_path(app: FastAPI, present: Reader, kind: str, probe: Probe) -> None:
    catalog = present.view.catalog
    judge, names = catalog.judges[kind], catalog.judges[kind].terms.names

    async def by_path(request: Request) -> Response:
        wanted = {name: [unquote(value)] for name, value in request.path_params.items()}
        if not request.scope["query_string"]:  # Even an empty one is slow to parse.
            return await _answer(present, judge, probe, {}, wanted)
        check_parameters(request, _PARAMETERS)
        return await _answer(present, judge, probe, given(request, _PARAMETERS), wanted)

    documented = described(_PARAMETERS)
    documented["parameters"][:0] = [{"name": name, **_IN_PATH} for name in names]
    path = "/".join([catalog.kinds[kind][1].route, *(f"{{{name}}}" for name in names), probe])
    _add(app, path, by_path, f"{kind}_{probe}", documented)


def _add_by_query(app: FastAPI, present: Reader, default_kind: str, probe: Probe) -> None:
    catalog, judges = present.view.catalog, present.view.catalog.judges
    known = {kind: {"kind", *judge.terms.names, *_PARAMETERS} for kind, judge in judges.items()}

    async def by_query(request: Request) -> Response:
        kind, *others = judged_kinds(catalog, request.query_params.getlist("kind")) or [default_kind]
        if others:
            raise HTTPException(400, "`kind` takes only one value here")
        check_parameters(request, known[kind])
        judge = judges[kind]
        return await _answer(present, judge, probe, given(request, _PARAMETERS), given(request, judge.terms.names))

    names = [name for judge in judges.values() for name in judge.terms.names]
    filters = {name: f"Repeat it to roll up over several, or leave it out for every {name}" for name in names}
    documented = described({**filters, **_PARAMETERS})
    kinds = {"type": "string", "enum": list(judges), "default": default_kind}
    documented["parameters"].insert(0, {"name": "kind", "in": "query", "schema": kinds})
    _add(app, probe, by_query, f"rolled_up_{probe}", documented)


def serve_probes(app: FastAPI, present: Reader, default_kind: str) -> None:
    """Call it first, since routes are tried in order. The default kind has probes under its own path, too."""
    for probe in reversed(PROBES):
        _add_by_path(app, present, default_kind, probe)
        _add_by_query(app, present, default_kind, probe)
