"""Poll Temporal for Credimi's workflows, and publish what their histories add."""

import asyncio
import logging
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from ingest.sources.errors import NoAnswer, Refused
from ingest.sources.outbox import HEARTBEAT_SECONDS, Backoff, Outbox, Pulse, heartbeat
from ingest.sources.temporal.client import Connection, Execution, NotFound, Temporal
from ingest.sources.temporal.translate.translator import SOURCE
from ingest.sources.temporal.translate.workflows import AnyTranslator, translator_for
from schemas.errors import BadRecord, UserError
from schemas.keys import escape
from schemas.times import HOUR, SECOND, format_time, parse_time

_log = logging.getLogger(__name__)
TOPIC = "emulator"
# Listings trail the workflows, so each reaches this far back before the newest close already seen.
OVERLAP = 300 * SECOND
SWEEP_INTERVAL = HOUR  # between listings of all that Temporal retains, which find what trailed by more
_NEWEST_CLOSE = "newest close/"  # a key for each namespace that has had a whole pass


@dataclass(frozen=True)
class Scope:
    namespaces: Sequence[str]  # none means all
    host: str
    interval: float


class _Open(msgspec.Struct, omit_defaults=True):
    """How far a history has been published."""

    workflow_id: str
    length: int = 0
    translator: AnyTranslator | None = None


class Poller:
    """Follows one namespace. Its position has each open run, and the closed runs that Temporal retains."""

    def __init__(self, temporal: Temporal, namespace: str, host: str, outbox: Outbox) -> None:
        self._temporal, self._namespace, self._host, self._outbox = temporal, namespace, host, outbox
        self._open, self._closed = f"open/{escape(namespace)}/", f"closed/{escape(namespace)}/"
        self._newest_close, self._swept = _NEWEST_CLOSE + namespace, f"swept/{namespace}"
        self._pulse = Pulse()

    async def _publish(self, execution: Execution, run: _Open) -> None:
        key = self._open + execution.run_id
        length = await self._temporal.history_length(execution)
        if length == run.length:
            return
        async for page in self._temporal.history(execution, run.translator.last_id if run.translator else 0):
            if not page:
                continue
            run.translator = run.translator or translator_for(page[0], self._namespace, self._host, run.workflow_id)
            if not run.translator:
                raise BadRecord("it was listed as one of Credimi's workflows, and is of another type")
            events = [fields for event in page for fields in run.translator.take(event)]
            if closed_at := run.translator.closed_at:
                await self._outbox.deliver(TOPIC, events, self._done(execution, parse_time(closed_at)))
                return
            run.length = min(length, page[-1].id)
            await self._outbox.deliver(TOPIC, events, {key: msgspec.to_builtins(run)})

    def _done(self, execution: Execution, closed_at: int) -> dict[str, Any]:
        return {self._open + execution.run_id: None, self._closed + execution.run_id: closed_at}

    async def _read(self, run_id: str, run: _Open) -> None:
        execution = Execution(self._namespace, run.workflow_id, run_id)
        place = f"workflow {run.workflow_id} in {self._namespace}"
        try:
            await self._publish(execution, run)
        except NotFound:
            _log.warning("%s was deleted before all of it was read", place)
            self._outbox.position.save(self._done(execution, time.time_ns()))
        except BadRecord as bad:
            self._outbox.reject(f"the rest of {place}", bad.cause)
            self._outbox.position.save(self._done(execution, time.time_ns()))

    async def poll(self) -> None:
        """Publish all that happened before this call. Raises NoAnswer."""
        position, began = self._outbox.position, time.time_ns()
        newest_close, was_open = position.get(self._newest_close, 0), position.under(self._open)
        recent = max(0, newest_close - OVERLAP)
        remembered_from, swept_at = position.get(self._swept, (recent, 0))
        sweeps, listed = began >= swept_at + SWEEP_INTERVAL, set()
        closed_since = min(remembered_from, recent) if sweeps else recent
        async for execution, closed_at in self._temporal.executions(self._namespace, closed_since):
            newest_close = max(newest_close, min(closed_at, began))
            listed.add(execution.run_id)
            if not any(position.get(key + execution.run_id) for key in (self._open, self._closed)):
                await self._read(execution.run_id, _Open(execution.workflow_id))
        # These are asked for by name, whatever the listing says of them.
        for run_id, saved in was_open.items():
            await self._read(run_id, msgspec.convert(saved, _Open))
        changes: dict[str, object] = {}
        if sweeps:
            old = [run_id for run_id, at in position.under(self._closed).items() if at < newest_close - OVERLAP]
            changes = {self._closed + run_id: None for run_id in old if run_id not in listed}
            changes[self._swept] = (remembered_from, began)
        if changes or position.get(self._newest_close) != newest_close:
            position.save({**changes, self._newest_close: newest_close})

    async def report(self, since: int, ttl: int, trouble: str = "", has_news: bool = False) -> None:
        """Send a heartbeat if one is due. It bears the pass's start, since it promises all that came before."""
        was_down = self._pulse.reachable is False
        if not self._pulse.beats(not trouble, regardless=has_news):
            return
        if trouble and not was_down:
            _log.warning("namespace %s: %s; trying again until it works", self._namespace, trouble)
        elif not trouble and was_down:
            _log.warning("namespace %s: working again", self._namespace)
        fields = {"namespace": self._namespace, "source": SOURCE, "message": trouble, "time": format_time(since)}
        await self._outbox.deliver(TOPIC, [heartbeat(ttl, not trouble, **fields)])


class _Rounds:
    """Each round makes one pass over each namespace."""

    def __init__(self, temporal: Temporal, scope: Scope, outbox: Outbox) -> None:
        self._temporal, self._scope, self._outbox = temporal, scope, outbox
        self._pollers: dict[str, Poller] = {}
        self._follow(scope.namespaces or list(outbox.position.under(_NEWEST_CLOSE)))
        self._listing = Backoff("listing namespaces")
        self._last_round = 0.0  # how long it took

    def _follow(self, namespaces: Sequence[str]) -> None:
        self._pollers = {
            name: self._pollers.get(name) or Poller(self._temporal, name, self._scope.host, self._outbox)
            for name in namespaces
        }

    def _ttl(self, began: int) -> int:
        pass_seconds = (time.time_ns() - began) / SECOND
        return 4 * HEARTBEAT_SECONDS + math.ceil(2 * (self._scope.interval + self._last_round) + pass_seconds)

    async def _find_namespaces(self) -> bool:
        try:
            self._follow(await self._temporal.namespaces())
        except NoAnswer as error:
            if isinstance(error, Refused) and not self._pollers:
                raise UserError(f"cannot list namespaces: {error}; check the key, or give --namespace") from None
            for poller in self._pollers.values():
                await poller.report(time.time_ns(), self._ttl(time.time_ns()), str(error))
            await self._listing.failed(error)
            return False
        self._listing.succeeded()
        return True

    async def _pass(self, namespace: str, poller: Poller) -> None:
        began, accepted = time.time_ns(), self._outbox.accepted
        try:
            await poller.poll()
        except NoAnswer as error:
            never_read = self._outbox.position.get(_NEWEST_CLOSE + namespace) is None
            if isinstance(error, Refused) and never_read and self._scope.namespaces:
                raise UserError(f"namespace {namespace}: {error}; check --namespace and the credentials") from None
            await poller.report(began, self._ttl(began), str(error))
        else:
            await poller.report(began, self._ttl(began), has_news=self._outbox.accepted > accepted)

    async def run(self) -> None:
        while True:
            began = time.monotonic()
            if self._scope.namespaces or await self._find_namespaces():
                for namespace, poller in self._pollers.items():
                    await self._pass(namespace, poller)
                self._last_round = time.monotonic() - began
                await asyncio.sleep(self._scope.interval - self._last_round)


async def collect(connection: Connection, scope: Scope, outbox: Outbox) -> None:
    """Poll the scope's namespaces until cancelled. Raises UserError for what no retry can mend."""
    await _Rounds(Temporal(connection), scope, outbox).run()
