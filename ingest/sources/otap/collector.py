"""Poll OTAP dataflow engines."""

import asyncio
import logging
import math
import time

import httpx
import msgspec
from msgspec.structs import replace

from ingest.json_values import Json
from ingest.sources.errors import NoAnswer, Refused
from ingest.sources.otap.client import REQUEST_SECONDS, Admin
from ingest.sources.otap.policies import Policies, has_started_since, read_policies
from ingest.sources.otap.status import Snapshot
from ingest.sources.otap.told import Told, pipeline_event
from ingest.sources.otap.translate import news
from ingest.sources.outbox import HEARTBEAT_SECONDS, Backoff, Outbox, Pulse, heartbeat
from lifecycles.pipeline.statements import POLLED, SINCE_START
from schemas.errors import UserError
from schemas.keys import escape
from schemas.times import HOUR, YEAR_2000

_log = logging.getLogger(__name__)
TOPIC = "pipeline"


class Poller:
    """Follows one engine."""

    def __init__(self, engine: str, admin: Admin, outbox: Outbox, interval: float) -> None:
        self._engine, self._admin, self._outbox, self._interval = engine, admin, outbox, interval
        self._key = f"{escape(engine)}/"
        saved = outbox.position.under(f"{self._key}told/")
        self._told = {key: msgspec.convert(value, Told, str_keys=True) for key, value in saved.items()}
        self._policies: Policies | None = msgspec.convert(outbox.position.get(f"{self._key}policies"), Policies | None)
        self._pulse = Pulse()
        self._config_fails = False

    async def _snapshot(self) -> Snapshot:
        try:
            snapshot = await self._admin.status()
        except NoAnswer:  # One dropped connection should not fail a probe.
            snapshot = await self._admin.status()
        now = time.time_ns()
        if not YEAR_2000 <= (snapshot.time or now) <= now + HOUR:
            raise NoAnswer("its clock is before 2000 or over an hour ahead, so its events would be rejected")
        return Snapshot(snapshot.time or now, snapshot.pipelines)

    def _has_restarted(self, snapshot: Snapshot) -> bool:
        """Whether the engine has started since its policies were read, or else since it was last seen."""
        seen = self._policies.time if self._policies else max((told.time for told in self._told.values()), default=0)
        return bool(seen) and has_started_since(snapshot, seen)

    async def _read_policies(self, snapshot: Snapshot) -> Policies | None:
        """None if the engine's configuration cannot be read just now."""
        try:
            policies = read_policies(await self._admin.config(), snapshot)
        except NoAnswer as error:
            if not self._config_fails:
                _log.warning("engine %s: its health policies stay as they were: %s", self._engine, error)
            policies = None
        self._config_fails = policies is None
        return policies

    def _compare(
        self, snapshot: Snapshot, policies: Policies | None, restarted: bool
    ) -> tuple[list[Json], dict[str, Told | None]]:
        events: list[Json] = []
        changes: dict[str, Told | None] = dict.fromkeys(self._told)
        for (group, name), polled in snapshot.pipelines.items():
            key, names = f"{group}:{name}", (self._engine, group, name)
            before = self._told.get(key, Told())
            found, told = news(names, before, polled, snapshot.time)
            events += found
            policy = policies.by_pipeline.get(key, "") if policies else told.policy
            if told.state.aggregate and (policy != told.policy or (policies and restarted)):
                # Of a pipeline that was rolled out before the first poll, Phaseline may know an earlier policy.
                is_sure = restarted or not polled.rollout or not policies or key not in policies.by_pipeline
                attributes, when = {SINCE_START: "true"} if is_sure else {}, max(snapshot.time, told.time)
                events.append(pipeline_event(names, when, "PolicyObserved", policy=policy, attributes=attributes))
                told = replace(told, policy=policy)
            changes[key] = told
            if told is before:
                del changes[key]
        for key in [key for key, told in changes.items() if told is None]:
            group, _, name = key.partition(":")
            gone = max(snapshot.time, self._told[key].time + 1)
            events.append(pipeline_event((self._engine, group, name), gone, "InstanceGone"))
        return events, changes

    async def _publish_unsent(self) -> None:
        if unsent := self._outbox.position.get(f"{self._key}unsent"):
            changes = {f"{self._key}told/{key}": told for key, told in unsent["told"].items()}
            if policies := unsent.get("policies"):
                changes[f"{self._key}policies"] = policies
            await self._outbox.deliver(TOPIC, unsent["events"], {**changes, f"{self._key}unsent": None})
            if policies:
                self._policies = msgspec.convert(policies, Policies)
            for key, told in unsent["told"].items():
                if told is None:
                    del self._told[key]
                else:
                    self._told[key] = msgspec.convert(told, Told, str_keys=True)

    def _heartbeat(self, trouble: str = "") -> list[Json]:
        if not self._pulse.beats(not trouble):
            return []
        # A source with the engine's name is the engine itself, whose silence would fail its probes.
        source = f"{POLLED} collector" if self._engine == POLLED else POLLED
        ttl = 4 * HEARTBEAT_SECONDS + math.ceil(2 * self._interval)
        return [heartbeat(ttl, not trouble, engine=self._engine, source=source, message=trouble)]

    async def poll(self) -> None:
        """Publish what has changed since the last poll. Raises NoAnswer."""
        await self._publish_unsent()
        snapshot = await self._snapshot()
        alive = self._heartbeat()
        restarted = self._has_restarted(snapshot)
        policies = await self._read_policies(snapshot) if restarted or not self._policies else self._policies
        events, changes = self._compare(snapshot, policies, restarted)
        newly_read = None if policies is self._policies else policies
        if changes or newly_read:
            # Some events bear the time of this poll. They are saved first, so that sending them again is a repeat.
            unsent = {
                "events": events,
                "told": msgspec.to_builtins(changes),
                "policies": msgspec.to_builtins(newly_read),
            }
            self._outbox.position.save({f"{self._key}unsent": unsent})
            await self._publish_unsent()
        # After the events, so that an engine which is back is never judged by its old state.
        await self._outbox.deliver(TOPIC, alive)

    async def run(self, is_alone: bool) -> None:
        backoff = Backoff(f"polling engine {self._engine}")
        never_answered = not self._told
        while True:
            due = time.monotonic() + self._interval
            try:
                await self.poll()
            except NoAnswer as error:
                if is_alone and never_answered and isinstance(error, Refused):
                    raise UserError(f"engine {self._engine}: {error}; give the URL of its admin server") from None
                await self._outbox.deliver(TOPIC, self._heartbeat(str(error)))
                await backoff.failed(error)
            else:
                never_answered = False
                backoff.succeeded()
            await asyncio.sleep(due - time.monotonic())


async def collect(engine: str, url: httpx.URL, interval: float, is_alone: bool, outbox: Outbox) -> None:
    """Poll one engine until cancelled. Raises UserError for what no retry can mend."""
    async with httpx.AsyncClient(base_url=url, timeout=REQUEST_SECONDS) as http:
        await Poller(engine, Admin(http), outbox, interval).run(is_alone)
