"""`phaseline retire`."""

import json
import time
from collections import defaultdict
from typing import Annotated

import typer

from lifecycles.emulator.host import HOSTS
from lifecycles.shipped import SHIPPED
from phaseline.client import Client, with_client
from phaseline.commands.shared.fetcher import Fetcher, Item
from phaseline.commands.shared.options import IdleDataDir, Json, Url, client_settings
from schemas.errors import UserError, WrongCall
from schemas.keys import stream_names
from schemas.records.base import RETIRED
from schemas.records.emulator import HOST_SUBJECT
from schemas.times import format_time, parse_time


def _event(entity: Item, reason: str) -> tuple[str, Item]:
    """With its topic. A source goes on the topic of its heartbeats."""
    lifecycle = SHIPPED.lifecycle_of(entity["id"])
    names = dict(zip(lifecycle.names, stream_names(entity["id"]), strict=False))
    if entity["kind"] == "source":
        lifecycle = next(each for each in SHIPPED.lifecycles.values() if each.topic == entity["topic"])
        names = {lifecycle.names[0]: entity["subject"]}
        if lifecycle.topic == HOSTS.topic and entity["subject"].startswith(HOST_SUBJECT):
            names = {"host": entity["subject"].removeprefix(HOST_SUBJECT)}
    if lifecycle.topic is None:
        raise UserError(f"a {entity['kind']} cannot be retired")
    # A producer's clock may be ahead of ours, and the retirement must come after its last word.
    when = max(time.time_ns(), parse_time(entity["detail"].get("last_heard") or entity["since"]))
    event = {"time": format_time(when), "type": RETIRED, "source": "phaseline retire", "message": reason}
    return lifecycle.topic, {**event, **names, "attributes": {"id": entity["id"]}}


async def _all_of(fetcher: Fetcher, route: str, topic: str, field: str, name: str) -> list[Item]:
    found = [*await fetcher.items(route, **{field: name}), *await fetcher.items("sources", topic=topic, subject=name)]
    if not found:
        raise UserError(f"no {field} named {name!r} has been seen")
    return found


async def _retire(client: Client, ids: list[str], engines: list[str], nodes: list[str], reason: str) -> list[str]:
    fetcher, entities = Fetcher(client), []
    for entity_id in ids:
        if not (entity := await fetcher.entity(entity_id)):
            raise UserError(f"no entity has the id {entity_id!r}, so nothing was retired; `phaseline status` finds ids")
        entities.append(entity)
        if entity["kind"] == "host":
            entities += await fetcher.items("sources", subject=HOST_SUBJECT + entity["host"])
    for engine in engines:
        entities += await _all_of(fetcher, "pipelines", "pipeline", "engine", engine)
    for node in nodes:
        entities += await _all_of(fetcher, "plugins", "plugin", "node", node)
    distinct, by_topic = {entity["id"]: entity for entity in entities}, defaultdict(list)
    for entity in distinct.values():
        topic, event = _event(entity, reason)
        by_topic[topic].append(event)
    for topic, events in by_topic.items():
        await client.send_events(topic, events)
    return list(distinct)


def retire(
    reason: Annotated[str, typer.Option(help="Why it is gone. It is kept in history.")],
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...")] = None,
    engine: Annotated[list[str] | None, typer.Option(help="All of this engine's pipelines and sources.")] = None,
    node: Annotated[list[str] | None, typer.Option(help="All of this Waggle node's plugins and sources.")] = None,
    url: Url = None,
    data_dir: IdleDataDir = None,
    as_json: Json = False,
) -> None:
    """Record that entities are gone for good. They leave verdicts and findings, and keep their history."""
    if not (ids or engine or node):
        raise WrongCall("give an ID, --engine or --node")
    if not reason.strip():
        raise WrongCall("--reason is empty; say why it is gone")
    retired = with_client(
        client_settings(url, data_dir), lambda client: _retire(client, ids or [], engine or [], node or [], reason)
    )
    print(json.dumps({"retired": retired}) if as_json else "\n".join(f"retired {each}" for each in retired))
