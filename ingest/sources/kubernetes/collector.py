"""Follow a cluster's pods, workloads and nodes, and the Events about them."""

import asyncio
from collections.abc import Iterator

from ingest.sources.kubernetes.client import Credentials
from ingest.sources.kubernetes.event_follower import EventFollower, NodeEventFollower
from ingest.sources.kubernetes.follower import Follower, Scope
from ingest.sources.kubernetes.object_follower import ObjectFollower
from ingest.sources.kubernetes.pod_follower import PodFollower
from ingest.sources.kubernetes.resources import NODES, PODS, WORKLOADS
from ingest.sources.kubernetes.sight import beat
from ingest.sources.outbox import Outbox
from schemas.errors import UserError


def _followers(scope: Scope, outbox: Outbox, changed: asyncio.Event) -> Iterator[Follower]:
    namespaces: list[str | None] = [*scope.namespaces] or [None]
    for namespace in namespaces:
        subjects: list[Follower] = [PodFollower(PODS, scope, namespace, outbox, changed)]
        subjects += [ObjectFollower(resource, scope, namespace, outbox, changed) for resource in WORKLOADS]
        yield from subjects
        yield EventFollower(scope, namespace, outbox, changed, subjects)
    yield ObjectFollower(NODES, scope, None, outbox, changed)
    if scope.namespaces:
        yield NodeEventFollower(scope, None, outbox, changed)


async def collect(scope: Scope, credentials: Credentials, outbox: Outbox) -> None:
    """Publish what happens in the scope until cancelled. Raises UserError for what no retry can mend."""
    await credentials.load()
    changed = asyncio.Event()
    followers = list(_followers(scope, outbox, changed))
    try:
        async with asyncio.TaskGroup() as tasks:
            for follower in followers:
                tasks.create_task(follower.run(credentials))
            tasks.create_task(beat(scope, outbox, followers, changed))
    except* UserError as errors:
        raise errors.exceptions[0] from None
