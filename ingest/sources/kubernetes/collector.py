"""Follow a cluster's Pods and Events."""

import asyncio
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ingest.json_values import Json
from ingest.sources.kubernetes.client import Cluster, Credentials
from ingest.sources.kubernetes.follower import TOPIC, Follower, Scope, now
from ingest.sources.kubernetes.translate import mirror_uid
from ingest.sources.outbox import HEARTBEAT_SECONDS, Outbox, heartbeat
from schemas.errors import UserError
from schemas.records.kubernetes import SOURCE

_MAX_SCOPE_ANSWERS = 10_000


class _PodFollower(Follower):
    resource = "pod"
    bridged_seconds = 5  # the time to connect again

    def _selectors(self) -> dict[str, str | None]:
        return {"label_selector": self._scope.selector}

    def knows(self, uid: str) -> bool:
        return self._position.get(f"{self._key}known/{uid}") is not None

    async def lookup(self, cluster: Cluster, names: Json, **query: str | None) -> Json | None:
        """The pod of that name, if it still has that uid or none is given. Only `list` is allowed, not `get`."""
        name = re.sub(r"[\\,=]", r"\\\g<0>", names["name"] or "")  # An Event may give any text as a name.
        page = await cluster.page("pod", names["namespace"], field_selector=f"metadata.name={name}", **query)
        for pod in page.get("items") or ():
            if names["uid"] in ("", pod["metadata"]["uid"], mirror_uid(pod)):
                return dict(pod)
        return None

    def _gone_at(self, uid: str, known: Json) -> str:
        """When the pod was first found to be gone. Saved before it is sent, so that sending it again is a repeat."""
        if "gone" not in known:
            known["gone"] = now()
            self._position.save({f"{self._key}known/{uid}": known})
        return str(known["gone"])

    async def _take(self, cluster: Cluster, changes: list[Json], then_save: dict[str, Any]) -> None:
        epoch, events, newcomers = self._position.get(f"{self._key}epoch", 0), [], dict[str, Json]()
        for change in changes:
            if (event := self._translate(change)) is None:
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


class _EventFollower(Follower):
    resource = "event"
    bridged_seconds = 300  # well inside the hour for which the server keeps an Event by default

    def __init__(self, scope: Scope, namespace: str | None, outbox: Outbox, changed: asyncio.Event) -> None:
        super().__init__(scope, namespace, outbox, changed)
        self.pods = _PodFollower(scope, namespace, outbox, changed)
        self._wanted: dict[str, bool] = {}

    def _selectors(self) -> dict[str, str | None]:
        return {"field_selector": "involvedObject.kind=Pod"}

    async def _list(self, cluster: Cluster) -> None:
        began = time.time()
        await super()._list(cluster)
        self._note_up_to_date(began)

    async def _in_scope(self, cluster: Cluster, event: Json) -> bool:
        """Whether an Event's pod matches the selector. Events have no labels, and may come before their pod."""
        uid = event["uid"]
        if not self._scope.selector:
            return True
        if self.pods.knows(uid):
            self._wanted[uid] = True
        elif not uid or uid not in self._wanted:
            # If its pod is gone there is no telling. Keeping it loses nothing, since an Event creates no pod.
            matches = await self.pods.lookup(cluster, event, label_selector=self._scope.selector)
            self._wanted[uid] = bool(matches) or not await self.pods.lookup(cluster, event)
        wanted = self._wanted[uid]
        if len(self._wanted) > _MAX_SCOPE_ANSWERS:
            del self._wanted[next(iter(self._wanted))]
        return wanted

    async def _take(self, cluster: Cluster, changes: list[Json], then_save: dict[str, Any]) -> None:
        events = [event for event in map(self._translate, changes) if event and await self._in_scope(cluster, event)]
        await self._outbox.deliver(TOPIC, events, then_save)


async def _beat(scope: Scope, outbox: Outbox, followers: Sequence[Follower], changed: asyncio.Event) -> None:
    while True:
        with suppress(TimeoutError):
            await asyncio.wait_for(changed.wait(), HEARTBEAT_SECONDS)
        changed.clear()
        troubles = [follower.trouble for follower in followers if follower.trouble]
        if set(troubles) != {"starting"}:
            message = next((trouble for trouble in troubles if trouble != "starting"), "")
            names = {"cluster": scope.cluster, "source": scope.source, "message": message}
            await outbox.deliver(TOPIC, [heartbeat(4 * HEARTBEAT_SECONDS, not troubles, **names)])


async def collect(scope: Scope, credentials: Credentials, outbox: Outbox) -> None:
    """Publish the scope's Pods and Events until cancelled. Raises UserError for what no retry can mend."""
    await credentials.load()
    changed = asyncio.Event()
    namespaces: list[str | None] = [*scope.namespaces] or [None]
    events = [_EventFollower(scope, namespace, outbox, changed) for namespace in namespaces]
    followers = [*events, *(each.pods for each in events)]
    try:
        async with asyncio.TaskGroup() as tasks:
            for follower in followers:
                tasks.create_task(follower.run(credentials))
            tasks.create_task(_beat(scope, outbox, followers, changed))
    except* UserError as errors:
        raise errors.exceptions[0] from None
