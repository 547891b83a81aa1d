"""`phaseline retire`."""

import json
import time
from collections import defaultdict
from collections.abc import Iterable
from typing import Annotated

import typer

from lifecycles.builtin.retirement import IN_FORCE, lineage
from lifecycles.catalog import Catalog
from lifecycles.pipeline.lifecycle import PIPELINE
from phaseline.client import Client, with_client
from phaseline.commands.shared.fetcher import Fetcher, Item
from phaseline.commands.shared.names import id_advice
from phaseline.commands.shared.options import IdleDataDir, Json, Url, client_settings
from schemas.errors import UserError, WrongCall
from schemas.keys import lifecycle_name, stream_names
from schemas.records.base import RETIRED, RETIREMENT_LIFTED
from schemas.records.declared import DeclaredRecord, subject_prefix
from schemas.records.emulator import HOST_SUBJECT
from schemas.times import format_time, parse_time


def _after(overruled: Iterable[str]) -> int:
    """One time for all events, or a pipeline would be ready in the moment in which only its silent source is retired.

    A producer's clock may be ahead of ours, and they must come after the words that they overrule.
    """
    return max([time.time_ns(), *map(parse_time, overruled)])


def _addressed(catalog: Catalog, entity: Item) -> tuple[str, Item]:
    """The topic and the naming fields of an event about it. A source goes on the topic of its heartbeats."""
    lifecycle = catalog.lifecycles.get(lifecycle_name(entity["id"]))
    values = stream_names(entity["id"])
    if entity["kind"] == "source":
        # Its lifecycle may no longer be declared, and then any other topic can carry the event.
        lifecycle = catalog.naming.spoken_for(entity["topic"], entity["subject"]) or PIPELINE
        values = [entity["subject"].removeprefix(lifecycle.subject_prefix)[:256]]
    if not (lifecycle and lifecycle.topic):
        raise UserError(f"a {entity['kind']} cannot be retired")
    names = dict(zip(lifecycle.names, values, strict=False))
    if lifecycle.name in catalog.declarations:
        return lifecycle.topic, {"lifecycle": lifecycle.name, "names": names}
    known = catalog.schemas[lifecycle.topic].record_type.__struct_fields__
    return lifecycle.topic, {name: value for name, value in names.items() if name in known}


def _event(catalog: Catalog, entity: Item, event_type: str, when: int, reason: str) -> tuple[str, Item]:
    """With its topic."""
    topic, names = _addressed(catalog, entity)
    event = {"time": format_time(when), "type": event_type, "source": "phaseline retire", "message": reason}
    return topic, {**event, **names, "attributes": {"id": entity["id"]}}


async def _all_of(fetcher: Fetcher, route: str, topic: str, field: str, name: str) -> list[Item]:
    found = [*await fetcher.items(route, **{field: name}), *await fetcher.items("sources", topic=topic, subject=name)]
    if not found:
        raise UserError(f"no {field} named {name!r} has been seen")
    return found


async def _named(fetcher: Fetcher, ids: list[str], engines: list[str], nodes: list[str]) -> dict[str, Item]:
    """By their ids."""
    entities = []
    for entity_id in ids:
        if not (entity := await fetcher.entity(entity_id)):
            advice = await id_advice(fetcher, entity_id)
            raise UserError(f"no entity has the id {entity_id!r}, so nothing was changed; {advice}")
        entities.append(entity)
        if entity["kind"] == "host":
            entities += await fetcher.items("sources", subject=HOST_SUBJECT + entity["host"])
        elif (declaration := (await fetcher.catalog()).declarations.get(entity["kind"])) and not declaration.names[1:]:
            # Heartbeats speak for the first name, so these were about it alone.
            subject = subject_prefix(declaration.name) + entity[declaration.names[0]]
            entities += await fetcher.items("sources", topic=DeclaredRecord.topic, subject=subject)
    for engine in engines:
        entities += await _all_of(fetcher, "pipelines", "pipeline", "engine", engine)
    for node in nodes:
        entities += await _all_of(fetcher, "plugins", "plugin", "node", node)
    return {entity["id"]: entity for entity in entities}


async def _send(client: Client, events: list[tuple[str, Item]]) -> list[str]:
    """Returns the ids that they are about."""
    by_topic = defaultdict(list)
    for topic, event in events:
        by_topic[topic].append(event)
    for topic, batch in by_topic.items():
        await client.send_events(topic, batch)
    return [event["attributes"]["id"] for _, event in events]


async def _retire(client: Client, ids: list[str], engines: list[str], nodes: list[str], reason: str) -> list[str]:
    fetcher = Fetcher(client)
    named, catalog = await _named(fetcher, ids, engines, nodes), await fetcher.catalog()
    when = _after(entity["detail"].get("last_heard") or entity["since"] for entity in named.values())
    return await _send(client, [_event(catalog, entity, RETIRED, when, reason) for entity in named.values()])


def _stand_in(entity_id: str) -> Item:
    """For an id that a program retired and that may be no entity's own, such as that of a whole engine."""
    topic, subject = [*stream_names(entity_id), ""][:2]
    return {"id": entity_id, "kind": lifecycle_name(entity_id), "topic": topic, "subject": subject}


async def _lift(client: Client, ids: list[str], engines: list[str], nodes: list[str], reason: str) -> list[str]:
    fetcher = Fetcher(client)
    in_force = {each["entity"]: each["since"] for each in await fetcher.items("retirements", state=IN_FORCE)}
    of_no_entity = [each for each in ids if each in in_force and not await fetcher.entity(each)]
    named = await _named(fetcher, [each for each in ids if each not in of_no_entity], engines, nodes)
    named |= {each: _stand_in(each) for each in of_no_entity}
    lifted = {key: entity for key, entity in named.items() if key in in_force}
    for key, entity in named.items():
        above = [each for each in lineage(key) if each in in_force and each not in lifted]
        if above and entity.get("retired"):
            raise UserError(f"{key} is retired as part of {above[0]}, so nothing was changed; lift that id too")
    if missing := [each for each in ids if each not in lifted]:
        raise UserError(f"{missing[0]} is not retired, so nothing was changed")
    if not lifted:
        raise UserError(f"nothing of {', '.join([*engines, *nodes])} is retired")
    catalog, when = await fetcher.catalog(), _after(in_force[key] for key in lifted)
    return await _send(client, [_event(catalog, entity, RETIREMENT_LIFTED, when, reason) for entity in lifted.values()])


def retire(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...")] = None,
    engine: Annotated[list[str] | None, typer.Option(help="All of this engine's pipelines and sources.")] = None,
    node: Annotated[list[str] | None, typer.Option(help="All of this Waggle node's plugins and sources.")] = None,
    reason: Annotated[str, typer.Option(help="Why it is gone, or back. It is kept in history.")] = "",
    lift: Annotated[bool, typer.Option("--lift", help="Undo the retirement, from now on.")] = False,
    url: Url = None,
    data_dir: IdleDataDir = None,
    as_json: Json = False,
) -> None:
    """Record that entities are gone for good. They leave verdicts and findings, and keep their history."""
    if not (ids or engine or node):
        raise WrongCall("give an ID, --engine or --node")
    if not (lift or reason.strip()):
        raise WrongCall("--reason is missing or empty; say why it is gone")
    act, done = (_lift, "lifted") if lift else (_retire, "retired")
    changed = with_client(
        client_settings(url, data_dir), lambda client: act(client, ids or [], engine or [], node or [], reason)
    )
    print(json.dumps({done: changed}) if as_json else "\n".join(f"{done} {each}" for each in changed))
