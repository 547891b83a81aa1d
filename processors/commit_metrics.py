"""What a committer measures: once for each commit or delivery, and never for each event."""

import time
from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Histogram

from history.errors import Fault

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300)


def observe_ages(histogram: Histogram, arrivals: Iterable[float]) -> None:
    now = time.time()
    for arrival in arrivals:
        histogram.observe(max(0, now - arrival))  # The broker's clock may be ahead.


class CommitMetrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self.records = Counter(
            "phaseline_committed_records", "Records committed, with repeats and dead letters.", registry=self.registry
        )
        self.refusals = Counter(
            "phaseline_history_refusals",
            "Writes that ClickHouse refused, where waiting does not help.",
            ["fault"],
            registry=self.registry,
        )
        for fault in Fault:  # or a rate would miss the first
            self.refusals.labels(fault.name.lower())
        self.commit = self._histogram("commit_duration", "From the fold of a batch to its acknowledgement.")
        self.durable = self._histogram("arrival_to_durable", "From a delivery's arrival until history had it.")
        self.published = self._histogram(
            "arrival_to_published", "From a delivery's arrival until readers could have it."
        )

    def _histogram(self, name: str, meaning: str) -> Histogram:
        return Histogram(f"phaseline_{name}_seconds", meaning, buckets=_SECONDS, registry=self.registry)
