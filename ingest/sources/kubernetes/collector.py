"""Follow a cluster's Pods and Events."""

import asyncio
import random
import time
from collections.abc import Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import aiohttp
import msgspec

from ingest.json_values import Json
from ingest.sources.kubernetes.client import Cluster, Credentials, Refused, Resource
from ingest.sources.kubernetes.translate import SOURCE, mirror_uid, translate
from ingest.sources.outbox import HEARTBEAT_SECONDS, Backoff, Outbox, heartbeat
from schemas.errors import BadRecord, UserError
from schemas.records.base import WATCH_GAP
from schemas.times import SECOND, format_time

TOPIC = "kubernetes"
_PAGE = 500
_MAX_SCOPE_ANSWERS = 10_000
_OUTAGES = (Refused, aiohttp.ClientError, OSError, msgspec.DecodeError, UserError)


@dataclass(frozen=True)
class Scope:
    cluster: str
    namespaces: Sequence[str] = ()  # none means all
    selector: str | None = None
    watch_seconds: int = 60

    @property
    def source(self) -> str:
        """The name on this collector's heartbeats, which differs between scopes."""
        return " ".join(filter(None, [SOURCE, ",".join(self.namespaces), self.selector]))[:256]


def _now() -> str:
    return format_time(time.time_ns())


class _Follower:
    """Lists and watches one resource in one namespace, or in all."""

    resource: Resource

    def __init__(self, scope: Scope, namespace: str | None, outbox: Outbox, changed: asyncio.Event) -> None:
        self._scope, self._namespace, self._outbox = scope, namespace, outbox
        self._position = outbox.position
        self._key = f"{self.resource}/{namespace or ''}/"
        self._changed = changed
        self._backoff = Backoff(f"watching {self.resource}s{f' in {namespace}' if namespace else ''}")
        self._was_silent = False
        self.trouble: str | None = "starting"

    def _selectors(self) -> dict[str, str | None]:
        raise NotImplementedError

    async def _take(self, cluster: Cluster, changes: list[Json], then_save: dict[str, Any]) -> None:
        """Publish watch changes."""
        raise NotImplementedError

    async def _after_listing(self, cluster: Cluster, listed: set[str]) -> None:
        """Act on a complete list, given every uid in it."""

    def _translate(self, change: Json) -> Json | None:
        try:
            return translate(change, self._scope.cluster)
        except BadRecord as bad:
            self._outbox.reject(f"{self.resource} {change['object']['metadata'].get('name')}", bad.cause)
            return None

    def _report(self, trouble: str | None) -> None:
        if trouble is None:
            self._backoff.succeeded()
        if trouble != self.trouble:
            self.trouble = trouble
            self._changed.set()

    def _lose_place(self, why: str, **also: Any) -> None:
        # The gap's time is saved before it is sent, so that sending it again is a repeat.
        gap = {"time": _now(), "message": f"the {self.resource} watch {why}; changes since its last may be missing"}
        self._position.save({f"{self._key}version": None, f"{self._key}gap": gap, **also})

    async def _list(self, cluster: Cluster) -> None:
        if gap := self._position.get(f"{self._key}gap"):
            event = {**gap, "type": WATCH_GAP, "cluster": self._scope.cluster, "source": self._scope.source}
            await self._outbox.deliver(TOPIC, [event], {f"{self._key}gap": None})
        listed: set[str] = set()
        token = None
        while True:
            page = await cluster.page(self.resource, self._namespace, limit=_PAGE, _continue=token, **self._selectors())
            items = page.get("items") or []
            listed.update(item["metadata"]["uid"] for item in items)
            await self._take(cluster, [{"type": "ADDED", "object": item} for item in items], {})
            if not (token := page["metadata"].get("continue")):
                break
        await self._after_listing(cluster, listed)
        self._position.save({f"{self._key}version": page["metadata"]["resourceVersion"]})

    async def _watch(self, cluster: Cluster) -> None:
        seconds = round(self._scope.watch_seconds * random.uniform(1, 1.5))
        query = {"resource_version": self._position.get(f"{self._key}version"), **self._selectors()}
        started = time.monotonic()
        async with aclosing(cluster.watch(self.resource, self._namespace, seconds, **query)) as watch:
            async for changes in watch:
                good = list(takewhile(lambda change: change["type"] != "ERROR", changes))
                if good:
                    version = good[-1]["object"]["metadata"]["resourceVersion"]
                    real = [change for change in good if change["type"] != "BOOKMARK"]
                    await self._take(cluster, real, {f"{self._key}version": version})
                    self._report(None)
                if len(good) < len(changes):
                    status = changes[len(good)]["object"]
                    raise Refused(status.get("code", 500), status)
        self._report(None)
        await asyncio.sleep(started + 1 - time.monotonic())  # A proxy may close every watch at once.

    async def _follow(self, cluster: Cluster) -> None:
        while True:
            if version := self._position.get(f"{self._key}version"):
                # A watch from a version ahead of the server is silent for ever. A list says so.
                query = {"resource_version": version, "resource_version_match": "NotOlderThan"}
                await cluster.page(self.resource, self._namespace, limit=1, **query)
            else:
                await self._list(cluster)
            if not self._was_silent:  # Otherwise only the watch itself can show that it works.
                self._report(None)
            await self._watch(cluster)
            self._was_silent = False

    async def run(self, credentials: Credentials) -> None:
        while True:
            try:
                async with Cluster.connect(credentials) as cluster:
                    await self._follow(cluster)
            except _OUTAGES as error:
                await self._recover(error)

    async def _recover(self, error: Exception) -> None:
        code = error.code if isinstance(error, Refused) else None
        if code == 400:
            raise UserError(f"{error}; check --selector and --namespace") from None
        if isinstance(error, Refused) and error.version_too_large:
            # Versions start again from a lower number, so later snapshots need a higher epoch to count as newer.
            self._lose_place("was ahead of the server", **{f"{self._key}epoch": time.time_ns() // SECOND})
        elif code == 410:
            if self._position.get(f"{self._key}version"):  # Otherwise a list expired, and only starts again.
                self._lose_place("expired")
            await asyncio.sleep(random.uniform(0.2, 1))
        else:
            self._was_silent = isinstance(error, aiohttp.SocketTimeoutError)
            cause = "the API server has gone silent" if self._was_silent else str(error) or type(error).__name__
            # A watch that is refused after a list that works would otherwise look healthy between tries.
            self._was_silent = self._was_silent or code == 403
            self._report(cause)
            await self._backoff.failed(cause)


class _PodFollower(_Follower):
    resource = "pod"

    def _selectors(self) -> dict[str, str | None]:
        return {"label_selector": self._scope.selector}

    def knows(self, uid: str) -> bool:
        return self._position.get(f"{self._key}known/{uid}") is not None

    async def lookup(self, cluster: Cluster, names: Json, **query: str | None) -> Json | None:
        """The pod of that name, if it still has that uid. Only `list` is allowed, not `get`."""
        page = await cluster.page("pod", names["namespace"], field_selector=f"metadata.name={names['name']}", **query)
        for pod in page.get("items") or ():
            if names["uid"] in (pod["metadata"]["uid"], mirror_uid(pod)):
                return dict(pod)
        return None

    def _gone_at(self, uid: str, known: Json) -> str:
        """When the pod was first found to be gone. Saved before it is sent, so that sending it again is a repeat."""
        if "gone" not in known:
            known["gone"] = _now()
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


class _EventFollower(_Follower):
    resource = "event"

    def __init__(self, scope: Scope, namespace: str | None, outbox: Outbox, changed: asyncio.Event) -> None:
        super().__init__(scope, namespace, outbox, changed)
        self.pods = _PodFollower(scope, namespace, outbox, changed)
        self._wanted: dict[str, bool] = {}

    def _selectors(self) -> dict[str, str | None]:
        return {"field_selector": "involvedObject.kind=Pod"}

    async def _in_scope(self, cluster: Cluster, event: Json) -> bool:
        """Whether an Event's pod matches the selector. Events have no labels, and may come before their pod."""
        uid = event["uid"]
        if not self._scope.selector:
            return True
        if self.pods.knows(uid):
            self._wanted[uid] = True
        elif uid not in self._wanted:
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


async def _beat(scope: Scope, outbox: Outbox, followers: Sequence[_Follower], changed: asyncio.Event) -> None:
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
