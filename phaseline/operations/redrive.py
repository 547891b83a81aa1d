"""Send dead letters through intake again."""

import asyncio
import codecs
import time
from collections.abc import Mapping, Sequence

from history.database import Database
from history.dead_letters import Fate, settle
from history.read.events import identity_of, stored_twins
from history.read.former_copies import former_copies
from history.read.streams import bases_of
from ingest.json_values import parse_json
from ingest.publisher import Sink
from ingest.schema_registry import UserRegistry
from lifecycles.catalog import Catalog
from schemas.dead_letters import CONFLICT, DeadLetter, expired
from schemas.errors import BadRecord
from schemas.events import Event, from_json_object
from schemas.times import format_time
from schemas.wire import framing

_NOT_FOLDED = "the fold did not take it; see the newest dead letters"


def _from_json(catalog: Catalog, text: bytes, topic: str) -> Event:
    """`time` may be text, as intake takes it, or nanoseconds, as a letter shows it."""
    fields = parse_json(text)
    if isinstance(fields, dict) and type(moment := fields.get("time")) is int:
        if not 0 <= moment < 2**63:
            raise BadRecord(f"`time` {moment} is before 2000 or far ahead; check the producer's clock")
        fields["time"] = format_time(moment)
    return from_json_object(fields, topic, time.time_ns(), catalog.schemas)


def _obstacles(database: Database, events: Mapping[str, Event]) -> dict[str, str | None]:
    """By letter: None if its event is in history, or why it never can be. Left out if it only needs sending."""
    if not events:
        return {}
    twins = stored_twins(database, list(events.values()))
    bases = bases_of(database, {event.stream for event in events.values()})
    found: dict[str, str | None] = {}
    for letter, event in events.items():
        twin, base = twins.get(identity_of(event)), bases.get(event.stream)
        try:
            standing = database.catalog.stored_event(*twin[3:7]).digest if twin else None
        except (ValueError, KeyError):
            standing = None
        if standing == event.digest:
            found[letter] = None
        elif base and event.time <= base.time:
            found[letter] = expired(base.time)
        elif standing and standing < event.digest:
            found[letter] = CONFLICT
    copies = former_copies(database, list(events.values()))
    return found | {letter: None if copies[n] else CONFLICT for n, letter in enumerate(events) if n in copies}


class Redriver:
    def __init__(self, database: Database, sink: Sink, registry: UserRegistry | None) -> None:
        self._database, self._sink, self._registry = database, sink, registry

    async def _read_raw(self, value: bytes, topic: str) -> Event:
        writers: framing.Writers | None = None
        if self._registry and (schema_id := framing.id_in(value)) is not None:
            writer = await self._registry.writer(schema_id, topic)
            writers = {framing.prefix(schema_id): writer} if writer else {}
        return framing.decode(value, topic, time.time_ns(), writers, self._database.catalog.schemas)

    async def _event(self, letter: DeadLetter, body: bytes | None) -> Event:
        catalog = self._database.catalog
        if letter.topic not in catalog.schemas:
            raise BadRecord(f"there is no topic {letter.topic!r}")
        if body is not None and body.startswith(b"\0"):
            return await self._read_raw(body, letter.topic)
        if body is not None:
            return _from_json(catalog, body.removeprefix(codecs.BOM_UTF8), letter.topic)
        if letter.content:
            return _from_json(catalog, letter.content.encode(), letter.topic)
        if letter.raw:
            return await self._read_raw(letter.raw, letter.topic)
        raise BadRecord("it holds no record; give one with --body, or drop it")

    async def redrive(self, letters: Sequence[DeadLetter], body: bytes | None = None) -> dict[str, str]:
        """Returns why some stay. A letter goes only once its event is seen in history, so this may stop anywhere."""
        events, failed = {}, {}
        for letter in letters:
            try:
                events[letter.id] = await self._event(letter, body)
            except BadRecord as bad:
                failed[letter.id] = bad.cause
        # What is bound to fail is not sent, or it would make a second letter.
        outcomes = await asyncio.to_thread(_obstacles, self._database, events)
        if sending := {letter: event for letter, event in events.items() if letter not in outcomes}:
            await self._sink.send(list(sending.values()), wait=True)
            outcomes |= dict.fromkeys(sending, _NOT_FOLDED)
            outcomes |= await asyncio.to_thread(_obstacles, self._database, sending)
        folded = [letter for letter, cause in outcomes.items() if cause is None]
        await asyncio.to_thread(settle, self._database, folded, Fate.REDRIVEN)
        return failed | {letter: cause for letter, cause in outcomes.items() if cause}
