"""Fold the stored events afresh, and compare the result with the stored rows, the SQL views and the API."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from history.database import Database
from history.read import audit
from phaseline.operations.verify_history import Check, check_history
from query_api.event_loop import from_history
from query_api.state.live_view import LiveView

MAX_REPORTED = 100
_PATIENCE_SECONDS = 10.0


@dataclass
class Report:
    streams: int = 0
    events: int = 0
    entities: int = 0
    transitions: int = 0
    busy_streams: int = 0  # never held still: their older rows were checked, unless a refold was pending
    different_streams: int = 0
    differences: list[dict[str, str]] = field(default_factory=list)

    def add(self, stream: str, faults: Sequence[tuple[str, str]]) -> None:
        self.different_streams += bool(faults)
        self.differences += [{"stream": stream, "where": where, "difference": what} for where, what in faults[:5]]
        del self.differences[MAX_REPORTED:]


async def _check_group(database: Database, view: LiveView, streams: Sequence[str]) -> dict[str, Check]:
    """Writes go on meanwhile, so a stream that moved, or that the API has yet to see, is read again."""
    checks: dict[str, Check] = {}
    deadline = None
    while streams:
        served = {stream: view.heads.get(stream) for stream in streams}
        checked = await from_history(check_history, database, streams)
        deadline = deadline or time.monotonic() + _PATIENCE_SECONDS
        again = []
        for stream, check in checked.items():
            checks[stream], head = check, check.head
            if not check.moved and (head is None or (head.evicted and stream not in view.heads)):
                continue
            now = view.heads.get(stream)
            shown = next(
                (each for each in (served[stream], now) if each and head and each.version == head.version), None
            )
            if shown and not check.moved:
                check.faults += [] if shown == head else [("api", "it serves another state than history holds")]
            elif time.monotonic() < deadline and not check.faults:
                again.append(stream)
            elif check.moved or now != served[stream]:
                check.moved = True
            else:
                check.faults.append(("api", "it does not serve the version that history holds"))
        streams = again
        await asyncio.sleep(0.1 if again else 0)
    return checks


async def verify(database: Database, view: LiveView) -> Report:
    report, unmatched = Report(), set(view.heads)
    groups = audit.stream_groups(database)
    while group := await from_history(next, groups, None):
        for stream, check in (await _check_group(database, view, group)).items():
            unmatched.discard(stream)
            report.streams += 1
            report.events += check.events
            report.entities += check.entities
            report.transitions += check.transitions
            report.busy_streams += check.moved
            report.add(stream, check.faults)
    for stream in sorted(unmatched & view.heads.keys()):  # The others have been erased meanwhile.
        report.add(stream, [("api", "it serves a stream that history lacks")])
    return report
