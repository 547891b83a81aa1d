"""Which streams a worker folds."""

from collections.abc import Callable, Collection
from dataclasses import dataclass


@dataclass(frozen=True)
class Share:
    """The streams that this process owns, from one takeover to the next."""

    owned: Collection[int]
    partitions: int
    partition_of: Callable[[str], int]
    is_current: Callable[[], bool]  # false as soon as another process may have them

    def owns(self, stream: str) -> bool:
        return len(self.owned) == self.partitions or self.partition_of(stream) in self.owned  # Hashing is slow.


EVERYTHING = Share({0}, 1, lambda _: 0, lambda: True)
