"""The dead letters that belong to a stream. Most hold a record that is invalid, and so has no stream on record."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import msgspec

from history.database import Database
from history.dead_letters import fates_of
from history.erasure.marks import letter_marks, mark_in_sql, stored_among
from history.maintenance.deletes import purge
from lifecycles.catalog import Catalog
from schemas.dead_letters import FROM_HISTORY, DeadLetter
from schemas.keys import lifecycle_name, stream_names
from schemas.records.base import Record
from schemas.topics import DECLARED

_LETTERS_PER_READ = 100  # each may hold 1 MiB


@cache
def _unchecked(record_type: type[Record]) -> Any:
    return msgspec.defstruct("Unchecked", [], bases=(record_type,), namespace={"__post_init__": lambda _: None})


def _stream_named_in(fields: dict[str, Any], record_type: type[Record]) -> str | None:
    """The stream that an event would have had, whatever else is wrong with it."""
    known = msgspec.structs.fields(record_type)
    values = {each.name: "" for each in known if each.required}
    values |= {each.name: fields[each.name] for each in known if fields.get(each.name) is not None}
    with suppress(TypeError, AttributeError, ValueError):  # A name is no text.
        return str(_unchecked(record_type)(**values).stream())
    return None


def _as_avro(name: bytes) -> bytes:
    """A string's length comes before it, doubled and in groups of seven bits. No name needs three groups."""
    length = 2 * len(name)
    return bytes([length] if length < 128 else [length & 127 | 128, length >> 7]) + name


def _belongs(catalog: Catalog, letter: DeadLetter, stream: str) -> bool:
    if letter.origin.removeprefix(FROM_HISTORY).startswith(f"stream {stream}, "):
        return True
    with suppress(ValueError, KeyError, RecursionError):
        fields = msgspec.json.decode(letter.content or letter.raw, type=dict[str, Any])
        return _stream_named_in(fields, catalog.stored_types[letter.topic]) == stream
    lifecycle = catalog.removed.get(lifecycle_name(stream)) or catalog.lifecycle_of(stream)
    own = [lifecycle.name] if lifecycle.topic == DECLARED else []  # They all share that topic.
    names = [name.encode() for name in (*own, *stream_names(stream)) if name]
    body = letter.content.encode() or letter.raw
    return letter.topic == lifecycle.topic and all(
        _as_avro(name) in body or msgspec.json.encode(name.decode()) in body for name in names
    )


def letters_of(database: Database, stream: str) -> Iterator[DeadLetter]:
    """Also those that were dropped or redriven, if their content is still stored."""
    # Every way of writing a name leaves its letters and digits as they are.
    words = re.findall("[A-Za-z0-9]+", " ".join(stream_names(stream)[-1:]))
    rows = database.rows(
        "SELECT DISTINCT id FROM phaseline.private_dead_letters WHERE fate = 0"
        " AND (position(origin, %(stream)s) OR position(content, %(word)s) OR position(raw, %(word)s)) ORDER BY id",
        {"stream": stream, "word": max(words, key=len, default="")},
    )
    for start in range(0, len(rows), _LETTERS_PER_READ):
        for row in database.rows(
            "SELECT id, time, topic, origin, cause, content, raw FROM phaseline.private_dead_letters"
            " WHERE fate = 0 AND id IN %(ids)s LIMIT 1 BY id",
            {"ids": [letter for (letter,) in rows[start : start + _LETTERS_PER_READ]]},
        ):
            if _belongs(database.catalog, letter := DeadLetter(*row), stream):
                yield letter


def still_wanted(database: Database, letters: Sequence[DeadLetter]) -> list[DeadLetter]:
    """Leave out the letters that were erased, dropped or redriven, whose content must not be stored again."""
    if not letters:
        return []
    marks, fates = list(map(letter_marks, letters)), fates_of(database, {letter.id for letter in letters})
    erased = stored_among(database, {mark for each in marks for mark in each})
    return [each for each, own in zip(letters, marks, strict=True) if erased.isdisjoint(own) and not fates.get(each.id)]


def purge_letters(database: Database) -> None:
    """Rewrite the table without the letters that have a mark, and without the content of those that are settled."""
    letters, mark = "phaseline.private_dead_letters", mark_in_sql("id")
    erased = f"SELECT mark FROM phaseline.private_erasure_marks WHERE mark IN (SELECT {mark} FROM {letters})"
    settled = f"SELECT id FROM {letters} WHERE fate > 0"
    rows = database.rows(
        f"SELECT DISTINCT id FROM {letters} WHERE fate = 0 AND ({mark} IN ({erased}) OR id IN ({settled}))"
    )
    purge(database, "private_dead_letters", "id", [letter for (letter,) in rows], where="fate = 0")
