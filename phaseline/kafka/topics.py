"""Reach the brokers, and create and check Phaseline's topics."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Collection, Coroutine, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

from aiokafka import AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError

from phaseline.kafka.brokers import Brokers
from phaseline.kafka.creation import CHANGELOG, EVENTS, TRANSITIONS, Config, create_topic, unsafe_replication
from phaseline.kafka.diagnosis import why_unreachable
from schemas.errors import Unavailable, UserError
from schemas.events import MAX_EVENT_BYTES
from schemas.topics import REPARTITION, Topics, leaderless

_log = logging.getLogger(__name__)
_TIMEOUT_MS = 10_000
_SETTLE_SECONDS = 30
_DELIVERY_MS = 30_000
_STOP_SECONDS = 10
_WATCH_SECONDS = 5


@asynccontextmanager
async def connected_admin(brokers: Brokers) -> AsyncIterator[AIOKafkaAdminClient]:
    admin = AIOKafkaAdminClient(**brokers.client_options(), request_timeout_ms=_TIMEOUT_MS)
    try:
        await admin.start()
        yield admin
    except (KafkaError, OSError) as error:
        raise await why_unreachable(brokers, error) from error
    finally:
        await admin.close()


async def _counts_once_ready(
    admin: AIOKafkaAdminClient, wanted: Topics, configs: dict[str, Config], created: set[str], optional: Collection[str]
) -> dict[str, int]:
    """Creates what is missing, and adds it to `created`. Raises Unavailable until every partition has a leader.

    An `optional` topic that Kafka refuses is taken out of `configs`.
    """
    # Asking for a topic by name would make some brokers create it with their own defaults.
    found = {each["topic"]: each["partitions"] for each in await admin.describe_topics() if each["topic"] in configs}
    counts = {name: len(partitions) for name, partitions in found.items() if partitions}
    if missing := sorted(configs.keys() - counts):
        for name in missing:
            if name in created:
                continue
            try:
                await create_topic(admin, name, next(iter(counts.values()), wanted.partitions), configs[name])
                created.add(name)
            except UserError as refusal:
                if name not in optional or isinstance(refusal, Unavailable):
                    raise
                del configs[name]
        raise Unavailable(f"Kafka does not list {missing[0]}, although it has been created")
    if lacking := [(name, each["partition"]) for name in found for each in found[name] if each["leader"] < 0]:
        raise Unavailable(f"in Kafka, {leaderless(lacking)}; start the brokers that are down")
    if warning := await unsafe_replication(admin, {name: found[name] for name in found.keys() - created}):
        _log.warning("%s", warning)
    return counts


async def _create_missing(
    brokers: Brokers, wanted: Topics, configs: dict[str, Config], optional: Collection[str] = ()
) -> dict[str, int]:
    """Topics that exist decide the partition count. Returns that of each."""
    clock, created = asyncio.get_running_loop().time, set[str]()
    async with connected_admin(brokers) as admin:
        deadline = clock() + _SETTLE_SECONDS
        while True:
            try:
                return await _counts_once_ready(admin, wanted, configs, created, optional)
            except (Unavailable, KafkaError, TimeoutError) as error:
                # For some seconds after its death, a broker is still listed, and so it may be the one that is asked.
                if clock() > deadline or (isinstance(error, KafkaError) and not error.retriable):
                    raise
            await asyncio.sleep(0.1)


async def create_missing_topics(brokers: Brokers, wanted: Topics, needs_declared: bool = False) -> dict[str, int]:
    """Where topics are made by hand, an upgrade must not wait for one that nothing uses yet."""
    configs: dict[str, Config] = {**dict.fromkeys(wanted.sources, EVENTS), wanted.changelog: CHANGELOG}
    return await _create_missing(brokers, wanted, configs, () if needs_declared else [wanted.declared])


def topics_found(wanted: Topics, counts: Mapping[str, int], partitions: int) -> Topics:
    return Topics(wanted.prefix, partitions, has_declared=wanted.declared in counts)


async def watch_for_declared(brokers: Brokers, topics: Topics) -> None:
    """End a server that runs without that topic, once it is there. All workers must read the same topics."""
    _log.warning("running without %s, which Kafka refuses to create; declared lifecycles need it", topics.declared)
    while True:
        await asyncio.sleep(_WATCH_SECONDS)
        with suppress(Unavailable, TimeoutError):
            async with connected_admin(brokers) as admin:
                found = await admin.describe_topics()
            if any(each["topic"] == topics.declared for each in found):
                raise UserError(f"the topic {topics.declared} has been created; start this again, so that it reads it")


async def ensure_transitions_topic(brokers: Brokers, wanted: Topics) -> Topics:
    """No worker reads it, so it may have a partition count of its own."""
    counts = await _create_missing(brokers, wanted, {wanted.transitions: TRANSITIONS})
    return Topics(wanted.prefix, counts[wanted.transitions])


async def ensure_topics(brokers: Brokers, wanted: Topics, needs_declared: bool = False) -> Topics:
    counts = await create_missing_topics(brokers, wanted, needs_declared)
    if len(set(counts.values())) > 1:
        found = ", ".join(f"{name} has {count}" for name, count in sorted(counts.items()))
        raise UserError(f"the topics must have equal partition counts, but {found}; {REPARTITION}")
    return topics_found(wanted, counts, counts[wanted.changelog])


def _log_failure(stopping: "asyncio.Task[None]") -> None:
    if not stopping.cancelled() and (error := stopping.exception()):
        _log.warning("while stopping: %s", str(error) or repr(error))


async def stop_in_time(stop: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Kafka clients wait for ever on a broker that is gone. Whatever they could not commit comes again."""
    stopping = asyncio.create_task(stop())
    stopping.add_done_callback(_log_failure)
    await asyncio.wait([stopping], timeout=_STOP_SECONDS)
    stopping.cancel()  # or it would go on with parts that have been stopped since


def durable_producer(brokers: Brokers) -> AIOKafkaProducer:
    """Waits for all replicas that are in sync. It fails a send that it could not deliver in 30 seconds.

    It is not idempotent, since a repeat does no harm here. aiokafka uses up the sequence numbers of a batch that
    expires for want of a leader, and never starts afresh, so the broker would refuse all later ones as out of order.
    """
    return AIOKafkaProducer(
        **brokers.client_options(),
        acks="all",
        request_timeout_ms=_DELIVERY_MS,
        compression_type="zstd",  # aiokafka runs lz4 at a slow, high level
        max_batch_size=1 << 19,
        max_request_size=2 * MAX_EVENT_BYTES,
    )
