"""List and watch one Kubernetes resource, and carry on after an outage or an expired version."""

import asyncio
import random
import re
import time
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import aiohttp
import msgspec

from ingest.json_values import Json
from ingest.sources.kubernetes.client import Cluster, Credentials, Refused
from ingest.sources.kubernetes.resources import Resource
from ingest.sources.kubernetes.translate import events_of, mirror_uid
from ingest.sources.outbox import Backoff, Outbox
from schemas.errors import BadRecord, UserError
from schemas.records.base import WATCH_GAP
from schemas.records.kubernetes import SOURCE
from schemas.times import SECOND, format_time

TOPIC = "kubernetes"
STARTING = "starting"
_QUIET_SECONDS = 5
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

    def names_for(self, part: str) -> dict[str, str]:
        """The names on a heartbeat or a gap that speaks for this part of the cluster."""
        return {"cluster": self.cluster, "source": self.source, "watches": part}


def now() -> str:
    return format_time(time.time_ns())


class Follower:
    """Lists and watches one resource in one namespace, or in all."""

    bridged_seconds = 5  # a break in watching that a new list makes up for: here, the time to connect again
    is_optional = False  # whether a collector is of use without the right to it

    def __init__(
        self, resource: Resource, scope: Scope, namespace: str | None, outbox: Outbox, changed: asyncio.Event
    ) -> None:
        self.resource, self.namespace = resource, namespace
        self._scope, self._outbox, self._position = scope, outbox, outbox.position
        self._key = f"{resource.name}/{namespace or ''}/"
        self._changed = changed
        self._backoff = Backoff(f"watching {self.what}{f' in {namespace}' if namespace else ''}")
        self._until_allowed: Backoff | None = None
        self._was_silent = self._was_refused = False
        self.trouble: str | None = STARTING

    @property
    def what(self) -> str:
        return f"{self.resource.name}s"

    @property
    def is_denied(self) -> bool:
        """Whether it is optional, and the server has said that it may not be watched."""
        return self._until_allowed is not None

    def _selectors(self) -> dict[str, str | None]:
        return {"labelSelector": self._scope.selector}

    async def _take(self, cluster: Cluster, changes: list[Json], then_save: dict[str, Any]) -> None:
        """Publish watch changes."""
        raise NotImplementedError

    async def _after_listing(self, cluster: Cluster, listed: set[str]) -> None:
        """Act on a complete list, given every uid in it."""

    def _translate(self, change: Json) -> list[Json]:
        try:
            return events_of(change, self._scope.cluster)
        except BadRecord as bad:
            self._outbox.reject(f"{self.resource.name} {change['object']['metadata'].get('name')}", bad.cause)
            return []

    def knows(self, uid: str) -> bool:
        return self._position.get(f"{self._key}known/{uid}") is not None

    async def lookup(self, cluster: Cluster, names: Json, **query: str | None) -> Json | None:
        """The object of that name, if it still has that uid or none is given. Only `list` is allowed, not `get`."""
        name = re.sub(r"[\\,=]", r"\\\g<0>", names["name"] or "")  # An Event may give any text as a name.
        page = await cluster.page(self.resource, names["namespace"], fieldSelector=f"metadata.name={name}", **query)
        for found in page.get("items") or ():
            if names["uid"] in ("", found["metadata"]["uid"], mirror_uid(found)):
                return {**found, "kind": self.resource.kind}
        return None

    def _report(self, trouble: str | None) -> None:
        if trouble is None:
            self._backoff.succeeded()
            self._until_allowed = None
        if trouble != self.trouble:
            self.trouble = trouble
            self._changed.set()

    def _lose_place(self, why: str, **also: Any) -> None:
        # The gap's time is saved before it is sent, so that sending it again is a repeat.
        gap = {"time": now(), "message": f"the {self.resource.name} watch {why}; some changes may be missing"}
        self._position.save({f"{self._key}version": None, f"{self._key}gap": gap, **also})

    def _note_up_to_date(self, as_of: float) -> None:
        self._position.save({f"{self._key}up_to_date": as_of})

    def _break_was_short(self) -> bool:
        """Without bookmarks, the version of a watch that has nothing to tell expires while the watch is open."""
        return bool(0 <= time.time() - self._position.get(f"{self._key}up_to_date", 0) < self.bridged_seconds)

    async def _list(self, cluster: Cluster) -> None:
        if (gap := self._position.get(f"{self._key}gap")) and not self._break_was_short():
            event = {**gap, "type": WATCH_GAP, **self._scope.names_for(self.resource.part)}
            await self._outbox.deliver(TOPIC, [event], {f"{self._key}gap": None})
        listed: set[str] = set()
        token = None
        while True:
            query = {"limit": self.resource.page, "continue": token, **self._selectors()}
            page = await cluster.page(self.resource, self.namespace, **query)
            items = page.get("items") or []
            listed.update(item["metadata"]["uid"] for item in items)
            added = [{"type": "ADDED", "object": {**item, "kind": self.resource.kind}} for item in items]
            await self._take(cluster, added, {})
            if not (token := page["metadata"].get("continue")):
                break
        await self._after_listing(cluster, listed)
        self._position.save({f"{self._key}version": page["metadata"]["resourceVersion"], f"{self._key}gap": None})

    async def _watch(self, cluster: Cluster) -> None:
        seconds = round(self._scope.watch_seconds * random.uniform(1, 1.5))
        query = {"resourceVersion": self._position.get(f"{self._key}version"), **self._selectors()}
        opened = time.time()
        started = last_change = time.monotonic()
        async with aclosing(cluster.watch(self.resource, self.namespace, seconds, **query)) as watch:
            async for changes in watch:
                if not changes and not self._was_silent:
                    self._report(None)
                good = list(takewhile(lambda change: change["type"] != "ERROR", changes))
                if good:
                    version = good[-1]["object"]["metadata"]["resourceVersion"]
                    real = [change for change in good if change["type"] != "BOOKMARK"]
                    await self._take(cluster, real, {f"{self._key}version": version})
                    last_change = time.monotonic() if real else last_change
                    self._report(None)
                if len(good) < len(changes):
                    status = changes[len(good)]["object"]
                    raise Refused(status.get("code", 500), status)
        # A busy watch may have had more changes waiting. One that a proxy cut short has at least caught up once.
        if time.monotonic() >= last_change + min(seconds, _QUIET_SECONDS):
            self._note_up_to_date(opened + (seconds if time.monotonic() >= started + seconds else 0))
        self._report(None)
        await asyncio.sleep(started + 1 - time.monotonic())  # A proxy may close every watch at once.

    async def _follow(self, cluster: Cluster) -> None:
        while True:
            if version := self._position.get(f"{self._key}version"):
                # A watch from a version ahead of the server is silent for ever. A list says so.
                query = {"resourceVersion": version, "resourceVersionMatch": "NotOlderThan"}
                await cluster.page(self.resource, self.namespace, limit=1, **query)
            else:
                await self._list(cluster)
            if not (self._was_silent or self._was_refused):  # Otherwise only the watch itself can show that it works.
                self._report(None)
            await self._watch(cluster)
            self._was_silent = self._was_refused = False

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
            restored = {f"{self._key}epoch": time.time_ns() // SECOND, f"{self._key}up_to_date": None}
            self._lose_place("was ahead of the server", **restored)
        elif code == 410:
            if self._position.get(f"{self._key}version"):  # Otherwise a list expired, and only starts again.
                self._lose_place("expired")
            await asyncio.sleep(random.uniform(0.2, 1))
        else:
            self._was_silent = isinstance(error, aiohttp.SocketTimeoutError)
            cause = "the API server has gone silent" if self._was_silent else str(error) or type(error).__name__
            # A watch that is refused after a list that works would otherwise look healthy between tries.
            self._was_refused = code == 403
            self._report(cause)
            if self.is_optional and code in (403, 404):  # The collector logs all of these in one line.
                self._until_allowed = self._until_allowed or Backoff(self.what)
                await self._until_allowed.wait()
            else:
                await self._backoff.failed(cause)
