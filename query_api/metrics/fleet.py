"""Metrics about what Phaseline observes, worked out for each scrape."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, partial

from prometheus_client.core import GaugeMetricFamily, Metric

from history.dead_letters import dead_letters_by_topic
from lifecycles.builtin.heartbeats import Standing
from lifecycles.engine.model import Entity
from lifecycles.findings.evaluation import evaluate
from lifecycles.findings.model import Enabled
from query_api.change_feed.feeds import Feeds
from query_api.event_loop import without_blocking
from query_api.state.evidence import from_memory, gather
from query_api.state.freshness import Freshness
from query_api.state.joins import joined
from query_api.state.reader import Reader
from schemas.errors import Unavailable
from schemas.keys import owner_of
from schemas.times import SECOND

_HISTORY_SECONDS = 2.0
_VERDICTS = {
    "live": "Whether the {}'s livez probe passes.",
    "ready": "Whether the {}'s readyz probe passes.",
    "stale": "Whether those two verdicts are only the last that were known.",
}


def _gauge(name: str, meaning: str, labels: Sequence[str], rows: Iterable[tuple[Sequence[str], float]]) -> Metric:
    family = GaugeMetricFamily(f"phaseline_{name}", meaning, labels=labels)
    for values, number in rows:
        family.add_metric(values, number)
    return family


def _number(name: str, meaning: str, value: float) -> Metric:
    return _gauge(name, meaning, (), [((), value)])


class _VerdictGauges:
    """For a kind that has a judge: the state and the verdicts of each entity, under its names."""

    def __init__(self, kind: str, names: Sequence[str]) -> None:
        self._names = names
        self.state = _gauge(f"{kind}_state", f"1 for the {kind}'s aggregated phase.", [*names, "state"], ())
        self.verdicts = {
            name: _gauge(f"{kind}_{name}", text.format(kind), names, ()) for name, text in _VERDICTS.items()
        }

    def add(self, entity: Entity) -> None:
        names = {name: entity.fields[name] for name in self._names}
        self.state.add_sample(self.state.name, {**names, "state": entity.state}, 1)
        for verdict, family in self.verdicts.items():
            family.add_sample(family.name, names, entity.fields[verdict])


class FleetMetrics:
    def __init__(self, reader: Reader, rules: Enabled, feeds: Feeds) -> None:
        self._reader, self._view, self._rules, self._feeds = reader, reader.view, rules, feeds
        self._counting: asyncio.Task[dict[str, int] | None] | None = None

    async def measure(self) -> list[Metric]:
        freshness = self._view.freshness()
        behind = max(0, time.time_ns() - freshness.as_of) / SECOND
        metrics = [
            _number("lag_offsets", "Kafka offsets that are not folded yet.", freshness.lag),
            _number("staleness_seconds", "How far this server's answers may be behind.", behind),
            _number("stale", "Whether Kafka or the workers are too far behind.", bool(freshness.stale_because)),
            _number("change_feeds", "Open connections to the change feed.", len(self._feeds)),
            *await self._entities(freshness),
        ]
        letters = await self._dead_letters()
        metrics.append(_number("history_up", "Whether ClickHouse answered this scrape.", letters is not None))
        if letters is not None:
            rows = [([topic], letters.get(topic, 0)) for topic in self._view.catalog.schemas]
            metrics.append(_gauge("dead_letters", "Dead letters that are waiting.", ["topic"], rows))
        return [*metrics, await self._findings(with_history=letters is not None)]

    async def _entities(self, freshness: Freshness) -> list[Metric]:
        view, catalog = self._view, self._view.catalog
        counts = {(name, state): 0 for name, (_, kind) in catalog.kinds.items() for state in kind.states}
        judged = {name: _VerdictGauges(name, catalog.kinds[name][0].names) for name in catalog.judges}
        joining = {name for name, (_, kind) in catalog.kinds.items() if kind.join}
        standing = cache(partial(view.standing, freshness=freshness))
        async for stream in without_blocking(list(view.heads)):
            for entity in view.entities(stream):
                if entity.kind in judged:
                    entity, is_active = self._judged(stream, entity, standing(owner_of(stream)))
                    if is_active:
                        judged[entity.kind].add(entity)
                if not (view.retirements and view.retired(entity)):
                    counts[
                        entity.kind, (joined(entity, view, freshness.as_of) if entity.kind in joining else entity).state
                    ] += 1
        return [
            _gauge("entities", "Entities in memory, less the retired.", ["kind", "state"], counts.items()),
            *(family for gauges in judged.values() for family in (gauges.state, *gauges.verdicts.values())),
        ]

    def _judged(self, stream: str, entity: Entity, standing: Standing) -> tuple[Entity, bool]:
        """With its verdicts, and whether it is active. Most have not changed since the last scrape."""
        view, judge = self._view, self._view.catalog.judges[entity.kind]
        memo = view.memo(stream, state := view.state(stream))
        if standing not in memo:
            judged = judge.judged(stream, state, standing, view.retirements) or entity
            memo[standing] = (judged, judge.is_active(stream, state, view.retirements))
        return memo[standing]  # type: ignore[no-any-return]

    def _count_letters(self) -> dict[str, int] | None:
        with suppress(Unavailable):
            return dead_letters_by_topic(self._reader.database)
        return None

    async def _dead_letters(self) -> dict[str, int] | None:
        """None if history does not answer in time. While it hangs, scrapes share one query, and so one thread."""
        if self._counting is None or self._counting.done():
            self._counting = asyncio.create_task(asyncio.to_thread(self._count_letters))
        done, _ = await asyncio.wait([self._counting], timeout=_HISTORY_SECONDS)
        return done.pop().result() if done else None

    async def _findings(self, with_history: bool) -> Metric:
        facts = (await gather(self._reader, self._rules, None))[0] if with_history else await from_memory(self._view)
        counts = Counter(
            finding.rule for finding in await asyncio.to_thread(evaluate, self._view.catalog, facts, self._rules)
        )
        return _gauge("findings", "Findings that stand now.", ["rule"], [([r], counts[r]) for r in self._rules])
