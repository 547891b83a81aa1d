"""Erase a stream that this worker owns, and keep its events out from then on.

The stream starts anew with its next event, at a version above all that were erased. So readers need no rule of their
own, and an erased head is known by its version wherever it turns up.
"""

from collections.abc import Callable
from contextlib import suppress

from history.database import Database
from history.erasure import removal
from history.erasure.letters import letters_of
from history.erasure.marks import event_marks, letter_marks, mark_events, store_marks, stored_among, stored_event_marks
from history.erasure.records import Erasure, Request, open_requests, record_erasure, stored_erasures
from history.rows import Rows, event_key
from history.writer import Writer
from lifecycles.engine.head import UNSEEN, Head
from processors.fold.memory import Memory
from schemas.dead_letters import DeadLetter, expired, letter_id
from schemas.events import Event


def _expired(event: Event, erasure: Erasure) -> DeadLetter:
    """It may be new, so it must not go unreported. It may be an erased one, so nothing of it is kept."""
    letter, cause = letter_id(event_marks(event)[0]), expired(erasure.expired)
    return DeadLetter(letter, event.time, event.record.topic, "a stream that has been erased", cause)


def drop_erased(database: Database, memory: Memory, by_stream: dict[str, list[Event]]) -> list[DeadLetter]:
    """Take the repeats of erased events out of a batch. Events that are later than all of those cost no query.

    Gives letters for those that may repeat what retention had deleted before.
    """
    if not memory.erasures:
        return []
    erasures = {stream: erasure for stream in by_stream if (erasure := memory.erasure_of(stream))}
    marks = {
        id(event): event_marks(event)
        for stream, erasure in erasures.items()
        for event in by_stream[stream]
        if event.record.time <= erasure.until
    }
    erased, letters = stored_among(database, {mark for each in marks.values() for mark in each}), []
    for stream, erasure in erasures.items():
        events = [event for event in by_stream.pop(stream) if erased.isdisjoint(marks.get(id(event), ()))]
        letters += [_expired(event, erasure) for event in events if event.record.time <= erasure.expired]
        if new := [event for event in events if event.record.time > erasure.expired]:
            by_stream[stream] = new
    return letters


def _mark_letters(database: Database, stream: str) -> int:
    """Some hold a valid event, which could yet be taken. Gives the latest time that one of those reports."""
    marks, until = [], 0
    for letter in letters_of(database, stream):
        marks += letter_marks(letter)
        with suppress(ValueError, KeyError):
            event = database.catalog.stored_event(letter.topic, 0, letter.content)
            marks += stored_event_marks(event)
            until = max(until, event.record.time)
    store_marks(database, marks)
    return until


def _record(database: Database, writer: Writer, memory: Memory, request: Request) -> None:
    stream, bounds = request.stream, removal.bounds_of(database, request.stream)
    # An odd version is that of a head that has left memory.
    version = (max(bounds.version, (memory.known.get(stream) or memory.first_head(stream)).version) | 1) + 2
    # This fails if another worker has taken over, whose newer rows the bounds might include.
    fence = Rows()
    fence.retract([event_key(stream, 0, "")])
    writer.write(fence)
    mark_events(database, stream, version)
    until = max(bounds.until, _mark_letters(database, stream))
    # From here on, whoever takes over goes on with it.
    record_erasure(database, request, bounds._replace(version=version, until=until))


def _let_go(memory: Memory, stream: str, erasure: Erasure) -> dict[str, Head]:
    """Forget the stream, unless it has started anew. Gives what readers must be told."""
    if memory.known.get(stream, UNSEEN).version > erasure.version:
        return {}
    memory.forget([stream])
    memory.headless.pop(stream, None)
    return {stream: erasure.last_head}


def erase(database: Database, writer: Writer, memory: Memory, request: Request) -> dict[str, Head]:
    """Mark and hide what the stream holds, unless that has been done for this request."""
    if request.number not in (memory.erasure_of(request.stream) or Erasure()).numbers:
        _record(database, writer, memory, request)
        memory.erasures = stored_erasures(database)
    erasure = memory.erasure_of(request.stream)
    assert erasure
    removal.hide_rows(database, request.stream, erasure)
    return _let_go(memory, request.stream, erasure)


def take_over_erasures(database: Database, memory: Memory, owns: Callable[[str], bool]) -> dict[str, Head]:
    """Before any head is loaded: hide what a crash has left, and forget erased heads that the changelog still had."""
    memory.erasures, heads = stored_erasures(database), dict[str, Head]()
    if not memory.erasures:
        return heads
    begun = {request.stream for request in open_requests(database) if owns(request.stream)}
    for stream in begun:
        if erasure := memory.erasure_of(stream):
            removal.hide_rows(database, stream, erasure)
    for stream in {*begun, *memory.known}:
        if (erasure := memory.erasure_of(stream)) and owns(stream):
            heads |= _let_go(memory, stream, erasure)
    return heads
