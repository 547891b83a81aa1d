"""Metrics about what Phaseline observes, worked out for each scrape."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, partial

from msgspec import Struct
from prometheus_client.core import GaugeMetricFamily, Metric

from history.dead_letters import dead_letters_by_topic
from lifecycles.builtin.heartbeats import Standing
from lifecycles.builtin.silences import Silencer
from lifecycles.catalog import Catalog
from lifecycles.engine.model import Entity
from lifecycles.findings.facts import Facts
from lifecycles.findings.model import Enabled
from query_api.change_feed.feeds import Feeds
from query_api.event_loop import without_blocking
from query_api.metrics.endpoint import Rendered, sample_line
from query_api.state.evidence import from_memory, gather
from query_api.state.findings import judged, silences
from query_api.state.freshness import Freshness
from query_api.state.joins import joined
from query_api.state.reader import Reader
from schemas.errors import Unavailable
from schemas.keys import owner_of
from schemas.times import SECOND

_HISTORY_SECONDS = 2.0
_COUNTED_PER_TURN = 10_000
_VERDICTS = {
    "live": "Whether the {}'s livez probe passes.",
    "ready": "Whether the {}'s readyz probe passes.",
    "stale": "Whether those two verdicts are only the last that were known.",
}
_SILENCED = "1 while a silence covers the {}'s verdicts."


def _gauge(
    name: str, meaning: str, labels: Sequence[str], rows: Iterable[tuple[Sequence[str], float]]
) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"phaseline_{name}", meaning, labels=labels)
    for values, number in rows:
        family.add_metric(values, number)
    return family


def _number(name: str, meaning: str, value: float) -> Metric:
    return _gauge(name, meaning, (), [((), value)])


def _verdict_gauges(kind: str, names: Sequence[str]) -> list[Rendered]:
    """For a kind that has a judge: the state and the verdicts of each entity, under its names."""
    state = _gauge(f"{kind}_state", f"1 for the {kind}'s aggregated phase.", [*names, "state"], ())
    verdicts = [_gauge(f"{kind}_{name}", text.format(kind), names, ()) for name, text in _VERDICTS.items()]
    return [Rendered(family, []) for family in (state, *verdicts)]


def _verdict_lines(entity: Entity, names: Sequence[str]) -> list[bytes]:
    """One for each of `_verdict_gauges`."""
    labels, name = tuple((each, entity.fields[each]) for each in names), f"phaseline_{entity.kind}"
    verdicts = [sample_line(f"{name}_{verdict}", labels, entity.fields[verdict]) for verdict in _VERDICTS]
    return [sample_line(f"{name}_state", (*labels, ("state", entity.state)), 1), *verdicts]


def _finding_gauges(catalog: Catalog, facts: Facts, rules: Enabled, silencer: Silencer) -> list[Metric]:
    found, naming = judged(catalog, facts, rules, silencer), catalog.naming
    counts = Counter(each.finding.rule for each in found)
    alarming = [each for each in found if not (each.silence or each.finding.caused_by)]
    groups = Counter((each.finding.rule, *naming.route(each.names)) for each in alarming)
    return [
        _gauge("findings", "Findings that stand now.", ["rule"], [([rule], counts[rule]) for rule in rules]),
        _gauge(
            "finding_groups",
            "Findings that are neither silenced nor explained by another.",
            ["rule", *naming.routing],
            sorted(groups.items()),
        ),
    ]


class _Share(Struct, gc=False):
    """What one stream adds to a scrape."""

    counted: list[tuple[str, str]] = []  # the kind and the state of each entity
    joining: list[Entity] = []  # those whose state depends on other streams too
    lines: dict[str, list[bytes]] = {}  # by the kind that has a judge
    subjects: list[Entity] = []  # those that the lines are about


class FleetMetrics:
    def __init__(self, reader: Reader, rules: Enabled, feeds: Feeds) -> None:
        self._reader, self._view, self._rules, self._feeds = reader, reader.view, rules, feeds
        self._counting: asyncio.Task[dict[str, int] | None] | None = None

    async def measure(self) -> list[Metric | Rendered]:
        freshness, silencer = self._view.freshness(), Silencer(await silences(self._reader, None))
        behind = max(0, time.time_ns() - freshness.as_of) / SECOND
        metrics: list[Metric | Rendered] = [
            _number("lag_offsets", "Kafka offsets that are not folded yet.", freshness.lag),
            _number("staleness_seconds", "How far this server's answers may be behind.", behind),
            _number("stale", "Whether Kafka or the workers are too far behind.", bool(freshness.stale_because)),
            _number("change_feeds", "Open connections to the change feed.", len(self._feeds)),
            *await self._entities(freshness, silencer),
        ]
        letters = await self._dead_letters()
        metrics.append(_number("history_up", "Whether ClickHouse answered this scrape.", letters is not None))
        if letters is not None:
            rows = [([topic], letters.get(topic, 0)) for topic in self._view.catalog.schemas]
            metrics.append(_gauge("dead_letters", "Dead letters that are waiting.", ["topic"], rows))
        return [*metrics, *await self._findings(silencer, with_history=letters is not None)]

    async def _entities(self, freshness: Freshness, silencer: Silencer) -> list[Metric | Rendered]:
        view, catalog = self._view, self._view.catalog
        counts = Counter({(name, state): 0 for name, (_, kind) in catalog.kinds.items() for state in kind.states})
        names = {kind: catalog.kinds[kind][0].names for kind in catalog.judges}
        gauges = {kind: _verdict_gauges(kind, each) for kind, each in names.items()}
        silenced = {kind: _gauge(f"{kind}_silenced", _SILENCED.format(kind), each, ()) for kind, each in names.items()}
        with_judges = tuple(f"{catalog.kinds[name][0].name}." for name in names)
        standing = cache(partial(view.standing, freshness=freshness))
        counted: list[tuple[str, str]] = []
        replaced = self._replaced()
        async for stream in without_blocking(list(view.heads)):
            is_judged = stream.startswith(with_judges) and stream not in replaced
            share = self._share(stream, standing(owner_of(stream)) if is_judged else None)
            counted += share.counted
            for entity in share.joining:
                counted.append((entity.kind, joined(entity, view, freshness.as_of).state))
            for kind, lines in share.lines.items():
                for gauge, line in zip(gauges[kind], lines, strict=True):
                    gauge.lines.append(line)
            for entity in share.subjects if silencer else ():
                if silencer.covering(catalog.naming.names(entity)):
                    silenced[entity.kind].add_metric([entity.fields[name] for name in names[entity.kind]], 1)
        async for start in without_blocking(range(0, len(counted), _COUNTED_PER_TURN)):
            counts.update(counted[start : start + _COUNTED_PER_TURN])
        return [
            _gauge("entities", "Entities in memory, less the retired.", ["kind", "state"], counts.items()),
            *(gauge for of_kind in gauges.values() for gauge in of_kind),
            *silenced.values(),
        ]

    def _replaced(self) -> set[str]:
        """The streams whose names have gone to another subject."""
        view, replaced = self._view, set[str]()
        for name, judge in view.catalog.judges.items():
            lifecycle, kind = view.catalog.kinds[name]
            for family in view.families(lifecycle) if kind.unique_by else ():
                states = {each: state for each in family if judge.has_subject(state := view.state(each))}
                replaced |= states.keys() - judge.current(states).keys()
        return replaced

    def _share(self, stream: str, standing: Standing | None) -> _Share:
        """Most streams have not changed since the last scrape."""
        view, catalog = self._view, self._view.catalog
        memo = view.memo(stream, state := view.state(stream))
        if (share := memo.get((_Share, standing))) is not None:
            return share  # type: ignore[no-any-return]
        share = _Share()
        for entity in view.entities(stream):
            lifecycle, kind = catalog.kinds[entity.kind]
            if standing and (judge := catalog.judges.get(kind.name)):
                entity = judge.judged(stream, state, standing, view.retirements) or entity
                if judge.is_active(stream, state, view.retirements):
                    share.lines[kind.name] = _verdict_lines(entity, lifecycle.names)
                    share.subjects.append(entity)
            if view.retired(entity):
                continue
            if kind.join:
                share.joining.append(entity)
            else:
                share.counted.append((kind.name, entity.state))
        memo[_Share, standing] = share
        return share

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

    async def _findings(self, silencer: Silencer, with_history: bool) -> list[Metric]:
        facts = (await gather(self._reader, self._rules, None))[0] if with_history else await from_memory(self._view)
        return await asyncio.to_thread(_finding_gauges, self._view.catalog, facts, self._rules, silencer)
