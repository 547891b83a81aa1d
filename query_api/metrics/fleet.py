"""Metrics about what Phaseline observes, worked out for each scrape."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, partial

from prometheus_client.core import GaugeMetricFamily, Metric

from history.dead_letters import dead_letters_by_topic
from lifecycles.catalog import lifecycle_of
from lifecycles.engine.model import Entity
from lifecycles.findings.evaluation import Enabled, evaluate
from lifecycles.pipeline.lifecycle import NAMES, PIPELINE
from query_api.change_feed.feeds import Feeds
from query_api.event_loop import without_blocking
from query_api.http.kind_filters import KINDS
from query_api.state.evidence import from_memory, gather
from query_api.state.joins import joined
from query_api.state.live_view import Freshness
from query_api.state.reader import Reader
from query_api.state.verdicts import Verdicts
from schemas.errors import Unavailable
from schemas.times import SECOND
from schemas.versions import NEWEST

_HISTORY_SECONDS = 2.0
_VERDICTS = {
    "live": "Whether the pipeline's livez probe passes.",
    "ready": "Whether the pipeline's readyz probe passes.",
    "stale": "Whether those two verdicts are only the last that were known.",
}


def _gauge(name: str, meaning: str, labels: Sequence[str], rows: Iterable[tuple[Sequence[str], float]]) -> Metric:
    family = GaugeMetricFamily(f"phaseline_{name}", meaning, labels=labels)
    for values, number in rows:
        family.add_metric(values, number)
    return family


def _number(name: str, meaning: str, value: float) -> Metric:
    return _gauge(name, meaning, (), [((), value)])


class FleetMetrics:
    def __init__(self, reader: Reader, verdicts: Verdicts, rules: Enabled, feeds: Feeds) -> None:
        self._reader, self._view, self._verdicts, self._rules, self._feeds = reader, reader.view, verdicts, rules, feeds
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
            rows = [([topic], letters.get(topic, 0)) for topic in NEWEST]
            metrics.append(_gauge("dead_letters", "Dead letters that are waiting.", ["topic"], rows))
        return [*metrics, await self._findings(with_history=letters is not None)]

    async def _entities(self, freshness: Freshness) -> list[Metric]:
        counts = {(name, state): 0 for name, (_, kind) in KINDS.items() for state in kind.states}
        pipelines = [
            _gauge("pipeline_state", "1 for the pipeline's aggregated phase.", [*NAMES, "state"], ()),
            *(_gauge(f"pipeline_{name}", meaning, NAMES, ()) for name, meaning in _VERDICTS.items()),
        ]
        standing = cache(partial(self._verdicts.standing, freshness=freshness))
        async for stream in without_blocking(list(self._view.heads)):
            state = self._view.state(stream)
            for entity in () if state is None else lifecycle_of(stream).entities(stream, state):
                if entity.kind == PIPELINE.name:
                    entity = self._verdicts.judged(stream, state, standing(entity.fields["engine"]))
                    if self._verdicts.is_active(stream, state):
                        _add_pipeline(pipelines, entity)
                if not self._view.retired(entity):
                    counts[entity.kind, joined(entity, self._view, freshness.as_of).state] += 1
        return [
            _gauge("entities", "Entities in memory, less the retired.", ["kind", "state"], counts.items()),
            *pipelines,
        ]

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
        counts = Counter(finding.rule for finding in await asyncio.to_thread(evaluate, facts, self._rules))
        return _gauge("findings", "Findings that stand now.", ["rule"], [([r], counts[r]) for r in self._rules])


def _add_pipeline(families: list[Metric], pipeline: Entity) -> None:
    names = {name: pipeline.fields[name] for name in NAMES}
    phases, *verdicts = families
    phases.add_sample(phases.name, {**names, "state": pipeline.state}, 1)
    for family, verdict in zip(verdicts, _VERDICTS, strict=True):
        family.add_sample(family.name, names, pipeline.fields[verdict])
