"""Fill a page that is in the order of streams, without sorting the rows of the streams that lie beyond the page."""

from collections.abc import Mapping, Sequence
from typing import Any

from history.database import Database
from history.read.chunks import IN_ORDER
from history.read.filters import of_streams
from lifecycles.engine.selection import Selection

_FIRST_WINDOW = 256  # stored heads, of which a stream may have several
_GROWTH = 16


def in_stream_order(
    database: Database, selection: Selection, query: str, parameters: Mapping[str, Any], limit: int
) -> list[Sequence[Any]]:
    """Run `query` over ever wider windows of streams. It must be ordered by stream, and hold `{window}` as a term."""
    streams = of_streams(selection)
    found: list[Sequence[Any]] = []
    after, width = "", _FIRST_WINDOW
    while len(found) < limit:
        beyond = database.rows(
            f"SELECT stream FROM phaseline.private_history WHERE role = 'head' AND {streams.sql}"
            f" AND stream > %(window_after)s ORDER BY {IN_ORDER.format('')} LIMIT 1 OFFSET {width}",
            {**streams.parameters, "window_after": after},
        )
        last = beyond[0][0] if beyond else None
        window = "stream > %(window_after)s" + (" AND stream <= %(window_last)s" if last else "")
        bounds = {"window_after": after, "window_last": last}
        found += database.rows(
            f"{query.replace('{window}', window)} LIMIT {limit - len(found)}", {**parameters, **bounds}
        )
        if last is None:
            break
        after, width = last, width * _GROWTH
    return found
