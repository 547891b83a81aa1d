"""What the SQL of verdicts reads: spells, and the retirements that bear on a stream. All times are nanoseconds."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from clickhouse_connect.driver.binding import format_query_value

from history.read.filters import instant
from lifecycles.builtin.retirement import IN_FORCE, RETIREMENT
from lifecycles.engine.head import END_OF_TIME
from lifecycles.engine.model import Lifecycle
from schemas.keys import stream_key


@dataclass(frozen=True)
class Scope:
    """Which verdicts are wanted. All but `streams`, the range and `now` only spare the engine work."""

    streams: str  # a condition on `stream`
    start: int = 0
    end: int = END_OF_TIME
    now: str = "toUnixTimestamp64Nano(now64(9))"  # no heartbeat runs out after this
    sources: str = "true"  # a condition on `stream` that all their sources meet
    has_retired: bool = True  # whether a retirement may bear on them
    has_retired_sources: bool = True

    @property
    def overlaps(self) -> str:
        """A condition on a stored row that has ended."""
        return f"end > {instant(self.start)} AND start < {instant(self.end)}"


def spells(where: str, scope: Scope) -> str:
    """Those that overlap the range, from `began` to `ended`."""
    return f"""
        SELECT stream, toString(next_state) AS aspect, state, reason, flagged, detail, touched AS heard, opened AS due,
            if(role = 'spell', toUnixTimestamp64Nano(start), toInt64(position)) AS began,
            if(role = 'spell', time, {END_OF_TIME}) AS ended
        FROM phaseline.private_history FINAL
        WHERE (role = 'last_spell' OR (role = 'spell' AND {scope.overlaps})) AND NOT closed AND {where}
    """


def stays(where: str, scope: Scope, with_spells: bool = False) -> str:
    """Entities' stays that overlap the range, from `began` to `ended`. Only spells have an `aspect`."""
    last, earlier = ["form", "forgotten", *["last_spell"] * with_spells], ["move", *["spell"] * with_spells]
    return f"""
        SELECT stream, kind, id, state, closed, fields, if(id = '', toString(next_state), '') AS aspect,
            if(id = '', log.detail, '') AS detail,
            if(role = 'last_spell', toInt64(position), toUnixTimestamp64Nano(greatest(start, since))) AS began,
            multiIf(role = 'move', toUnixTimestamp64Nano(end), time > 0, time, {END_OF_TIME}) AS ended
        FROM phaseline.private_history AS log FINAL
        WHERE (role IN {last} OR (role IN {earlier} AND {scope.overlaps})) AND state != '' AND {where}
    """


def starting_with(starts: Iterable[str]) -> str:
    """A condition on `stream`."""
    return "(" + " OR ".join(f"startsWith(stream, '{each}')" for each in starts) + ")"


def by_lifecycle(values: Mapping[str, str] | Mapping[str, int], key: str = "stream") -> str:
    """An expression for the value of the lifecycle that a key or an id is of."""
    first, *others = (str(format_query_value(each)) for each in values.values())
    if set(others) <= {first}:
        return first
    return f"transform(splitByChar('.', {key})[1], {list(values)}, [{', '.join([first, *others])}], {first})"


def retirements_of(
    lifecycles: Sequence[Lifecycle[Any, Any]], where: str, scope: Scope, role: str = "last_spell"
) -> str:
    """For each of their streams, each time that it or an id above or under it, the `target`, was retired.

    The streams are those that have a row of this `role`.
    """
    of_lifecycle = starting_with(stream_key(RETIREMENT.name, f"{each.name}.") for each in lifecycles)
    parts = {each.name: len(each.names) + 1 for each in lifecycles}
    of_target = by_lifecycle(parts, "target")
    return f"""
        SELECT stream, target, retired_at, retired_until
        FROM
        (
            SELECT DISTINCT stream, arrayStringConcat(arraySlice(splitByChar('.', stream), 1, parts), '.') AS above
            FROM phaseline.private_history ARRAY JOIN range(2, {max(parts.values()) + 1}) AS parts
            WHERE role = '{role}' AND {where}
        ) AS streams
        JOIN
        (
            SELECT JSONExtractString(fields, 'entity') AS target, began AS retired_at, ended AS retired_until,
                arrayStringConcat(arraySlice(splitByChar('.', target), 1, {of_target}), '.') AS above
            FROM ({stays(f"{of_lifecycle} AND state = '{IN_FORCE}'", scope)})
        ) AS retired USING (above)
    """
