"""What a new topic is made with: its replicas and its settings, as far as the cluster allows them."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from schemas.errors import Unavailable, UserError
from schemas.events import MAX_EVENT_BYTES

_log = logging.getLogger(__name__)

Config = Mapping[str, str]

_REPLICAS = 3
_IN_SYNC = "min.insync.replicas"
# With two replicas, no value is both safe and able to spare a broker, so the cluster's own stands.
_IN_SYNC_FOR = {3: {_IN_SYNC: "2"}, 2: {}, 1: {_IN_SYNC: "1"}}
_COMMON = {"max.message.bytes": str(2 * MAX_EVENT_BYTES), "unclean.leader.election.enable": "false"}
EVENTS = {**_COMMON, "message.timestamp.type": "LogAppendTime"}  # the broker's clock says when an event arrived
# Compaction skips the open segment, and a starting worker reads all that is left.
CHANGELOG = {**_COMMON, "cleanup.policy": "compact", "segment.bytes": str(64 << 20), "segment.ms": "600000"}
TRANSITIONS = _COMMON
# Managed services keep some of these to themselves. The one that is missed least comes first.
_OPTIONAL = ("segment.ms", "segment.bytes", "unclean.leader.election.enable", _IN_SYNC, "max.message.bytes")
_ABOUT_SETTINGS = (errors.InvalidConfigurationError, errors.PolicyViolationError, errors.InvalidRequestError)


async def _settings_of(admin: AIOKafkaAdminClient, kind: ConfigResourceType, name: str, *keys: str) -> dict[str, int]:
    """Those of these numbers that this user may see."""
    answers = await admin.describe_configs([ConfigResource(kind, name, dict.fromkeys(keys))])
    entries = (entry for answer in answers for *_, found in answer.resources for entry in found)
    return {key: int(value) for key, value, *_ in entries if key in keys and value}


async def _brokers_meant(admin: AIOKafkaAdminClient) -> int:
    """How many brokers the cluster has at least, counting those that are down or have yet to start."""
    up = {broker["node_id"] for broker in (await admin.describe_cluster())["brokers"]}
    partitions = [partition for topic in await admin.describe_topics() for partition in topic["partitions"]]
    known = up.union(*(partition["replicas"] for partition in partitions))
    keys = ("offsets.topic.replication.factor", "default.replication.factor")
    factors = await _settings_of(admin, ConfigResourceType.BROKER, str(min(up)), *keys) if up else {}
    return max(1, len(known), *factors.values())


async def create_topic(admin: AIOKafkaAdminClient, name: str, partitions: int, config: Config) -> None:
    """Returns once it exists, whoever made it. Raises Unavailable if brokers are missing, and UserError if refused."""
    # Ask for all replicas first: a KRaft cluster also gives some to a broker that is down, which clients cannot see.
    replicas, left_out, causes = _REPLICAS, list[str](), list[str]()
    while True:
        asked = {key: value for key, value in {**config, **_IN_SYNC_FOR[replicas]}.items() if key not in left_out}
        answer = await admin.create_topics([NewTopic(name, partitions, replicas, topic_configs=asked)])
        [(_, code, *words)] = answer.topic_errors
        error = errors.for_code(code)
        cause = (next(iter(words), None) or error.__name__).rstrip(".")
        optional = [key for key in _OPTIONAL if key in asked]
        if error is errors.NoError and left_out:
            _log.warning("Kafka refused %s for %s, so its own values apply", ", ".join(left_out), name)
        if error in (errors.NoError, errors.TopicAlreadyExistsError):
            return
        if error is errors.TopicAuthorizationFailedError:
            raise UserError(
                f"Kafka's ACLs do not let this user see or create {name}; see docs/operators/connections.md"
            )
        if error is errors.InvalidReplicationFactorError:
            if (meant := await _brokers_meant(admin)) >= replicas:
                raise Unavailable(
                    f"Kafka cannot give {name} a replication factor of {replicas} ({cause});"
                    " start the brokers that are missing, or create the topics yourself"
                )
            replicas = meant
        elif error in _ABOUT_SETTINGS and optional:
            # Some refusals also list the settings that are allowed, so one goes at a time.
            left_out.append(next((key for key in optional if key in cause), optional[0]))
            causes.append(cause)
        elif error.retriable:
            raise Unavailable(f"Kafka could not create {name} ({cause})")
        else:
            settings = "".join(f", {key}={value}" for key, value in asked.items())
            said = "; ".join(dict.fromkeys([*causes, cause]))
            raise UserError(
                f"Kafka refused to create {name} with {partitions} partitions, a replication factor of {replicas}"
                f"{settings}: {said}; allow that, or create the topics as docs/operators/running.md says"
            )


async def unsafe_replication(admin: AIOKafkaAdminClient, topics: Mapping[str, Sequence[Any]]) -> str | None:
    """A warning, if one of these topics has its partitions on fewer brokers than it could."""
    possible = min(_REPLICAS, len((await admin.describe_cluster())["brokers"])) if topics else 0
    for name, partitions in sorted(topics.items()):
        if (replicas := min(len(partition["replicas"]) for partition in partitions)) < possible:
            fault, remedy = f"a replication factor of {replicas}", f"reassign its partitions to {possible} brokers"
        elif replicas >= _REPLICAS and await _settings_of(admin, ConfigResourceType.TOPIC, name, _IN_SYNC) == {
            _IN_SYNC: 1
        }:
            fault, remedy = f"{_IN_SYNC}=1", "set that to 2"
        else:
            continue
        return f"{name} has {fault}, so it can lose records with one broker; {remedy}, and check the other topics"
    return None
