"""Tell which nodes may have uploaded records into a time that has already been read."""

from collections.abc import Iterable, Mapping

from ingest.sources.position import Position

_SAVED_AS = "node/"
_PATIENCE = 8  # A silent node is read again when its silence has grown by this fraction.


class Nodes:
    """A node uploads in order. So once a query has returned one of its records, the API has all the earlier ones."""

    def __init__(self, position: Position, since: int, named: Iterable[str]) -> None:
        self._since = since
        self._whole_to: dict[str, int] = dict.fromkeys(named, since) | position.under(_SAVED_AS)
        self._read_again_at: dict[str, int] = {}

    def hear(self, newest: Mapping[str, int], read_from: int) -> dict[str, int]:
        """Take nodes' latest times in a read that began at `read_from`. Gives the changes to the position."""
        changes = {}
        for node, moment in newest.items():
            if not node.isalnum():  # A query would take it for a pattern.
                continue
            whole_to = self._whole_to.get(node, self._since)
            if whole_to >= read_from:
                whole_to = max(whole_to, moment)
            else:
                self._read_again_at.pop(node, None)
            changes[_SAVED_AS + node] = self._whole_to[node] = whole_to
        return changes

    def to_read_again(self, read_from: int, now: int) -> list[tuple[str, int]]:
        """The nodes that a read from `read_from` has not covered and whose turn it is, with where each fell silent."""
        due = [
            (node, whole_to)
            for node, whole_to in self._whole_to.items()
            if whole_to < read_from and self._read_again_at.get(node, 0) <= now
        ]
        self._read_again_at |= {node: now + (now - whole_to) // _PATIENCE for node, whole_to in due}
        return due
