"""The rebuild that `phaseline rebuild` asks for, as one worker's memory sees it."""

from msgspec.structs import replace

from lifecycles.engine.head import UNSEEN, Head
from processors.fold.memory import Memory
from processors.fold.rebuilding import Rebuilding
from processors.fold.repair import rebuild_step


class RequestedRebuild:
    """Call its methods only between commits."""

    def __init__(self, memory: Memory, number: int) -> None:
        self._memory, self._number = memory, number
        self.not_rebuilt: set[str] = set()  # of those in memory when it began, which history may lack

    def begin(self) -> None:
        self._memory.unseen = replace(UNSEEN, rebuilds=self._number)
        self.not_rebuilt = set(self._memory.known)

    def step(self, job: Rebuilding, now: float) -> dict[str, Head]:
        """Take the job's next step. Returns the heads that readers must be told of."""
        memory = self._memory
        memory.rebuilding, streams = job, job.waiting
        try:
            heads = rebuild_step(memory, job)
        except BaseException:
            memory.forget(streams)
            raise
        # Readers have no need of a stream that was evicted before and after.
        changed = {stream: head for stream, head in heads.items() if not head.evicted or stream in self.not_rebuilt}
        memory.keep(heads, now)
        self.not_rebuilt.difference_update(heads)
        memory.rebuilding = job if job.waiting else None
        return changed
