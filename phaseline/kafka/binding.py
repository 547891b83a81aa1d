"""One set of topics belongs to one history. Check that they fit, and make them fit again when they do not."""

import asyncio
import time
from contextlib import suppress

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import NewPartitions
from aiokafka.errors import KafkaError

from history.database import Database
from history.maintenance.backup import NOTICE_SECONDS
from history.maintenance.topic_bindings import Binding, binding_of, record_binding
from phaseline.kafka.brokers import Brokers
from phaseline.kafka.topics import connected_admin, create_missing_topics, durable_producer, topics_found
from processors.kafka.changelog import send_all
from schemas.errors import Unavailable, UserError
from schemas.topics import CHECKPOINT_MARK, REPARTITION, REWIND, Topics, changelog_key

_KAFKA_SECONDS = 30


def _sources(topics: Topics) -> list[TopicPartition]:
    return [TopicPartition(name, number) for name in topics.sources for number in range(topics.partitions)]


async def _has_been_read(brokers: Brokers, topics: Topics) -> bool:
    # Unlike the admin client, a consumer waits for a coordinator that is still starting. It does not join the group.
    try:
        async with AIOKafkaConsumer(
            **brokers.client_options(), group_id=topics.group, enable_auto_commit=False
        ) as group:
            return any(await asyncio.gather(*map(group.committed, _sources(topics))))
    except KafkaError as error:
        raise Unavailable(f"Kafka did not give the offsets of {topics.group}: {error!r}") from error


async def _recorded(brokers: Brokers, topics: Topics, database: Database) -> Binding | None:
    """None for topics that no worker has read."""
    found = await asyncio.to_thread(binding_of, database, topics.prefix)
    if found or not await _has_been_read(brokers, topics):
        return found
    # A process that started with this one may have attached them, and begun to read, since the first look.
    if found := await asyncio.to_thread(binding_of, database, topics.prefix):
        return found
    raise UserError(
        f"the workers' offsets in {topics.prefix}.* are ahead of the history in {database.place}, which is new or"
        f" restored; use the history that these topics were folded into, or {REWIND}"
    )


async def bind_topics(brokers: Brokers, topics: Topics, database: Database) -> Binding:
    found = await _recorded(brokers, topics, database)
    if not found:
        found = Binding(topics.partitions, 0)
        await asyncio.to_thread(record_binding, database, topics.prefix, found)
    if found.partitions != topics.partitions:
        raise UserError(
            f"the topics {topics.prefix}.* had {found.partitions} partitions and now have {topics.partitions},"
            f" which moves streams between workers; {REPARTITION}"
        )
    return found


async def watch_binding(database: Database, topics: Topics, binding: Binding) -> None:
    """End a process that was left running. What it has in memory no longer matches history."""
    while True:
        await asyncio.sleep(NOTICE_SECONDS / 3)
        with suppress(Unavailable):
            if await asyncio.to_thread(binding_of, database, topics.prefix) != binding:
                raise UserError("history was restored, or its topics were rewound or repartitioned; start this again")


async def _refuse_running_workers(brokers: Brokers, topics: Topics) -> None:
    await _has_been_read(brokers, topics)  # which waits for the coordinator
    async with connected_admin(brokers) as admin:
        [described] = await admin.describe_consumer_groups([topics.group])
    [(_, _, _, _, _, members, *_)] = described.groups
    if members:
        raise UserError(
            f"{len(members)} of the workers in {topics.group} still run; stop them first, and allow a killed one 10 s"
        )


async def _grown(brokers: Brokers, wanted: Topics, partitions: int | None) -> Topics:
    counts = await create_missing_topics(brokers, wanted)
    most = max(counts.values())
    if partitions is not None and partitions < most:
        raise UserError(f"a topic has {most} partitions, and Kafka cannot remove any; give --partitions {most} or more")
    target = partitions or most
    if smaller := {name: NewPartitions(target) for name, count in counts.items() if count < target}:
        async with connected_admin(brokers) as admin:
            try:
                await admin.create_partitions(smaller)
            except KafkaError as error:
                raise UserError(f"Kafka refused to add partitions: {error}") from None
        async with asyncio.timeout(_KAFKA_SECONDS):
            while set((await create_missing_topics(brokers, wanted)).values()) != {target}:  # noqa: ASYNC110
                await asyncio.sleep(0.1)
    return topics_found(wanted, counts, target)


async def _clear_changelog(brokers: Brokers, topics: Topics) -> None:
    """By tombstones. Were the topic deleted, a stray client could make a broker create it with the wrong settings."""
    partitions = [TopicPartition(topics.changelog, number) for number in range(topics.partitions)]
    reader = AIOKafkaConsumer(**brokers.client_options(), enable_auto_commit=False, auto_offset_reset="earliest")
    async with reader, durable_producer(brokers) as producer:
        for tp, end in (await reader.end_offsets(partitions)).items():
            reader.assign([tp])
            keys: set[str] = set()
            while await reader.position(tp) < end:
                records = (await reader.getmany(timeout_ms=1000)).get(tp, ())
                keys.update(changelog_key(record.key) for record in records if record.value is not None)
            heads = [(tp.partition, key, None) for key in keys if not key.startswith(CHECKPOINT_MARK)]
            await send_all(producer, topics.changelog, heads)


async def _rewind_group(brokers: Brokers, topics: Topics) -> None:
    """To 0 rather than to the first offset that is left, so that workers report what Kafka has deleted."""
    async with AIOKafkaConsumer(
        **brokers.client_options(), group_id=topics.group, enable_auto_commit=False, auto_offset_reset="earliest"
    ) as group:
        group.assign(_sources(topics))
        await group.commit(dict.fromkeys(_sources(topics), 0))


async def rebind(
    brokers: Brokers, wanted: Topics, database: Database, rewind: bool, partitions: int | None = None
) -> Topics:
    """History is told last, so after a crash the servers go on refusing until this has been run again."""
    counts = await create_missing_topics(brokers, wanted)
    existing = topics_found(wanted, counts, min(counts.values()))
    await _refuse_running_workers(brokers, existing)
    before = await asyncio.to_thread(binding_of, database, wanted.prefix)
    if not rewind:  # This must not pass off a restored history as up to date.
        await _recorded(brokers, existing, database)
    try:
        topics = await _grown(brokers, wanted, partitions)
        if rewind:
            await _rewind_group(brokers, topics)
        await _clear_changelog(brokers, topics)
    except (KafkaError, TimeoutError) as error:
        raise Unavailable(f"Kafka failed ({error!r}); run this again") from error
    resets = max(time.time_ns(), before.resets + 1 if before else 0)
    await asyncio.to_thread(record_binding, database, topics.prefix, Binding(topics.partitions, resets))
    return topics
