"""Sum the stays of one kind's entities, by state, by group and by step of time.

The engine sums only where stays begin and end, so a stay costs the same however many steps it spans.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any, NamedTuple

import msgspec

from history.database import Database
from history.read.filters import PLAIN_FINAL, Filter, add_fields, instant, of_streams
from history.read.latest_transitions import JoinedMove
from history.schema.views.spells import Scope, retirements_of
from history.schema.views.stays import JOINED_STAYS, ended_stays, last_stays
from lifecycles.engine.selection import Selection
from schemas.errors import Unavailable, UserError
from schemas.keys import stream_names

MAX_ROWS = 100_000
MAX_BYTES = 1 << 30  # Exact percentiles hold the length of every stay.
# The engine takes the value just above a rank. From a hair below, that is the nearest rank.
_LEVELS = ", ".join(repr(level - 1e-12) for level in (0.5, 0.95, 0.99))

_GIVEN = "Array(Tuple(String, String, String, String, Nullable(String), String, Bool, Int64, Nullable(Int64)))"
_GIVEN_STAYS = f"""
    SELECT given.1 AS stream, given.2 AS kind, given.3 AS id, given.4 AS state, given.5 AS reason, given.6 AS fields,
        given.7 AS closed, fromUnixTimestamp64Nano(given.8, 'UTC') AS start,
        fromUnixTimestamp64Nano(given.9, 'UTC') AS end
    FROM system.one ARRAY JOIN JSONExtract(%(joined)s, '{_GIVEN}') AS given
"""


@dataclass(frozen=True)
class Question:
    selection: Selection
    reasons: Sequence[str]
    group_by: Sequence[str]
    start: int
    end: int
    step: int
    now: int  # A stay that has not ended has lasted until then.
    has_retired: bool  # whether a retirement may bear on them
    is_joined_in_views: bool
    joined: Sequence[JoinedMove]  # that the views do not have


class StateStats(NamedTuple):
    step: int  # its number, from 0
    key: str  # orders the rows of a step
    state: str
    group: dict[str, Any]
    entered: int
    ended: int
    time: int
    percentiles: Sequence[int]  # the 50th, 95th and 99th, if any stay ended


def _stays_of(joined: Sequence[JoinedMove], start: int) -> str:
    """As JSON, the stay that each join ends, and the one that it begins, unless the life ended before `start`."""
    stays = []
    for stream, stored, entity in joined:
        if entity.closed and entity.since < start:
            continue
        for each, end in ((stored, entity.since), (entity, None)):
            fields = msgspec.json.encode(each.fields).decode()
            stays.append([stream, each.kind, each.id, each.state, each.reason, fields, each.closed, each.since, end])
    return msgspec.json.encode(stays).decode()


def _with_retired_spans(stays: str, retirements: str) -> str:
    """Each stay with the weight 1, and each span of it in which its entity was retired with the weight -1.

    A retirement covers only the stay in which it was made. Where several overlap, each begins when the earlier end.
    """
    return f"""
        WITH toUnixTimestamp64Nano(start) AS first, toUnixTimestamp64Nano(until) AS last,
            arraySort(arrayFilter(it -> startsWith(concat(id, '.'), it.3) AND it.1 >= first, made)) AS own,
            arrayMap(
                (it, nth) -> (greatest(it.1, arrayMax(arraySlice(own.2, 1, nth - 1))), least(it.2, last), -1),
                own, arrayEnumerate(own)
            ) AS spans
        SELECT stream, state, reason, fields, has_ended, span.1 AS began, span.2 AS left, span.3 AS weight
        FROM ({stays}) AS stay
        ANY LEFT JOIN
        (
            SELECT stream, groupArray((retired_at, retired_until, concat(target, '.'))) AS made
            FROM ({retirements}) GROUP BY stream
        ) AS retired USING (stream)
        ARRAY JOIN arrayPushFront(arrayFilter(it -> it.1 < it.2, spans), (first, last, 1)) AS span
    """


def _stays(asked: Question) -> tuple[str, Filter]:
    """The stays that overlap the range, or end at its start, from `began` to `left`, and which of them are wanted."""
    selection, start, end = asked.selection, instant(asked.start), instant(asked.end)
    stored = of_streams(selection)
    streams = stored.sql
    stored.add("stay.kind = {}", selection.kind.name)
    for column, values in (("id", selection.narrowing.ids), ("stay.state", selection.states)):
        if values:
            stored.add(f"{column} IN {{}}", list(values))
    shown = Filter(["true"], stored.parameters)
    add_fields(shown, selection)
    needs_fields = len(shown.terms) > 1 or any(name in selection.kind.fields for name in asked.group_by)
    if asked.reasons:
        shown.add("ifNull(reason, '') IN {}", list(asked.reasons))
    renamed = f"{streams} AND end >= {start}" if needs_fields else "false"
    ended = ended_stays(f"{stored.sql} AND start < {end} AND end >= {start}", renamed)
    unmoved = Filter([stored.sql, f"since < {end} AND (NOT closed OR since >= {start})"], stored.parameters)
    if asked.joined:
        unmoved.add("(closed OR id NOT IN {})", [each.stored.id for each in asked.joined])
    last = last_stays([selection.kind.name] if asked.is_joined_in_views else [], unmoved.sql)
    # The state that ended a life counts as an instant.
    lasts_until = f"if(closed, start, greatest(start, {instant(asked.now)}))"
    columns = "SELECT stream, id, state, reason, fields, start"
    parts = [
        f"{columns}, end AS until, true AS has_ended FROM ({ended})",
        f"{columns}, {lasts_until}, false FROM ({last})",
    ]
    if asked.is_joined_in_views or asked.joined:
        stored.parameters["joined"] = _stays_of(asked.joined, asked.start)
        parts.append(
            f"{columns}, ifNull(end, {lasts_until}), end IS NOT NULL"
            f" FROM ({_GIVEN_STAYS if asked.joined else JOINED_STAYS}) AS stay WHERE {stored.sql} AND start < {end}"
        )
    stays = " UNION ALL ".join(parts)
    if not asked.has_retired:
        times = "toUnixTimestamp64Nano(start) AS began, toUnixTimestamp64Nano(until) AS left"
        return f"SELECT *, {times}, 1 AS weight FROM ({stays})", shown
    scope = Scope(streams, max(asked.start, 0), asked.end)
    return _with_retired_spans(stays, retirements_of([selection.lifecycle], streams, scope, "form")), shown


def _grouped_by(name: str, selection: Selection, parameters: dict[str, Any]) -> str:
    if name == "reason":
        return "ifNull(reason, '')"
    if name in selection.lifecycle.names:
        return f"splitByChar('.', stream)[{selection.lifecycle.names.index(name) + 2}]"
    parameters[parameter := f"by{len(parameters)}"] = name
    return f"replaceRegexpOne(JSONExtractRaw(fields, %({parameter})s), '^$', 'null')"


def _value(name: str, selection: Selection, text: str) -> Any:
    if name == "reason":
        return text or None
    return stream_names(f".{text}")[0] if name in selection.lifecycle.names else msgspec.json.decode(text)


def _edges(database: Database, asked: Question) -> Sequence[Sequence[Any]]:
    """By key and step: how many more stays are under way after it, and the sum of their offsets in it, signed."""
    stays, shown = _stays(asked)
    groups = [_grouped_by(name, asked.selection, shown.parameters) for name in asked.group_by]
    keys = "".join(f"{group} AS key{number}, " for number, group in enumerate(groups))
    return database.rows(
        f"""
        WITH greatest(if(sign = 1, began, left) - {asked.start}, 0) AS offset,
            has_ended AND sign = -1 AND weight = 1 AS is_end
        SELECT {keys}state, intDiv(offset, {asked.step}) AS step,
            sum(sign * weight), sum(toInt128(sign * weight * (offset - step * {asked.step}))),
            countIf(sign = 1 AND weight = 1 AND began >= {asked.start}), countIf(is_end),
            quantilesExactIf({_LEVELS})(left - began, is_end)
        FROM ({stays}) ARRAY JOIN [1, -1] AS sign
        WHERE {shown.sql} AND left >= {asked.start} AND if(sign = 1, began, left) < {asked.end}
        GROUP BY ALL ORDER BY {", ".join(str(number + 1) for number in range(len(groups) + 2))} LIMIT {2 * MAX_ROWS + 1}
        SETTINGS max_memory_usage = {MAX_BYTES}, {PLAIN_FINAL}
        """,
        shown.parameters,
    )


def _series(asked: Question, key: tuple[str, ...], edges: dict[int, Sequence[Any]]) -> Iterator[StateStats]:
    """The rows of one state in one group, for the steps in which there is anything to tell."""
    group = {name: _value(name, asked.selection, text) for name, text in zip(asked.group_by, key, strict=False)}
    named = ("\0".join(key), key[-1], group)
    span, under_way = asked.end - asked.start, 0
    for first, following in zip(edges, [*list(edges)[1:], -(-span // asked.step)], strict=True):
        change, offsets, entered, ended, percentiles = edges[first]
        under_way += change
        for step in range(first, following if under_way else first + 1):
            time = under_way * min(asked.step, span - step * asked.step)
            if step > first:
                yield StateStats(step, *named, 0, 0, time, ())
            elif entered or ended or time != offsets:
                yield StateStats(step, *named, entered, ended, time - offsets, percentiles if ended else ())


def state_stats(database: Database, asked: Question) -> list[StateStats]:
    """By step, group and state. Raises UserError if it would take more than MAX_ROWS or MAX_BYTES."""
    try:
        edges = _edges(database, asked) if asked.start < asked.end else []
    except Unavailable as error:
        if "MEMORY_LIMIT_EXCEEDED" not in str(error):
            raise
        raise UserError("the range has too many stays to sum in memory; take a shorter range, or a filter") from None
    width = len(asked.group_by) + 1
    by_key = groupby(edges, lambda row: tuple(row[:width]))
    rows = (row for key, own in by_key for row in _series(asked, key, {each[width]: each[width + 1 :] for each in own}))
    found = list(islice(rows, MAX_ROWS + 1))
    if len(found) > MAX_ROWS or len(edges) > 2 * MAX_ROWS:
        raise UserError(
            f"the answer would have more than {MAX_ROWS:,} rows; take a longer `step`, a shorter range,"
            " fewer fields in `group_by`, or a filter"
        )
    return sorted(found, key=lambda row: row[:2])
