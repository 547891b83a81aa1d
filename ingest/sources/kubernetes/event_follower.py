"""Follow the Kubernetes Events about the objects in a collector's scope."""

import asyncio
import time
from collections.abc import Iterable
from typing import Any

from ingest.json_values import Json
from ingest.sources.kubernetes.client import Cluster, Refused
from ingest.sources.kubernetes.follower import TOPIC, Follower, Scope
from ingest.sources.kubernetes.resources import EVENTS, NODES
from ingest.sources.outbox import Outbox

_MAX_SCOPE_ANSWERS = 10_000


class EventFollower(Follower):
    bridged_seconds = 300  # well inside the hour for which the server keeps an Event by default

    def __init__(
        self,
        scope: Scope,
        namespace: str | None,
        outbox: Outbox,
        changed: asyncio.Event,
        subjects: Iterable[Follower] = (),
    ) -> None:
        """`subjects` follow the objects that the scope's selector applies to."""
        super().__init__(EVENTS, scope, namespace, outbox, changed)
        self._subjects = {each.resource.kind: each for each in subjects}
        self._wanted: dict[str, bool] = {}

    def _selectors(self) -> dict[str, str | None]:
        return {}  # A field selector cannot name several kinds.

    async def _list(self, cluster: Cluster) -> None:
        began = time.time()
        await super()._list(cluster)
        self._note_up_to_date(began)

    async def _matches(self, cluster: Cluster, subjects: Follower, event: Json) -> bool:
        try:
            matches = await subjects.lookup(cluster, event, labelSelector=self._scope.selector)
            # If its object is gone there is no telling. Keeping it loses nothing, since an Event creates no object.
            return bool(matches) or not await subjects.lookup(cluster, event)
        except Refused as refusal:
            if subjects.is_optional and refusal.code in (403, 404):
                return False
            raise

    async def _in_scope(self, cluster: Cluster, event: Json) -> bool:
        """Whether an Event's object matches the selector. Events have no labels, and may come before their object."""
        uid, subjects = event["uid"], self._subjects.get(event.get("kind", "Pod"))
        if not self._scope.selector or not subjects:
            return True
        if subjects.is_denied:
            return False
        if subjects.knows(uid):
            self._wanted[uid] = True
        elif not uid or uid not in self._wanted:
            self._wanted[uid] = await self._matches(cluster, subjects, event)
        wanted = self._wanted[uid]
        if len(self._wanted) > _MAX_SCOPE_ANSWERS:
            del self._wanted[next(iter(self._wanted))]
        return wanted

    async def _take(self, cluster: Cluster, changes: list[Json], then_save: dict[str, Any]) -> None:
        events = [event for each in changes for event in self._translate(each) if await self._in_scope(cluster, event)]
        await self._outbox.deliver(TOPIC, events, then_save)


class NodeEventFollower(EventFollower):
    """For a collector that is kept to some namespaces. The Events about nodes are in others."""

    is_optional = True

    @property
    def what(self) -> str:
        return "events about nodes"

    def _selectors(self) -> dict[str, str | None]:
        return {"fieldSelector": f"involvedObject.kind={NODES.kind}"}
