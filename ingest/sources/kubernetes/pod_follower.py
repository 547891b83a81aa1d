"""Follow Pods, and remember which are known, so that one that vanishes is noticed."""

from typing import Any

from ingest.json_values import Json
from ingest.sources.kubernetes.client import Cluster
from ingest.sources.kubernetes.follower import TOPIC, Follower, now
from schemas.records.kubernetes import SOURCE


class PodFollower(Follower):
    def _gone_at(self, uid: str, known: Json) -> str:
        """When the pod was first found to be gone. Saved before it is sent, so that sending it again is a repeat."""
        if "gone" not in known:
            known["gone"] = now()
            self._position.save({f"{self._key}known/{uid}": known})
        return str(known["gone"])

    async def _take(self, cluster: Cluster, changes: list[Json], then_save: dict[str, Any]) -> None:
        epoch, events, newcomers = self._position.get(f"{self._key}epoch", 0), [], dict[str, Json]()
        for change in changes:
            if not (event := next(iter(self._translate(change)), None)):
                continue
            key, names = f"{self._key}known/{event['uid']}", {"namespace": event["namespace"], "name": event["name"]}
            if change["type"] == "DELETED":
                only_left = self._scope.selector and await self.lookup(cluster, event)
                event["type"] = "PodOutOfScope" if only_left else "PodDeleted"
                event["time"] = max(event["time"], self._gone_at(event["uid"], self._position.get(key, names)))
                then_save[key] = None
                newcomers.pop(key, None)
            else:
                then_save.pop(key, None)
                if not self.knows(event["uid"]):
                    newcomers[key] = names
            events.append({**event, "epoch": epoch})
        # Before publishing: a pod that was published and is not known could never be found to have vanished.
        self._position.save(newcomers)
        await self._outbox.deliver(TOPIC, events, then_save)

    async def _after_listing(self, cluster: Cluster, listed: set[str]) -> None:
        for uid, known in self._position.under(f"{self._key}known/").items():
            if uid in listed:
                continue
            if self._scope.selector and (still_there := await self.lookup(cluster, {**known, "uid": uid})):
                await self._take(cluster, [{"type": "DELETED", "object": still_there}], {})
                continue
            names = {"cluster": self._scope.cluster, "uid": uid, "namespace": known["namespace"], "name": known["name"]}
            event = {"time": self._gone_at(uid, known), "type": "PodVanished", "source": SOURCE, **names}
            await self._outbox.deliver(TOPIC, [event], {f"{self._key}known/{uid}": None})
