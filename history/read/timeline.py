"""Read the events that concern some entities, with what each did."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from history.database import Database
from lifecycles.catalog import Mentions
from lifecycles.engine.model import Transition

STEP = "time, stream, position, topic, event_id, record, received, anomalies, transitions"

Place = tuple[int, str, int]  # time, stream and position: the order of a timeline


class Span(NamedTuple):
    after: Place
    before: Place
    newest_first: bool


class Step(NamedTuple):
    place: Place
    topic: str
    event_id: str
    record: dict[str, Any]
    received: int
    anomalies: list[str]
    transitions: list[Transition]


def step_of(row: Sequence[Any]) -> Step:
    """From the columns of `STEP`."""
    time, stream, position, topic, event_id, record, received, anomalies, moves = row
    transitions = [
        Transition(stream + rest_of_id, time + offset, *move)
        for rest_of_id, offset, *move in msgspec.json.decode(moves or "[]")
    ]
    fields = msgspec.json.decode(record)
    return Step((time, stream, position), topic, event_id, fields, received, anomalies, transitions)


def _mentioning(number: int, mentions: Mentions, span: Span) -> str:
    """Without FINAL the index of links is used. It names the streams, so that no others are read."""
    first, last = max(mentions.times.start, span.after[0]), min(mentions.times.stop - 1, span.before[0])
    term = f"has(links, %(key{number})s) AND time BETWEEN {first} AND {last}"
    return (
        f"{term} AND stream IN (SELECT stream FROM phaseline.private_history"
        f" WHERE role = 'event' AND startsWith(stream, %(prefix{number})s) AND {term})"
    )


def select_steps(
    database: Database,
    streams_by_id: Mapping[str, str],
    span: Span,
    types: Sequence[str],
    limit: int,
    also: Sequence[tuple[str, range]] = (),
    mentions: Sequence[Mentions] = (),
) -> list[Step]:
    """An id that is a stream's key stands for all of that stream's events.

    `also` has parts of other streams, and `mentions` finds further events by the keys that they mention.
    """
    parts = "".join(
        f" OR (stream = %(also{n})s AND time >= {times.start} AND time < {times.stop})"
        for n, (_, times) in enumerate(also)
    )
    own = f"stream IN %(streams)s AND (has(%(ids)s, stream) OR hasAny(entity_ids, %(ids)s){parts})"
    wanted = " OR ".join(
        f"({term})" for term in (own, *(_mentioning(n, each, span) for n, each in enumerate(mentions)))
    )
    direction = "DESC" if span.newest_first else "ASC"
    # For so few streams, setting up more threads costs as much as the read.
    rows = database.rows(
        f"""
        SELECT {STEP}
        FROM phaseline.private_history FINAL
        WHERE role = 'event' AND ({wanted}) AND position > 0
            AND time BETWEEN {span.after[0]} AND {span.before[0]} {"AND type IN %(types)s" if types else ""}
            AND (time, stream, position) > %(after)s AND (time, stream, position) < %(before)s
        ORDER BY time {direction}, stream {direction}, position {direction} LIMIT {limit}
        SETTINGS max_threads = 1
        """,
        {
            "streams": [*streams_by_id.values(), *(stream for stream, _ in also)],
            **{f"also{n}": stream for n, (stream, _) in enumerate(also)},
            **{f"key{n}": each.key for n, each in enumerate(mentions)},
            **{f"prefix{n}": each.prefix for n, each in enumerate(mentions)},
            "ids": list(streams_by_id),
            "types": list(types),
            "after": span.after,
            "before": span.before,
        },
    )
    return list(map(step_of, rows))
