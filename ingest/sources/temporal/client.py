"""The calls that the collector makes to Temporal. None of them changes anything or needs a worker."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from google.protobuf.json_format import MessageToDict
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import NamespaceState
from temporalio.api.workflowservice import v1 as api
from temporalio.service import ConnectConfig, RPCError, RPCStatusCode, ServiceClient, TLSConfig

from ingest.sources.errors import NoAnswer, Refused
from ingest.sources.temporal.translate.history import HistoryEvent, history_event
from ingest.sources.temporal.translate.workflows import TRANSLATORS
from schemas.masking import mask
from schemas.times import format_time

_TIMEOUT = timedelta(seconds=30)
_PAGE = 500
_FIRST_PAGE_BACK = 50  # A poll seldom finds more that is new.
_REFUSALS = (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED, RPCStatusCode.INVALID_ARGUMENT)


class NotFound(Refused):
    pass


@dataclass(frozen=True)
class Connection:
    address: str
    tls: bool = False
    authority: bytes | None = None
    server_name: str | None = None
    certificate: bytes | None = None
    key: bytes | None = field(default=None, repr=False)
    api_key: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Execution:
    namespace: str
    workflow_id: str
    run_id: str

    def named(self) -> dict[str, Any]:
        execution = WorkflowExecution(workflow_id=self.workflow_id, run_id=self.run_id)
        return {"namespace": self.namespace, "execution": execution}


class Temporal:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._client: ServiceClient | None = None

    async def namespaces(self) -> list[str]:
        return [
            each.namespace_info.name
            async for page in self._pages("list_namespaces", api.ListNamespacesRequest(page_size=_PAGE))
            for each in page.namespaces
            if each.namespace_info.state != NamespaceState.NAMESPACE_STATE_DELETED
            and each.namespace_info.name != "temporal-system"
        ]

    async def executions(self, namespace: str, closed_since: int | None) -> AsyncIterator[tuple[Execution, int]]:
        """Yield the runs that are open, with 0, and those that closed since then, with the time that they did."""
        query = f"WorkflowType IN ({', '.join(map(repr, TRANSLATORS))})"
        if closed_since:
            query += f" AND (ExecutionStatus = 'Running' OR CloseTime >= '{format_time(closed_since)}')"
        request = api.ListWorkflowExecutionsRequest(namespace=namespace, query=query, page_size=_PAGE)
        async for page in self._pages("list_workflow_executions", request):
            for each in page.executions:
                execution = Execution(namespace, each.execution.workflow_id, each.execution.run_id)
                yield execution, each.close_time.ToNanoseconds()

    async def history_length(self, execution: Execution) -> int:
        """Ask how many events a history has, which a listing does not say of a running workflow."""
        request = api.DescribeWorkflowExecutionRequest(**execution.named())
        return int((await self._call("describe_workflow_execution", request)).workflow_execution_info.history_length)

    async def history(self, execution: Execution, after: int) -> AsyncIterator[list[HistoryEvent]]:
        """Pages of the events whose ids are over `after`, oldest first."""
        if not after:
            forwards = api.GetWorkflowExecutionHistoryRequest(**execution.named(), maximum_page_size=_PAGE)
            async for page in self._pages("get_workflow_execution_history", forwards):
                yield [history_event(MessageToDict(event)) for event in page.history.events]
            return
        # A history cannot be read from its middle, but it can from its end.
        backwards = api.GetWorkflowExecutionHistoryReverseRequest(
            **execution.named(), maximum_page_size=_FIRST_PAGE_BACK
        )
        tail: list[Any] = []
        async for page in self._pages("get_workflow_execution_history_reverse", backwards):
            tail += [event for event in page.history.events if event.event_id > after]
            if any(event.event_id <= after + 1 for event in page.history.events):
                break
            backwards.maximum_page_size = _PAGE
        tail.reverse()
        for start in range(0, len(tail), _PAGE):
            yield [history_event(MessageToDict(event)) for event in tail[start : start + _PAGE]]

    async def _pages(self, method: str, request: Any) -> AsyncIterator[Any]:
        while True:
            page = await self._call(method, request)
            yield page
            if not page.next_page_token:
                return
            request.next_page_token = page.next_page_token

    async def _connect(self) -> ServiceClient:
        given = self._connection
        tls = TLSConfig(
            server_root_ca_cert=given.authority,
            domain=given.server_name,
            client_cert=given.certificate,
            client_private_key=given.key,
        )
        config = ConnectConfig(given.address, api_key=given.api_key, tls=given.tls and tls, connect_timeout=_TIMEOUT)
        try:
            self._client = await ServiceClient.connect(config)
        except (RuntimeError, ValueError) as error:
            raise NoAnswer(f"cannot connect to {given.address}: {self._discreet(error)}") from None
        return self._client

    async def _call(self, method: str, request: Any) -> Any:
        service = (self._client or await self._connect()).workflow_service
        try:
            return await getattr(service, method)(request, timeout=_TIMEOUT)
        except RPCError as error:
            failure = Refused if error.status in _REFUSALS else NoAnswer
            cause = f"Temporal answered {error.status.name}: {self._discreet(error)}"
            raise (NotFound if error.status == RPCStatusCode.NOT_FOUND else failure)(cause) from None

    def _discreet(self, error: Exception) -> str:
        key = self._connection.api_key
        return mask(" ".join((str(error).replace(key, "***") if key else str(error)).split()))[:500]
