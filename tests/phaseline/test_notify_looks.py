"""What the notifier makes of the real API's answers, under a clock that the test sets. Times are in seconds."""

import asyncio

import pytest

from lifecycles.shipped import SHIPPED
from phaseline.client import Client
from phaseline.notify.asking import take_look
from phaseline.notify.ledger import Ledger, advanced
from phaseline.notify.routes import read_route
from phaseline.settings.model import Settings
from query_api.state.freshness import Freshness
from schemas.errors import Unavailable
from schemas.times import SECOND
from tests.support.inputs.events import START, at, core_event, host_snapshot, plugin_event
from tests.support.running.declaring import DECLARED, Declaring, event, job, till
from tests.support.running.with_clock import Watcher

DAY = 86_400


class Looker(Watcher):
    def look(self, now, lagging=None, missed_from=None):
        self.view.freshness = lambda: Freshness(START + now * SECOND, stale_because=lagging)

        async def ask():
            async with Client.of_app(self.app) as client:
                return await take_look(client, missed_from and START + missed_from * SECOND)

        return asyncio.run(ask())

    def news(self, now, **route):
        """What a notifier that starts then would keep an eye on."""
        ledger = advanced(Ledger(), self.look(now), [read_route(self.view.catalog, {"to": "unused://", **route})])
        return {(each.trouble.rule, each.trouble.thing) for each in ledger.entries.values() if not each.held}


@pytest.fixture
def looker(database):
    return Looker(database)


def unready(seconds, engine="e"):
    return core_event(seconds, "Admitted", engine=engine)


def beat(seconds, engine="e", **fields):
    return {"time": at(seconds), "type": "Heartbeat", "engine": engine, "source": "c", "ttl": 60, **fields}


def loop(seconds, node="N1"):
    return [plugin_event(seconds + number, "failed", f"{seconds}-{number}", node) for number in range(3)]


def troubles(look):
    return {(each.trouble.rule, each.trouble.thing): each.trouble for each in look.sightings.values()}


def test_old_history_is_no_news_even_beside_a_live_source(looker):
    looker.send(unready(0), beat(0, "gone"), unready(0, "gone"), beat(0, "far", reachable=False), *loop(0))
    looker.send(beat(365 * DAY - 1))
    rules = {rule for rule, _ in troubles(looker.look(365 * DAY))}
    assert rules == {"readyz", "stuck", "crash_loop", "silent_source", "cannot_see"}
    assert looker.news(365 * DAY) == set()


def test_an_old_trouble_that_stirs_again_is_news(looker):
    looker.send(unready(0), *loop(0), core_event(365 * DAY, "RuntimeError", error={"message": "no disk"}))
    looker.send(plugin_event(365 * DAY, "running", "new"), plugin_event(365 * DAY + 1, "failed", "new"))
    assert {rule for rule, _ in looker.news(365 * DAY + 5)} == {"readyz", "crash_loop"}
    cause = troubles(looker.look(365 * DAY + 5))["readyz", "pipeline e/g/p"].cause
    assert cause.startswith("It is not ready: 0 of 1") and cause.endswith("One core is Failed: RuntimeError: no disk")


def test_a_long_grace_does_not_make_a_finding_old(database):
    looker = Looker(database, {"stuck": {"core": {"Starting": "7d"}}})
    looker.send(unready(0))
    assert [rule for rule, _ in looker.news(7 * DAY + 5)] == ["stuck"]


def test_a_silent_source_stops_only_what_it_speaks_for(looker):
    looker.send(unready(0), beat(1), unready(0, "other"), beat(90, "other"), *loop(0))
    assert looker.news(100) == {
        ("silent_source", "source pipeline/e/c"),
        ("readyz", "pipeline other/g/p"),
        ("crash_loop", "plugin N1/g/p"),
    }
    look = looker.look(100)
    hidden = {thing for (_, thing), each in troubles(look).items() if look.is_hidden(each)}
    assert hidden == {"pipeline e/g/p", "source pipeline/e/c"}
    assert "Phaseline cannot see" in troubles(look)["silent_source", "source pipeline/e/c"].cause


def test_an_unreachable_system_is_routed_by_its_name(looker):
    looker.send(beat(0, reachable=False, message="refused"), beat(0, "other", reachable=False), unready(0, "third"))
    assert looker.news(10, match={"engine": "e"}) == {("cannot_see", "source pipeline/e/c")}
    assert troubles(looker.look(10))["cannot_see", "source pipeline/e/c"].cause == "Phaseline cannot see e: refused"


def test_a_collector_that_loses_all_parts_of_a_cluster_is_one_trouble(looker):
    def beats(second, *reachable):
        names = {"time": at(second), "type": "Heartbeat", "cluster": "c", "source": "k", "ttl": 60}
        parts = zip(("", "workload", "node"), reachable, strict=True)
        looker.send(*({**names, "watches": part, "reachable": each} for part, each in parts))

    beats(0, True, False, False)  # It has never had the rights, so nothing is lost.
    assert looker.news(1) == set()
    beats(2, True, True, True)
    beats(3, True, True, False)
    assert looker.news(10) == {("cannot_see", "source kubernetes/node/c/k")}
    beats(20, False, False, False)
    assert looker.news(30) == {("cannot_see", "source kubernetes/c/k")}
    beats(40, True, True, True)
    assert looker.news(200) == {("silent_source", "source kubernetes/c/k")}


def test_lag_and_a_lost_history_are_blindness(looker, database, monkeypatch):
    looker.send(unready(0))
    assert looker.look(10, lagging="the workers are behind").blind_because == "the workers are behind"

    def refuse(*_):
        raise Unavailable("it is away")

    monkeypatch.setattr("query_api.state.evidence._completed", refuse)
    assert looker.look(10).blind_because == "history is not answering"


def test_silences_cover_verdicts_and_findings_until_they_end(looker):
    def silence(**match):
        return {"time": at(1), "type": "SilenceSet", "engine": "e", "ttl": 100, "message": "why", "attributes": match}

    looker.send(unready(0), unready(0, "other"), *loop(0), silence(engine="e"), silence(rule="crash_loop"))
    assert looker.news(50) == {("readyz", "pipeline other/g/p")}
    assert len(looker.news(150)) == 3
    looker.send(silence(kind="pipeline"))
    assert looker.news(50) == set()


def test_a_retirement_is_known_as_such(looker):
    looker.send(unready(0))
    [trouble] = troubles(looker.look(10)).values()
    looker.send({"time": at(20), "type": "Retired", "engine": "e", "attributes": {"id": trouble.id}})
    assert not looker.look(30).sightings and looker.look(30).is_retired(trouble)


def test_an_outage_that_was_missed_is_one_trouble_whatever_its_reasons(looker):
    looker.send(unready(0), core_event(1, "Ready"), beat(2, ttl=900), core_event(100, "ShutdownRequested"))
    looker.send(beat(120, reachable=False), beat(130, ttl=900), core_event(140, "Drained"))
    looker.send(core_event(200, "StartRequested"), unready(200), core_event(300, "Ready"))
    [missed] = [each for each in looker.look(400, missed_from=50).sightings.values() if each.trouble.rule == "readyz"]
    assert (missed.trouble.since, missed.ended) == (START + 100 * SECOND, START + 300 * SECOND)


def test_a_missed_deletion_or_retirement_is_no_outage(looker):
    def retirement(seconds, event_type):
        return {"time": at(seconds), "type": event_type, "engine": "r", "attributes": {"id": "pipeline.r.g.p"}}

    looker.send(unready(0, "r"), core_event(1, "Ready", engine="r"), retirement(100, "Retired"))
    looker.send(core_event(300, "UpdateAdmitted", engine="r"))
    looker.send(unready(0), core_event(1, "Ready"), core_event(100, "RuntimeError"))
    looker.send(core_event(200, "DeleteRequested"), core_event(200.5, "Deleted"))
    reasons = {each["reason"] for each in looker.get("verdicts", 400, passed=False).json()["items"]}
    assert reasons >= {"Retired", "NoActiveCores"}
    missed = [each for each in looker.look(400, missed_from=50).sightings.values() if each.ended]
    assert [(each.trouble.thing, (each.ended - START) // SECOND) for each in missed] == [("pipeline e/g/p", 200)]


def test_a_source_vouches_only_for_what_began_in_its_time(looker):
    looker.send(unready(0, "imported"), beat(0), unready(1), beat(3 * DAY), beat(3 * DAY, "imported"))
    assert looker.news(3 * DAY + 5) == {("readyz", "pipeline e/g/p"), ("stuck", "core e/g/p/0")}


def test_a_long_silence_is_news_when_it_holds_back_a_new_failure(looker):
    looker.send(beat(0), unready(365 * DAY))
    assert looker.news(365 * DAY + 5) == {("silent_source", "source pipeline/e/c")}


@pytest.mark.parametrize(
    ("match", "things"),
    [
        ({"group": "g"}, {"e", "other"}),
        ({"engine": "e", "rule": "readyz"}, {"e"}),
        ({"kind": "core"}, {"e", "other"}),
        ({"rule": "crash_loop"}, {"*"}),
        ({"plugin": "smoke"}, {"*"}),
        ({"pool": "phones"}, {"h"}),
        ({"cluster": "lab"}, set()),
    ],
)
@pytest.mark.system
def test_a_narrow_route_hears_of_the_blindness_that_bears_on_it(looker, match, things):
    fleet = {"time": at(0), "type": "Heartbeat", "node": "*", "source": "c", "ttl": 60}
    looker.send(beat(0), beat(90, "other", reachable=False), fleet, host_snapshot(0, ttl=60))
    assert {thing.split()[1].removesuffix("/c").split("/")[-1] for _, thing in looker.news(100, match=match)} == things


def test_new_policies_hide_nothing_and_new_rules_do(looker):
    looker.send(*loop(0))
    looker.view.refolds.outdated = {"plugin": (1, 1)}
    assert looker.news(10) == {("crash_loop", "plugin N1/g/p")}
    looker.view.refolds._with_outdated_states = {"plugin"}
    assert looker.news(10) == {("cannot_see", "Phaseline")}


def test_what_is_no_entity_links_to_its_evidence(looker):
    collector = {"time": at(0), "type": "Heartbeat", "node": "N1", "source": "c", "ttl": 60}
    looker.send(collector, plugin_event(1, "queued", "a"), collector | {"time": at(DAY)})
    assert troubles(looker.look(DAY))["silent_node", "node N1"].page == "plugin.N1.g.p"


class DeclaredLooker(Looker, Declaring):
    pass


def test_declared_kinds_are_told_and_routed(database, monkeypatch):
    looker = DeclaredLooker(database, monkeypatch)
    looker.send(till(0, "offline", "t"), job(0, "queued", fields={"branch": "main"}))
    of_job = {("stuck", "ci_job acme/shop/1")}
    assert looker.news(1000, match={"kind": "ci_job"}) == looker.news(1000, match={"branch": "main"}) == of_job
    assert looker.news(10) == looker.news(10, match={"region": "eu"}) == {("readyz", "store eu/s")}
    assert troubles(looker.look(10))["readyz", "store eu/s"].cause.endswith("One store_till is offline")


def test_a_silent_source_is_told_only_to_routes_that_its_lifecycle_could_fit(database, monkeypatch):
    looker = DeclaredLooker(database, monkeypatch)
    looker.send(event(0, "Heartbeat", "store", {"region": "eu"}, ttl=20))
    assert [rule for rule, _ in looker.news(100, match={"kind": "store"})] == ["silent_source"]
    assert not looker.news(100, match={"kind": "ci_job"})
    route = read_route(SHIPPED, {"to": "unused://", "match": "readyz"})
    [trouble] = troubles(look := looker.look(100)).values()
    assert not route.takes(trouble) and route.under(look.catalog).takes(trouble)


def test_a_look_follows_the_declarations(database, monkeypatch):
    before = DeclaredLooker(database, monkeypatch, DECLARED[:1]).look(0).catalog
    after = DeclaredLooker(database, monkeypatch).look(0).catalog
    assert "store" not in before.judges and "store" in after.judges


def test_a_route_can_match_what_its_config_declares():
    notify = [{"to": "unused://", "match": {"kind": "ci_job", "repo": "acme/shop"}}]
    assert Settings(lifecycles=DECLARED, notify=notify).notify[0].reach == ["ci_job"]
    with pytest.raises(ValueError, match="give this config its `lifecycles`"):
        Settings(notify=notify)
