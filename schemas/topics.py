"""Kafka names, and where a stream's records belong."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, lru_cache

from aiokafka.partitioner import murmur2

from schemas.versions import NEWEST, TRANSITIONS

DECLARED = "declared"  # the topic of all declared lifecycles
# In the changelog, a key with this mark holds how far a source topic's same-numbered partition is folded.
CHECKPOINT_MARK = "#"
# In the changelog, this value stands for a head that is too large for Kafka. Readers take that head from history.
IN_HISTORY = b"@"
REPARTITION = "stop all workers and API replicas, and run `phaseline topics repartition`"
REWIND = "stop all workers and API replicas, and run `phaseline topics rewind` to fold again what Kafka still has"


def changelog_key(key: bytes | None) -> str:
    return (key or b"").decode(errors="replace")


def leaderless(partitions: Collection[tuple[str, int]]) -> str:
    topic, number = min(partitions)
    others = f", nor for {len(partitions) - 1} more" if len(partitions) > 1 else ""
    return f"there is no leader for {topic} partition {number}{others}"


@lru_cache(maxsize=1 << 17)
def _hash(stream: str) -> int:
    return int(murmur2(stream.encode())) & 0x7FFFFFFF


@dataclass(frozen=True)
class Topics:
    """One deployment's topics. All have the same partition count, so a worker owns a number in each."""

    prefix: str
    partitions: int
    has_declared: bool = True  # A deployment that declares no lifecycle can do without that topic.

    def source(self, topic: str) -> str:
        return f"{self.prefix}.{topic}"

    @cached_property
    def sources(self) -> dict[str, str]:
        """Kafka's name to the short name, such as `phaseline.plugin` to `plugin`."""
        return {self.source(topic): topic for topic in NEWEST if self.has_declared or topic != DECLARED}

    @property
    def declared(self) -> str:
        return self.source(DECLARED)

    @property
    def changelog(self) -> str:
        return f"{self.prefix}.changelog"

    @property
    def transitions(self) -> str:
        return self.source(TRANSITIONS.topic)

    @property
    def group(self) -> str:
        return f"{self.prefix}.workers"

    def partition(self, stream: str) -> int:
        """Where Java's default partitioner puts this key."""
        return _hash(stream) % self.partitions
