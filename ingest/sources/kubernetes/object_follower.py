"""Follow nodes, or one kind of workload, and publish only what changes."""

import time
from typing import Any

from ingest.json_values import Json
from ingest.sources.kubernetes.changes import news, observed
from ingest.sources.kubernetes.client import Cluster
from ingest.sources.kubernetes.follower import TOPIC, Follower
from ingest.sources.kubernetes.resources import NODES
from schemas.records.kubernetes import SOURCE


class ObjectFollower(Follower):
    is_optional = True

    @property
    def _selector(self) -> str | None:
        return None if self.resource is NODES else self._scope.selector

    def _selectors(self) -> dict[str, str | None]:
        return {"labelSelector": self._selector}

    async def _publish(self, events: list[Json], and_save: dict[str, Any]) -> None:
        """The events are saved first, with the times that we gave them, so that after a crash they are repeats."""
        self._position.save({**and_save, f"{self._key}unsent": events or None})
        await self._send_unsent(events)

    async def _send_unsent(self, events: list[Json]) -> None:
        if events:
            await self._outbox.deliver(TOPIC, events, {f"{self._key}unsent": None})

    async def _follow(self, cluster: Cluster) -> None:
        await self._send_unsent(self._position.get(f"{self._key}unsent", []))
        await super()._follow(cluster)

    async def _take(self, cluster: Cluster, changes: list[Json], then_save: dict[str, Any]) -> None:
        epoch, events = self._position.get(f"{self._key}epoch", 0), []
        for change in changes:
            if not (translated := self._translate(change)):
                continue
            snapshot, *for_its_owner = translated
            key = f"{self._key}known/{snapshot['uid']}"
            known = then_save[key] if key in then_save else self._position.get(key)
            if change["type"] == "DELETED":
                own, then_save[key] = [snapshot | observed(time.time_ns(), known)], None
                if self._selector and await self.lookup(cluster, snapshot):
                    own[0]["type"] = "WorkloadOutOfScope"
            else:
                own, then_save[key] = news(snapshot, known, time.time_ns())
            if own:
                events += [*({**each, "epoch": epoch} for each in own), *for_its_owner]
        await self._publish(events, then_save)

    async def _after_listing(self, cluster: Cluster, listed: set[str]) -> None:
        vanished = []
        for uid, known in self._position.under(f"{self._key}known/").items():
            if uid in listed:
                continue
            if self._selector and (still_there := await self.lookup(cluster, {**known, "uid": uid})):
                await self._take(cluster, [{"type": "DELETED", "object": still_there}], {})
                continue
            names = {"kind": self.resource.kind, "uid": uid, "namespace": known["namespace"], "name": known["name"]}
            event = {"type": f"{self.resource.part.title()}Vanished", "cluster": self._scope.cluster, "source": SOURCE}
            vanished.append(event | names | observed(time.time_ns(), known))
        await self._publish(vanished, {f"{self._key}known/{each['uid']}": None for each in vanished})
