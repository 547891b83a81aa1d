"""`phaseline silence`."""

import json
import time
from collections import defaultdict
from itertools import product
from math import prod
from typing import Annotated

import typer

from lifecycles.builtin.heartbeats import EVERY_SUBJECT
from lifecycles.builtin.silences import Match, covers, silence_id
from lifecycles.catalog import Catalog
from lifecycles.findings.config import read_duration
from lifecycles.shipped import SHIPPED
from phaseline.client import Client, with_client
from phaseline.commands.shared.fetcher import Fetcher, Item
from phaseline.commands.shared.names import id_advice
from phaseline.commands.shared.options import IdleDataDir, Json, Url, client_settings
from schemas.errors import BadRecord, UserError, WrongCall
from schemas.events import from_json_object
from schemas.records.base import SILENCE_LIFECYCLE, SILENCE_LIFTED, SILENCE_SET
from schemas.times import SECOND, UNITS, format_time, parse_time

_LONGEST = 365 * UNITS["d"]
_MOST_AT_ONCE = 1_000
# Any topic could carry a silence.
_TOPIC, _OWNER = next((each.topic, each.names[0]) for each in SHIPPED.lifecycles.values() if each.topic)

Values = Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only what has this name.")]


def _seconds(duration: str | None) -> int:
    if duration is None:
        raise WrongCall("say how long, as in --for 4h")
    try:
        length = read_duration("--for", duration)
    except ValueError as error:
        raise WrongCall(str(error)) from None
    if not 0 < length <= _LONGEST:
        raise WrongCall("--for takes from 1s to 365d; for what is gone for good, use `phaseline retire`")
    return length // SECOND


def _matches(given: dict[str, list[str] | None], pairs: list[str]) -> list[Match]:
    """One for each way to choose among the values that were given."""
    terms = defaultdict(list, {name: values for name, values in given.items() if values})
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if name in ("id", "rule") or not (name and equals):
            raise WrongCall(f"--match takes FIELD=VALUE with a naming field, and not {pair[:40]!r}")
        terms[name].append(value)
    if not terms:
        raise WrongCall("give an ID, a name such as --engine, or --rule")
    if empty := [name for name, values in terms.items() if "" in values]:
        raise WrongCall(f"the {empty[0]} is empty")
    if unknown := [each for each in terms.get("rule", ()) if each not in SHIPPED.rules]:
        raise WrongCall(f"{unknown[0][:40]!r} is no rule; there are {', '.join(SHIPPED.rules)}")
    if prod(map(len, terms.values())) > _MOST_AT_ONCE:
        raise WrongCall(f"that would make over {_MOST_AT_ONCE} silences; give a name that they share")
    return [dict(zip(terms, values, strict=True)) for values in product(*map(dict.fromkeys, terms.values()))]


def _check_names(catalog: Catalog, match: Match) -> None:
    """Only the server knows the kinds and the fields that are declared."""
    known = ["kind", *sorted(catalog.naming.every_name)]
    if unknown := [name for name in match if name not in ("id", "rule", *known)]:
        raise WrongCall(f"--match takes FIELD=VALUE, and {unknown[0][:40]!r} is not one of {', '.join(known)}")
    if "kind" in match and match["kind"] not in catalog.finding_kinds:
        raise WrongCall(f"{match['kind'][:40]!r} is no kind; there are {', '.join(catalog.finding_kinds)}")


def _described(match: Match) -> str:
    return " ".join(f"{name}={value}" for name, value in match.items())


def _event(event_type: str, match: Match, when: int, reason: str, seconds: int = 0) -> Item:
    event = {"time": format_time(when), "type": event_type, "source": "phaseline silence", "message": reason}
    return {**event, _OWNER: EVERY_SUBJECT, "attributes": dict(match), "ttl": seconds}


def _check(event: Item, now: int) -> None:
    try:
        stored = from_json_object(event, _TOPIC, now).record.attributes
    except BadRecord as error:
        raise WrongCall(str(error)) from None
    if stored != event["attributes"]:
        raise UserError("a name looks like a secret and would be masked, so it could match nothing; give other names")


async def _set(client: Client, matches: list[Match], seconds: int, reason: str) -> list[Item]:
    fetcher = Fetcher(client)
    for match in matches:
        _check_names(await fetcher.catalog(), match)
    findings, standing = await fetcher.items("findings"), await fetcher.items("silences")
    for entity_id in dict.fromkeys(match["id"] for match in matches if "id" in match):
        if not any(covers({"id": entity_id}, each) for each in findings) and not await fetcher.entity(entity_id):
            advice = await id_advice(fetcher, entity_id)
            raise UserError(f"nothing has the id {entity_id!r}, so nothing was silenced; {advice}")
    # Our clock may be behind, and this must come after whatever last set or lifted the same silence.
    now = max(time.time_ns(), parse_time(fetcher.freshness["as_of"]))
    starts = {each["id"]: parse_time(each["start"]) + 1 for each in standing}
    events, done = [], []
    for match in matches:
        start = max(now, starts.get(silence_id(match), 0))
        events.append(_event(SILENCE_SET, match, start, reason, seconds))
        _check(events[-1], start)
        end, count = format_time(start + seconds * SECOND), sum(covers(match, each) for each in findings)
        done.append({"id": silence_id(match), "match": match, "end": end, "findings": count})
    await client.send_events(_TOPIC, events)
    return done


async def _lift(client: Client, matches: list[Match], reason: str) -> list[Item]:
    standing, lifted = {each["id"]: each for each in await Fetcher(client).items("silences")}, {}
    for match in matches:
        is_own_id = match.keys() == {"id"} and match["id"].startswith(f"{SILENCE_LIFECYCLE}.")
        if not (found := standing.get(match["id"] if is_own_id else silence_id(match))):
            raise UserError(f"no silence has just {_described(match)}, so none was lifted; /api/v1/silences lists them")
        lifted[found["id"]] = found
    now = time.time_ns()
    events = [_event(SILENCE_LIFTED, it["match"], max(now, parse_time(it["start"])), reason) for it in lifted.values()]
    await client.send_events(_TOPIC, events)
    return [{"id": each["id"], "match": each["match"]} for each in lifted.values()]


def _line(done: Item) -> str:
    if "end" not in done:
        return f"lifted {done['id']}: {_described(done['match'])}"
    covered = f"{done['findings']} finding{'s' * (done['findings'] != 1)} now"
    return f"set {done['id']}: {_described(done['match'])}, until {done['end'][:19]}Z ({covered})"


def silence(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...")] = None,
    duration: Annotated[str | None, typer.Option("--for", help="How long, such as 90m, 4h or 7d.")] = None,
    reason: Annotated[str, typer.Option(help="Why. It is kept in history.")] = "",
    lift: Annotated[bool, typer.Option("--lift", help="End the silence that has this id, or these names.")] = False,
    rule: Annotated[list[str] | None, typer.Option(help="Only this rule's findings.")] = None,
    cluster: Values = None,
    namespace: Values = None,
    engine: Values = None,
    group: Values = None,
    pipeline: Values = None,
    node: Values = None,
    plugin: Values = None,
    pool: Values = None,
    host: Values = None,
    kind: Annotated[list[str] | None, typer.Option(help="Only this kind, such as one that you have declared.")] = None,
    match: Annotated[list[str] | None, typer.Option(metavar="FIELD=VALUE", help="Any other naming field.")] = None,
    url: Url = None,
    data_dir: IdleDataDir = None,
    as_json: Json = False,
) -> None:
    """Keep findings and failed verdicts out of alerts and notifications for a while."""
    names = {"cluster": cluster, "namespace": namespace, "engine": engine, "group": group, "pipeline": pipeline}
    names |= {"node": node, "plugin": plugin, "pool": pool, "host": host}
    matches = _matches({"id": ids, "rule": rule, "kind": kind, **names}, match or [])
    if lift and duration is not None:
        raise WrongCall("give --for or --lift, not both")
    seconds = 0 if lift else _seconds(duration)
    if not lift and not reason.strip():
        raise WrongCall("say why with --reason")
    done = with_client(
        client_settings(url, data_dir),
        lambda client: _lift(client, matches, reason) if lift else _set(client, matches, seconds, reason),
    )
    print(json.dumps({"lifted" if lift else "silenced": done}) if as_json else "\n".join(map(_line, done)))
