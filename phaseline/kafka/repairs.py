"""Mend the ways in which aiokafka's clients stay stuck, or go wrong, when brokers come and go.

The library's classes are changed in place, since Faust makes clients of its own. aiokafka is pinned exactly for this.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from functools import cache, partialmethod
from typing import Any

from aiokafka import errors
from aiokafka.client import AIOKafkaClient
from aiokafka.consumer.fetcher import Fetcher
from aiokafka.consumer.group_coordinator import GroupCoordinator
from aiokafka.protocol.commit import OffsetFetchRequest
from aiokafka.structs import BrokerMetadata

_log = logging.getLogger(__name__)
_BACKOFF_SECONDS = 0.1
_RESTART_SECONDS = 1.0
_SILENT_SECONDS = 2.0
_CONNECT_SECONDS = 10.0
_COORDINATOR_HAS_MOVED = (errors.NotCoordinatorForGroupError, errors.GroupCoordinatorNotAvailableError)

Original = Callable[..., Awaitable[Any]]


def _recall_first_addresses(client: Any) -> None:
    """aiokafka asks only the brokers that were up at its last answer, which may all be gone for good."""
    first = {-n: BrokerMetadata(-n, host, port, None) for n, (host, port, _) in enumerate(client.hosts, 2)}
    client.cluster._brokers = client.cluster._brokers | first  # These ids are no broker's. The next answer drops them.


async def _from_any_broker(client: Any, original: Original, *arguments: Any) -> bool:
    """A try asks the brokers in a random order, and waits for each. So while one hangs, start more."""
    tries = list[asyncio.Future[bool]]()
    try:
        while True:
            tries.append(asyncio.ensure_future(original(client, *arguments)))
            done, _ = await asyncio.wait(tries, timeout=_SILENT_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            if any(each.result() for each in done):
                return True
            _recall_first_addresses(client)
            if done:
                return False
    finally:
        for each in tries:
            each.cancel()


async def _metadata_update(client: Any, original: Original, *arguments: Any) -> bool:
    cluster = client.cluster
    if updated := await _from_any_broker(client, original, *arguments):
        # A request to a broker whose host has vanished would wait for its timeout, and hold up its partitions.
        for (node, _), connection in list(client._conns.items()):
            if not cluster.broker_metadata(node):
                connection.close()
    if not updated or any(each.leader == -1 for topic in cluster._partitions.values() for each in topic.values()):
        await asyncio.sleep(_BACKOFF_SECONDS)  # Whoever lacks a leader asks again at once.
    return updated


async def _get_conn(client: Any, original: Original, node: int, *, group: int = 0, **options: Any) -> Any:
    """aiokafka makes one connection at a time, so a broker that hangs would keep it from all the others."""
    if (connection := client._conns.get((node, group))) and connection.connected():
        return connection
    locks = vars(client).setdefault("_connecting", defaultdict(asyncio.Lock))
    try:
        async with asyncio.timeout(_CONNECT_SECONDS), locks[node, group]:
            return await original(client, node, group=group, **options)
    except TimeoutError:
        return None


async def _send(client: Any, original: Original, *arguments: Any, **options: Any) -> Any:
    """While a broker is silent, keep asking the others whether it is still one of them."""

    timer: asyncio.TimerHandle

    def ask_again() -> None:
        nonlocal timer
        client.force_metadata_update()
        timer = client._loop.call_later(_SILENT_SECONDS, ask_again)

    timer = client._loop.call_later(_SILENT_SECONDS, ask_again)
    try:
        return await original(client, *arguments, **options)
    except KeyError as error:  # After a timeout it closes a connection that may be gone. That would end the sender.
        raise errors.RequestTimedOutError from error
    finally:
        timer.cancel()


async def _send_req(coordinator: Any, original: Original, request: Any) -> Any:
    """aiokafka overlooks an error that is about the whole group, and takes the answer for "nothing is committed"."""
    response = await original(coordinator, request)
    if isinstance(request, OffsetFetchRequest) and (code := getattr(response, "error_code", 0)):
        error = errors.for_code(code)
        if error in _COORDINATOR_HAS_MOVED:
            coordinator.coordinator_dead()
        raise error(coordinator.group_id)
    return response


async def _fetch_requests_routine(fetcher: Any, original: Original) -> None:
    """It ends unnoticed at any surprise, as when an old and a new leader both fail a partition. Start it again."""
    while True:
        try:
            await original(fetcher)
            return
        except errors.KafkaError as error:
            _log.warning("fetching from Kafka starts again after %r", error.__cause__)
        # What has been fetched is dropped, which is safe: positions move only as records are handed out.
        for task in fetcher._pending_tasks:
            task.cancel()
        await asyncio.gather(*fetcher._pending_tasks, return_exceptions=True)
        fetcher._pending_tasks.clear()
        await asyncio.sleep(_RESTART_SECONDS)


@cache
def repair_aiokafka() -> None:
    AIOKafkaClient._get_conn_lock = nullcontext()  # `_get_conn` has one for each broker instead
    for owner, name, repair in (
        (AIOKafkaClient, "_metadata_update", _metadata_update),
        (AIOKafkaClient, "_get_conn", _get_conn),
        (AIOKafkaClient, "send", _send),
        (GroupCoordinator, "_send_req", _send_req),
        (Fetcher, "_fetch_requests_routine", _fetch_requests_routine),
    ):
        setattr(owner, name, partialmethod(repair, getattr(owner, name)))
