"""When a watch that has expired is a gap, under a clock that the test moves."""

import asyncio
from types import SimpleNamespace

import pytest

from ingest.sources.kubernetes import follower
from ingest.sources.kubernetes.client import Refused
from ingest.sources.kubernetes.event_follower import EventFollower
from tests.support.inputs.events import START


class QuietCluster:
    """Its watches close after some seconds with nothing to tell, until the version expires."""

    def __init__(self, clock, seconds):
        self.clock, self.watches = clock, [seconds] * 20

    async def page(self, *_, **__):
        return {"metadata": {"resourceVersion": "5"}}

    async def watch(self, *_, **__):
        if not self.watches:
            raise Refused(410, None)
        self.clock.now += self.watches.pop()
        for changes in ():
            yield changes


class Outbox(dict):
    """It is its own position."""

    def __init__(self):
        self.position, self.save, self.sent = self, self.update, []

    async def deliver(self, _, events, then_save):
        self.sent += events
        self.save(then_save)


@pytest.mark.parametrize(("closes_after", "away", "gaps"), [(90, 0, 0), (30, 0, 0), (30, 600, 1)])
def test_a_quiet_watch_is_no_gap_even_if_a_proxy_cuts_it_short(monkeypatch, closes_after, away, gaps):
    async def no_wait(_):
        pass

    async def follow():
        events = EventFollower(follower.Scope("c"), None, outbox, asyncio.Event())
        with pytest.raises(Refused) as expired:
            await events._follow(cluster)
        await events._recover(expired.value)
        clock.now += away
        await events._list(cluster)

    clock = SimpleNamespace(now=10_000, time=lambda: clock.now, monotonic=lambda: clock.now, time_ns=lambda: START)
    cluster, outbox = QuietCluster(clock, closes_after), Outbox()
    monkeypatch.setattr(follower, "time", clock)
    monkeypatch.setattr(follower, "asyncio", SimpleNamespace(sleep=no_wait))
    asyncio.run(follow())
    assert [each["type"] for each in outbox.sent] == ["WatchGap"] * gaps
