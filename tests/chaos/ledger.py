"""What was acknowledged, and how a deployment differs from the offline fold of it."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import islice

from lifecycles.shipped import SHIPPED
from schemas.times import format_time
from schemas.wire import framing

_STREAMS_PER_QUERY = 500
_NEVER_EARLY = 2**62
_QUERIES = {
    "events": "SELECT stream, toUnixTimestamp64Nano(time), event_id FROM phaseline.events",
    "transitions": "SELECT stream, id, toUnixTimestamp64Nano(time), previous, state, reason FROM phaseline.transitions",
    "entities": "SELECT stream, id, state, reason, toUnixTimestamp64Nano(since) FROM phaseline.entities",
}


@dataclass
class Comparison:
    events: int = 0
    entities: int = 0
    transitions: int = 0
    lost: int = 0
    doubled: int = 0  # stored twice, or never acknowledged
    differences: list[str] = field(default_factory=list)

    @property
    def agrees(self):
        return not (self.lost or self.doubled or self.differences)

    def note(self, place, shown, expected):
        if shown != expected:
            extra, missing = (next(iter(a - b), "nothing") for a, b in ((shown, expected), (expected, shown)))
            self.differences.append(f"{place} shows {extra} and lacks {missing}")


def _listed(replica, route):
    page = {"next": ""}
    while page["next"] is not None:
        response = replica.get(route, limit=10_000, cursor=page["next"])
        assert response.status_code == 200, response.text
        page = response.json()
        yield from ((item["id"], item["state"], item["reason"], item["since"]) for item in page["items"])


class Ledger:
    def __init__(self):
        self.streams = defaultdict(list)
        self.records = self.unreadable = 0
        self.unreadable_in_doubt = 0  # were sent again, so Kafka may hold them twice, and each gives a dead letter

    def acknowledged(self, record, value=None):
        self.streams[record.stream()].append((record.topic, value or framing.encode(record)))
        self.records += 1

    def _expected(self, streams, by_kind):
        rows = {view: Counter() for view in _QUERIES}
        for stream in streams:
            events = (framing.decode(value, topic, _NEVER_EARLY) for topic, value in self.streams[stream])
            folded = SHIPPED.fold_stream(stream, {(event.time, event.event_id): event for event in events}.values())
            rows["events"].update((stream, each.event.time, each.event.event_id) for each in folded)
            moves = [move for each in folded for move in each.effects.transitions]
            for move in {(move.id, move.slot or number): move for number, move in enumerate(moves)}.values():
                rows["transitions"][stream, move.id, move.time, move.previous, move.state, move.reason] += 1
            for entity in {entity.id: entity for each in folded for entity in each.effects.entities}.values():
                rows["entities"][stream, entity.id, entity.state, entity.reason, entity.since] += 1
                by_kind[entity.kind][entity.id, entity.state, entity.reason, format_time(entity.since)] += 1
        return rows

    def _compare_streams(self, database, streams, found, by_kind):
        for view, expected in self._expected(streams, by_kind).items():
            query = f"{_QUERIES[view]} WHERE stream IN %(streams)s"
            shown = Counter(map(tuple, database.rows(query, {"streams": streams})))
            setattr(found, view, getattr(found, view) + expected.total())
            found.note(f"the view {view}", shown, expected)
            if view == "events":
                found.lost += (expected - shown).total()

    def compare(self, database, replicas):
        found, by_kind, streams = Comparison(), defaultdict(Counter), iter(sorted(self.streams))
        while group := list(islice(streams, _STREAMS_PER_QUERY)):
            self._compare_streams(database, group, found, by_kind)
        [(stored,)] = database.rows("SELECT count() FROM phaseline.events")
        found.doubled = stored - (found.events - found.lost)
        [(letters,)] = database.rows("SELECT count() FROM phaseline.dead_letters")
        if not 0 <= letters - self.unreadable <= self.unreadable_in_doubt:
            found.differences.append(f"{letters} dead letters for {self.unreadable} unreadable records")
        for replica in replicas:
            for kind in (kind for lifecycle in SHIPPED.lifecycles.values() for kind in lifecycle.kinds):
                found.note(f"{replica.url} /{kind.route}", Counter(_listed(replica, kind.route)), by_kind[kind.name])
        return found

    def notices_a_planted_loss(self, database):
        """Delete one stored event, and look again."""
        stream = min(self.streams)
        database.command(f"DELETE FROM phaseline.private_history WHERE stream = '{stream}' AND position = 1")
        found = Comparison()
        self._compare_streams(database, [stream], found, defaultdict(Counter))
        return found.lost == 1 and not found.agrees
