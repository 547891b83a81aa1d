"""Count the moves that one kind's entities made from state to state, and those that their rules refused."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from history.database import Database
from history.read.alternatives import values_of
from history.read.filters import PLAIN_FINAL, Filter, add_fields, instant, of_streams
from history.read.latest_transitions import JoinedMove
from history.schema.views.stays import LAST_KNOWN_FIELDS, renamings
from lifecycles.engine.model import ILLEGAL, Kind
from lifecycles.engine.selection import Selection


class MoveKind(NamedTuple):
    previous: str  # empty when an entity began
    state: str
    illegal: bool = False


def _of_kind(selection: Selection) -> Filter:
    where = of_streams(selection)
    where.add("kind = {}", selection.kind.name)
    return where


def _other_fields(selection: Selection) -> dict[str, list[str]]:
    """The wanted fields that are no part of a stream's key."""
    return {name: values for name, values in values_of(selection).items() if name not in selection.lifecycle.names}


def _made(database: Database, selection: Selection, start: int, end: int, is_joined: bool) -> Counter[MoveKind]:
    stored = _of_kind(selection)
    shown = Filter(["true"], stored.parameters)
    add_fields(shown, selection)
    renamed = f"{stored.terms[0]} AND end >= {instant(start)}" if _other_fields(selection) else "false"
    by_joins = f"""
        UNION ALL SELECT toString(stored_state), state, fields FROM phaseline.private_joined
        WHERE {stored.sql} AND state != stored_state AND since >= {instant(start)} AND since < {instant(end)}
    """
    rows = database.rows(
        f"""
        SELECT left, entered, count() FROM
        (
            SELECT toString(previous) AS left, toString(next_state) AS entered, {LAST_KNOWN_FIELDS} AS fields
            FROM phaseline.private_history AS stay FINAL {renamings(renamed)}
            WHERE role IN ('move', 'slot') AND {stored.sql} AND end >= {instant(start)} AND end < {instant(end)}
            {by_joins if is_joined else ""}
        )
        WHERE {shown.sql} GROUP BY ALL SETTINGS {PLAIN_FINAL}
        """,
        shown.parameters,
    )
    return Counter({MoveKind(previous, state): count for previous, state, count in rows})


def _refusal(kind: Kind, anomaly: str) -> dict[str, str] | None:
    """`previous`, `state` and any fields that the anomaly names. None if it is about no move of this kind."""
    if kind.illegal_wording:
        found = re.match(f"{ILLEGAL}: {kind.illegal_wording}", anomaly, re.DOTALL)
        return found.groupdict() if found else None
    move = anomaly.removeprefix(f"{ILLEGAL}: {kind.name} cannot go from ")
    # A state's own name may have " to " in it.
    readings = [(move[: it.start()], move[it.start() + len(" to ") :]) for it in re.finditer("(?= to )", move)]
    return next(({"previous": a, "state": b} for a, b in readings if a in kind.states and b in kind.states), None)


def _refused(database: Database, selection: Selection, start: int, end: int) -> Counter[MoveKind]:
    """A refused move changes nothing, so only the anomaly of its event tells of it."""
    entities, wanted = _of_kind(selection), _other_fields(selection)
    flagged = f"role = 'event' AND time >= {start} AND time < {end} AND notEmpty(anomalies)"
    # Few streams have any, and finding them without FINAL is cheap.
    candidates = f"SELECT stream FROM phaseline.private_history WHERE {flagged} AND {of_streams(selection).sql}"
    streams = f"stream IN ({candidates})"
    add_fields(entities, selection)
    ids = f"SELECT id FROM phaseline.private_history FINAL WHERE role IN ('form', 'forgotten') AND {entities.sql}"
    rows = database.rows(
        f"""
        SELECT anomaly, count() FROM phaseline.private_history FINAL ARRAY JOIN anomalies AS anomaly
        WHERE {flagged} AND {streams} AND startsWith(anomaly, '{ILLEGAL}')
            {f"AND arrayExists(it -> it IN ({ids} AND {streams}), entity_ids)" if wanted else ""}
        GROUP BY anomaly SETTINGS {PLAIN_FINAL}
        """,
        entities.parameters,
    )
    counts = Counter[MoveKind]()
    for anomaly, count in rows:
        told = _refusal(selection.kind, anomaly)
        if told and all(told[name] in values for name, values in wanted.items() if name in told):
            counts[MoveKind(told["previous"], told["state"], illegal=True)] += count
    return counts


def move_counts(
    database: Database, selection: Selection, start: int, end: int, is_joined: bool, joined: Sequence[JoinedMove]
) -> Counter[MoveKind]:
    """In [start, end). `is_joined` says whether the views' joins make any, and `joined` has those that they lack."""
    counts = _made(database, selection, start, end, is_joined)
    counts.update(MoveKind(each.stored.state, each.joined.state) for each in joined if start <= each.joined.since < end)
    return counts + _refused(database, selection, start, end) if selection.kind.moves is not None else counts
