"""What the collector publishes of a workload or a node, and with which time."""

import asyncio
from contextlib import closing

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Served

from ingest.sources.kubernetes.changes import news
from ingest.sources.kubernetes.client import Cluster, Credentials
from ingest.sources.kubernetes.follower import Scope
from ingest.sources.kubernetes.object_follower import ObjectFollower
from ingest.sources.kubernetes.resources import NODES, WORKLOADS
from ingest.sources.kubernetes.translate import translate
from ingest.sources.outbox import Outbox
from ingest.sources.position import Position
from schemas.times import SECOND, parse_time
from tests.support.inputs.events import START, at
from tests.support.inputs.pods import changed
from tests.support.inputs.workloads import cron_job, deployment, node
from tests.support.services.kube import write_kubeconfig


def published(*sightings):
    """For objects and when they were seen: the second of each event, negative if it is estimated."""
    known, seconds = None, []
    for value, seen in sightings:
        events, known = news(translate(value, "c"), known, parse_time(at(seen)))
        for event in events:
            seconds.append((parse_time(event["time"]) - START) // SECOND * (-1 if event.get("estimated") else 1))
    return seconds


def test_a_change_has_its_own_time_or_else_that_of_its_observation():
    assert published((deployment(1, 5), 100), (deployment(2, 50, readyReplicas=2), 200)) == [5, 50]
    assert published((deployment(1, 5), 100), (deployment(2, 5, readyReplicas=2), 200.7)) == [5, -200]
    assert published((deployment(1, 5), 5.1), (deployment(2, 5, readyReplicas=2), 5.9)) == [5, 5]
    assert published((node(1, 5), 5.1), (node(2, 5, unschedulable=True), 6.9)) == [5, -6]


def test_a_write_that_changes_nothing_of_concern_is_no_event_and_dates_no_later_one():
    taints = [{"key": "busy", "timeAdded": at(20)}]
    sightings = [(node(1, 5), 10), (node(2, 5, taints=taints), 20), (node(3, 5, taints=taints, unschedulable=True), 90)]
    assert published(*sightings) == [5, -10, -90]


def test_times_never_go_back_when_the_collectors_clock_is_ahead():
    sightings = [(node(1, 5), 10), (node(2, 5, unschedulable=True), 100), (node(3, 60, ready="False"), 101)]
    assert published(*sightings) == [5, -10, -100, -101]


class Crash(Exception):
    pass


def test_after_a_crash_the_same_events_are_sent_again(tmp_path):
    sent = []

    class Sink:
        async def send(self, events, wait):
            sent.append([(each.event_id, each.time) for each in events])
            if len(sent) < 3:
                raise Crash

    class NoCluster:
        async def page(self, *_, **query):
            assert query["resourceVersion"] == "3"
            raise Crash

    def crashes(work):
        with closing(Position(tmp_path / "position")) as position, pytest.raises(Crash):
            asyncio.run(work(ObjectFollower(NODES, Scope("c"), None, Outbox(Sink(), position), asyncio.Event())))

    changes = [changed("MODIFIED", each) for each in (node(1), node(2, unschedulable=True), node(3))]
    crashes(lambda follower: follower._take(None, changes, {"node//version": "3"}))
    for _ in range(3):
        crashes(lambda follower: follower._follow(NoCluster()))
    assert len(set(sent[0])) >= 3 and sent == [sent[0]] * 3


def test_a_server_before_1_21_is_asked_for_cron_jobs_where_it_has_them(tmp_path):
    async def answer(_):
        return web.json_response({"metadata": {"resourceVersion": "1"}, "items": [cron_job()]})

    async def listed():
        app = web.Application()
        app.router.add_get("/apis/batch/v1beta1/cronjobs", answer)
        async with Served(app) as server:
            config = write_kubeconfig(tmp_path / "kubeconfig", f"http://127.0.0.1:{server.port}")
            async with Cluster.connect(Credentials(config)) as cluster:
                return await cluster.page(WORKLOADS[-1], None)

    assert asyncio.run(listed())["items"] == [cron_job()]
