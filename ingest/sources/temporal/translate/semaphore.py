"""The runner dialect's admission: one workflow for each runner, driven by updates."""

from typing import Any

from msgspec import Struct

from ingest.json_values import Json, at
from ingest.sources.temporal.translate import pools
from ingest.sources.temporal.translate.history import failure_fields, members, message, name, positive, text
from ingest.sources.temporal.translate.payloads import argument
from ingest.sources.temporal.translate.translator import OUTCOMES, Activity, Facts, Translator, fact
from schemas.masking import mask

# Later versions of Credimi have a semaphore for each device, and say "device" where these say "runner".
_POOL_UPDATES = {
    **dict.fromkeys(["PauseRunner", "PauseDevice"], "pool.paused"),
    **dict.fromkeys(["ResumeRunner", "ResumeDevice"], "pool.resumed"),
    **dict.fromkeys(["ShutdownRunner", "ShutdownDevice"], "pool.closed"),
}
_ACTIVITIES = {
    "Start queued pipeline": "start",
    "Check workflow closed": "check",
    "Query mobile runner semaphore run status": "ask_leader",
    "Query mobile device semaphore run status": "ask_leader",
}
_TICKET_UPDATES = ("EnqueueRun", "CancelRun", "RunDone")


class Ticket(Struct, omit_defaults=True):
    has_slot: bool = False
    run_id: str = ""


class Update(Struct, omit_defaults=True):
    name: str
    ticket: str = ""
    reason: str = ""
    cancels_running: bool = False


class Semaphore(Translator):
    dialect: str = "runner"
    tickets: dict[str, Ticket] = {}  # noqa: RUF012 (those still open)
    updates: dict[str, Update] = {}  # noqa: RUF012 (accepted, and not yet completed)
    is_paused: bool = False

    def happened(self, kind: str, attributes: Json) -> Facts:
        signal = (kind, text(attributes, "signalName"))
        if kind == "workflowExecutionStarted":
            yield from self._started(attributes)
        elif kind == "reset":
            self.tickets = {}
            yield fact("pool.started", reason="reset")
        elif kind in OUTCOMES:
            yield pools.closed(kind, attributes)
        elif kind == "workflowExecutionUpdateAccepted":
            yield from self._accepted(
                text(attributes, "protocolInstanceId"), at(attributes, "acceptedRequest", "input")
            )
        elif kind == "workflowExecutionUpdateCompleted":
            if update := self.updates.pop(text(attributes, "meta", "updateId"), None):
                yield from self._updated(update, members(attributes, "outcome"))
        # Of a ticket's several runners one leads. The others tell it that they hold a slot, and hear of the run.
        elif signal in (
            ("signalExternalWorkflowExecutionInitiated", "RunGranted"),
            ("workflowExecutionSignaled", "RunStarted"),
        ):
            given = argument(attributes, "input")
            yield from self._grant(text(given, "ticket_id"), given)
        elif signal == ("workflowExecutionSignaled", "RunDoneSignal"):
            given = argument(attributes, "input")
            yield from self._end(text(given, "ticket_id"), "released", reason=message(given, "workflow_result"))
        elif signal == ("signalExternalWorkflowExecutionInitiated", "RunDoneSignal"):
            # A leader that is paused drops a ticket that waits for its other runners, and only this shows it.
            lease = text(argument(attributes, "input"), "ticket_id")
            if lease in self.tickets and not self.tickets[lease].has_slot:
                yield from self._end(lease, "canceled", reason="its leader gave it up")

    def scheduled(self, activity: Activity, attributes: Json) -> Facts:
        if action := _ACTIVITIES.get(activity.name):
            given = at(argument(attributes, "input"), "payload")
            activity.action = action
            activity.fields = {"ticket": text(given, "ticket_id"), "run_id": name(given, "run_id")}
        yield from ()

    def completed(self, activity: Activity, output: Any) -> Facts:
        if activity.action == "start":
            yield from self._grant(activity.fields["ticket"], output)
        elif activity.action == "ask_leader":
            yield from self._follow(activity.fields["ticket"], output)
        elif at(output, "closed") is True and (run_id := activity.fields["run_id"]):
            for lease in [lease for lease, ticket in self.tickets.items() if ticket.run_id == run_id]:
                yield from self._end(lease, "reclaimed", reason=message(output, "status"), part=lease)

    def failed(self, activity: Activity, failure: Json) -> Facts:
        if activity.action == "start":
            yield from self._end(activity.fields["ticket"], "failed", reason="the run could not start", **failure)

    def _started(self, attributes: Json) -> Facts:
        given = at(argument(attributes, "input"), "payload")
        if not pools.is_continued(attributes):
            yield fact("pool.started")
        yield fact("pool.configured", capacity=positive(given, "state", "capacity") or positive(given, "capacity") or 1)
        carried = []
        for lease, state in members(given, "state", "run_tickets").items():
            if (status := at(state, "status")) in ("queued", "starting", "running"):
                self.tickets[lease] = Ticket(status != "queued", name(state, "run_id"))
                event_type = "lease.requested" if status == "queued" else "lease.granted"
                owner = at(state, "request", "owner_namespace")
                carried.append(pools.carried(event_type, lease, {**state, "owner_namespace": owner}))
        if pools.is_continued(attributes):
            yield fact("pool.carried_over", leases=[lease for lease, each in self.tickets.items() if each.has_slot])
        yield from carried
        self.is_paused = at(given, "state", "paused") is True
        if self.is_paused:
            yield fact("pool.paused", reason=message(given, "state", "pause_reason"), inferred=True)

    def _accepted(self, update_id: str, request: Any) -> Facts:
        update_name = text(request, "name")
        if update_name not in (*_POOL_UPDATES, *_TICKET_UPDATES):
            return
        given = argument(request, "args")
        lease = text(given, "ticket_id")
        if update_name == "EnqueueRun":
            if not lease or lease in self.tickets:  # Asking again changes nothing, even if it fails.
                return
            self.tickets[lease] = Ticket()
            yield fact("lease.requested", lease=lease, **pools.holder(given))
        reason = message(given, "reason") or message(given, "workflow_result")
        cancels = at(given, "cancel_running") is True and not self.is_paused  # A second pause does nothing.
        self.updates[update_id] = Update(update_name, lease, mask(reason), cancels)  # which a collector saves

    def _updated(self, update: Update, outcome: Json) -> Facts:
        ticket = self.tickets.get(update.ticket)
        if outcome.get("failure") is not None:
            if update.name == "EnqueueRun" and ticket:
                del self.tickets[update.ticket]
                failure = failure_fields(outcome["failure"])
                yield fact("lease.denied", lease=update.ticket, reason=failure["error_type"], **failure)
        elif update.name in _POOL_UPDATES:
            yield fact(_POOL_UPDATES[update.name], reason=update.reason)
            self.is_paused = _POOL_UPDATES[update.name] == "pool.paused"
            for lease in [lease for lease, each in self.tickets.items() if each.has_slot and update.cancels_running]:
                yield from self._end(lease, "released", reason="the runner was paused", inferred=True, part=lease)
        elif update.name == "RunDone":
            yield from self._end(update.ticket, "released", reason=update.reason)
        elif update.name == "CancelRun" and ticket and not ticket.run_id:
            if at(argument(outcome, "success"), "status") in ("starting", "running"):
                return  # Too late: the slot stays taken until the run is found closed.
            yield from self._end(update.ticket, "released", reason=update.reason or "canceled")

    def _follow(self, lease: str, leaders_view: Any) -> Facts:
        """Take over what the leader knows of a ticket, as a runner does that has heard nothing from it."""
        if (status := text(leaders_view, "status")) == "running":
            yield from self._grant(lease, leaders_view)
        elif status in ("failed", "canceled", "not_found"):
            outcome = "failed" if status == "failed" else "released"
            yield from self._end(lease, outcome, reason=f"its leader reports {status}")

    def _grant(self, lease: str, run: Any) -> Facts:
        if ticket := self.tickets.get(lease):
            ticket.has_slot, ticket.run_id = True, name(run, "run_id") or ticket.run_id
            yield fact("lease.granted", lease=lease, **pools.holder(run))

    def _end(self, lease: str, outcome: str, **fields: Any) -> Facts:
        if ticket := self.tickets.pop(lease, None):
            outcome = outcome if ticket.has_slot or outcome == "failed" else "canceled"
            yield fact("lease.ended", lease=lease, outcome=outcome, **fields)
