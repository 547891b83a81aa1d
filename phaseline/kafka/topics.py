"""Reach the brokers, and create and check Phaseline's topics."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import KafkaError, TopicAlreadyExistsError, TopicAuthorizationFailedError, for_code

from phaseline.kafka.brokers import Brokers
from phaseline.kafka.diagnosis import why_unreachable
from schemas.errors import UserError
from schemas.events import MAX_EVENT_BYTES
from schemas.topics import REPARTITION, Topics

_log = logging.getLogger(__name__)
_TIMEOUT_MS = 10_000
_STOP_SECONDS = 10
_SOURCE_CONFIG = {
    "message.timestamp.type": "LogAppendTime",  # the broker's clock says when an event arrived
    "max.message.bytes": str(2 * MAX_EVENT_BYTES),
}
_CHANGELOG_CONFIG = {
    "cleanup.policy": "compact",
    "max.message.bytes": str(32 << 20),
    # Compaction skips the open segment, and a starting worker reads all that is left.
    "segment.bytes": str(64 << 20),
    "segment.ms": "600000",
}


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


async def _partition_counts(admin: AIOKafkaAdminClient, names: Sequence[str]) -> dict[str, int]:
    # Asking for a topic by name would make some brokers create it with their own defaults.
    return {
        topic["topic"]: len(topic["partitions"])
        for topic in await admin.describe_topics()
        if topic["topic"] in names and topic["partitions"] and all(each["leader"] >= 0 for each in topic["partitions"])
    }


async def _create_missing(brokers: Brokers, wanted: Topics, configs: dict[str, dict[str, str]]) -> dict[str, int]:
    """Topics that exist decide the partition count. Returns that of each."""
    async with connected_admin(brokers) as admin:
        counts = await _partition_counts(admin, list(configs))
        partitions = next(iter(counts.values()), wanted.partitions)
        replicas = min(3, len((await admin.describe_cluster())["brokers"]))
        missing = [
            NewTopic(name, partitions, replicas, topic_configs=configs[name]) for name in configs.keys() - counts
        ]
        for name, code, *_ in (await admin.create_topics(missing)).topic_errors if missing else ():
            if code == TopicAuthorizationFailedError.errno:
                raise UserError(
                    f"Kafka's ACLs do not let this user see or create {name}; see docs/operators/connections.md"
                )
            if code not in (0, TopicAlreadyExistsError.errno):
                raise UserError(
                    f"Kafka refused to create {name} ({for_code(code).__name__}); give it {partitions} partitions"
                )
        async with asyncio.timeout(30):
            while len(counts := await _partition_counts(admin, list(configs))) < len(configs):  # noqa: ASYNC110
                await asyncio.sleep(0.1)
    return counts


async def create_missing_topics(brokers: Brokers, wanted: Topics) -> dict[str, int]:
    configs = {**dict.fromkeys(wanted.sources, _SOURCE_CONFIG), wanted.changelog: _CHANGELOG_CONFIG}
    return await _create_missing(brokers, wanted, configs)


async def ensure_transitions_topic(brokers: Brokers, wanted: Topics) -> Topics:
    """No worker reads it, so it may have a partition count of its own."""
    counts = await _create_missing(brokers, wanted, {wanted.transitions: {}})
    return Topics(wanted.prefix, counts[wanted.transitions])


async def ensure_topics(brokers: Brokers, wanted: Topics) -> Topics:
    counts = await create_missing_topics(brokers, wanted)
    if len(set(counts.values())) > 1:
        found = ", ".join(f"{name} has {count}" for name, count in sorted(counts.items()))
        raise UserError(f"the topics must have equal partition counts, but {found}; {REPARTITION}")
    return Topics(wanted.prefix, counts[wanted.changelog])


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
    return AIOKafkaProducer(
        **brokers.client_options(),
        acks="all",
        enable_idempotence=True,
        compression_type="zstd",  # aiokafka runs lz4 at a slow, high level
        max_batch_size=1 << 19,
        max_request_size=2 * MAX_EVENT_BYTES,
    )
