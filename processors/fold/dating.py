"""Give the copies of an event that was dated ahead the time from which its first copy counts.

Such an event is stored under its arrival, and a repeat arrives later. So a repeat would not find it in its own place.
"""

from collections import defaultdict
from collections.abc import Mapping

from history.database import Database
from history.read.chunks import StoredEvent
from history.read.events import Identity, identity_of, stored_twins
from history.read.streams import bases_of
from lifecycles.engine.fold import Point, instant_of
from schemas.arrival import arrived
from schemas.dead_letters import DeadLetter, expired, refused
from schemas.events import Event


def _dated(events: list[Event], twins: Mapping[Identity, StoredEvent], taken: set[tuple[int, str]]) -> list[Event]:
    """One stream's events. `taken` has the times and ids of stored ones."""
    first_arrivals, dated, floor = dict[Identity, int](), [], 0
    for event in sorted(events, key=instant_of):
        identity = identity_of(event)
        if twin := twins.get(identity):
            first_arrivals[identity] = twin.received
        elif identity not in first_arrivals:
            received = event.received
            if event.time != event.record.time:
                # Two events may share an id and an arrival. The one that reports the later time goes just after.
                received = floor = max(floor, received)
                while (received, event.event_id) in taken:
                    received = floor = received + 1
                taken.add((received, event.event_id))
            first_arrivals[identity] = received
        dated.append(arrived(event, first_arrivals[identity]))
    return dated


class Dating:
    """For one batch. It costs nothing while clocks are right, and no query while a fast one's events come in order."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._by_stream: dict[str, list[Event]] = {}
        self._suspects: list[Event] = []  # those that history may have under another time, or whose place may be taken
        self._dated_until: dict[str, int] = {}

    def note(self, events: list[Event], end: Point, has_unfolded: bool) -> None:
        """Take one stream's events, and the point after those that it has folded."""
        dated_until, suspects, any_ahead = end.dated_until, [], False
        for event in events:
            reported = event.record.time
            any_ahead = any_ahead or event.time != reported
            if has_unfolded or reported <= dated_until or (event.time != reported and event.time <= end.time):
                suspects.append(event)
        if suspects or any_ahead:
            self._by_stream[events[0].stream], self._dated_until[events[0].stream] = events, dated_until
            self._suspects += suspects

    def settle(self) -> tuple[dict[str, list[Event]], list[DeadLetter]]:
        """The events of the streams in which times may have changed, and letters for those that are refused."""
        twins, taken = stored_twins(self._database, self._suspects), defaultdict[str, set[tuple[int, str]]](set)
        for row in twins.values():
            taken[row.stream].add((row.time, row.event_id))
        unmatched = [
            event
            for event in self._suspects
            if event.record.time <= self._dated_until[event.stream] and identity_of(event) not in twins
        ]
        bases = bases_of(self._database, {event.stream for event in unmatched}) if unmatched else {}
        letters, gone = [], set[Identity]()
        for event in unmatched:  # Retention may have deleted its twin.
            if (base := bases.get(event.stream)) and event.record.time <= base.dated_until:
                letters.append(refused(event, expired(base.dated_until)))
                gone.add(identity_of(event))
        return {
            stream: _dated([each for each in events if identity_of(each) not in gone], twins, taken[stream])
            for stream, events in self._by_stream.items()
        }, letters
