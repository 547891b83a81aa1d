"""A declared lifecycle gets all that a built-in one has."""

import json

import pytest
import yaml

from history.schema.migrate import remake_views
from lifecycles.declared import reserved
from lifecycles.shipped import SHIPPED
from schemas.times import HOUR, SECOND, parse_time
from tests.query_api.test_http import check
from tests.support import diagrams
from tests.support.inputs.events import at
from tests.support.running.declaring import DECLARED, JUDGED, Declaring, event, job, of_every_judged_kind, till
from tests.support.running.feeds import Dashboard
from tests.support.running.in_process import client_command
from tests.support.running.metrics import Scrape
from tests.support.running.servers import until

SHUT = 'it\'s "shut", <b>'
EU = {"region": "eu"}


@pytest.fixture
def asker(database, monkeypatch):
    return Declaring(database, monkeypatch)


def test_lists_take_every_parameter_also_once_closed_entities_have_left_memory(asker):
    asker.send(
        job(0, "queued", fields={"branch": "main"}),
        job(5, "failure", reason="tests", message="Timeout in checkout"),
        job(1, "queued", "2", fields={"branch": "next"}),
        job(2, "success", "3", fields={"branch": "main"}),
    )
    asker.evict()
    assert list(asker.view.heads) == ["ci_job.acme~2Fshop.2"]

    def ids(**parameters):
        return "".join(each["job_id"] for each in asker.items("entities", kind="ci_job", **parameters))

    assert [ids(limit=1), ids(order="-since", limit=1), ids(branch="main"), ids(closed=False)] == [
        "123",
        "132",
        "13",
        "2",
    ]
    assert [ids(q="timeout"), ids(reason="tests"), ids(state="Queued,success"), ids(at=at(1))] == ["1", "1", "23", "12"]
    assert asker.get("entities", kind="ci_job", total=True).json()["totals"] == {
        "queued": 1,
        "success": 1,
        "failure": 1,
    }
    assert [each["type"] for each in asker.items("events", branch="main")] == ["success", "queued"]
    assert [each["previous"] for each in asker.items("transitions", job_id="1")] == ["queued", None]
    stats = asker.items("stats/states", 0, 10, kind="ci_job", state="queued", group_by="branch")
    assert {each["branch"]: each["time_ns"] // SECOND for each in stats} == {"main": 5, "next": 9}
    for wrong in ({}, {"kind": "ci_job,note"}, {"kind": "ci_job", "till": "1"}, {"kind": "ci_job", "state": "x"}):
        assert asker.get("entities", **wrong).status_code == 400


def test_states_stay_text_in_filters_and_metrics(asker):
    asker.send(
        event(0, SHUT, "gate", EU), event(0, SHUT, "note", {"note_id": "1"}), event(0, "b", "note", {"note_id": "2"})
    )
    for route, kind in (
        (route, kind) for route in ("entities", "intervals", "transitions") for kind in ("gate", "note")
    ):
        assert [each["state"] for each in asker.items(route, kind=kind, state=SHUT)] == [SHUT]
    assert asker.get("entities", kind="note", total=True).json()["totals"] == {"b": 1, SHUT: 1}
    scrape = Scrape(asker.get("/metrics"))
    assert scrape.values("gate_state", region="eu", state=SHUT) == [1]
    assert scrape.values("entities", kind="note", state=SHUT) == [1]


def test_findings_name_the_member_and_its_owner(asker):
    asker.send(
        till(0, "offline", "1"), job(0, "in_progress"), event(0, "removed", "store", {**EU, "store": "t", "till": "1"})
    )
    assert asker.rules(59) == []
    found = [(each["message"], each.get("till")) for each in asker.findings(2 * HOUR // SECOND)]
    assert found == [("ci_job acme/shop/1 is still in_progress", None), ("store_till eu/s/1 is still offline", "1")]
    assert Scrape(asker.get("/metrics")).values("finding_groups", rule="stuck", region="eu") == [1]


def test_verdicts_count_open_members_that_are_not_retired(asker):
    asker.send(till(0, "online", "1"), till(0, "online", "2"), till(0, "busy", "3"), till(0, "removed", "4"))
    asker.send(till(10, "offline", "1"), till(20, "offline", "2"))
    failed = asker.probed("readyz", kind="store", region="eu", store="s")
    assert failed["message"] == "1 of 3 active tills are online or busy; Percent(50) needs 2"
    assert [each["till"] for each in failed["failing"]] == ["1", "2"]
    assert asker.probed("readyz", kind="store")["reason"] == "StoresFail"
    asker.send(event(30, "Retired", "store", EU, attributes={"id": "store.eu.s.till.1"}))
    assert asker.probed("readyz", kind="store", region="eu")["passed"]
    [month] = asker.items("availability", 0, 100, kind="store")
    assert (month["ratio"], month["objective"], month["budget_left"]) == (0.9, 90, 0)
    assert "add `probes`" in asker.probed("readyz", kind="ci_job")["detail"]


def test_expected_members_and_policies_by_name(database, monkeypatch):
    probes = [{"store": "big*", "expected_tills": 3}, {"ready_if": ["busy"]}]
    asker = Declaring(database, monkeypatch, [{**DECLARED[1], "probes": probes}])
    asker.send(till(0, "online", "1", "big"), till(0, "busy", "1", "small"))
    [failing] = asker.probed("readyz", kind="store")["failing"]
    assert (failing["store"], failing["counts"]) == ("big", {"matching": 1, "required": 3, "active": 3, "unheard": 2})
    shown = asker.items("lifecycles", kind="store")[0]["probes"]
    assert (shown["ready_if"], [each["patterns"] for each in shown["policies"]]) == (["busy"], [{"store": "big*"}])


@pytest.mark.parametrize(
    ("subject", "reachable", "reason"), [("eu", True, "RegionSilent"), ("*", False, "RegionUnreachable")]
)
def test_a_heartbeat_speaks_only_for_its_own_lifecycle(asker, subject, reachable, reason):
    heartbeat = event(1, "Heartbeat", "store", {"region": subject}, ttl=10, reachable=reachable)
    asker.send(till(0, "online", "1"), event(0, "open", "gate", EU), heartbeat)
    for kind, names, expected in (("store", {**EU, "store": "s"}, reason), ("gate", EU, "QuorumMet")):
        now = asker.probed("readyz", kind=kind, **names)
        assert now["passed"] == (kind == "gate")
        assert expected in [each["reason"] for each in asker.items("verdicts", kind=kind, probe="readyz")]
    assert [each.get("region") for each in asker.findings(rule="silent_source")] == ["eu" if subject == "eu" else None]


def test_the_view_of_verdicts_has_what_the_api_says_of_each_kind(database, monkeypatch):
    asker = Declaring(database, monkeypatch, JUDGED)
    asker.send(*of_every_judged_kind())
    remake_views(database)
    in_view = database.rows(
        "SELECT kind, id, probe, reason, toUnixTimestamp64Nano(start) FROM phaseline.verdict_intervals"
    )
    listed = [
        (kind, each["id"], each["probe"], each["reason"], parse_time(each["start"]))
        for kind in ("store", "gate", "rack")
        for each in asker.items("verdicts", 0, 100, kind=kind)
    ]
    assert sorted(in_view) == sorted(listed)
    assert {"RegionSilent", "HallSilent", "Retired"} <= {each[3] for each in listed}


def test_every_kind_is_described(asker):
    kinds = {each["kind"]: each for each in asker.items("lifecycles")}
    assert kinds.keys() == {*SHIPPED.kinds, "ci_job", "store", "store_till", "gate", "note"}
    assert kinds["ci_job"]["declaration"] == DECLARED[0]
    assert kinds["ci_job"]["stuck_seconds"] == {"queued": 900, "in_progress": 7200}
    assert (kinds["ci_job"]["moves"]["failure"], kinds["ci_job"]["moves"]["success"]) == (["queued"], [])
    [brief] = asker.items("lifecycles", kind="ci_job", moves=False)
    assert brief == {key: value for key, value in kinds["ci_job"].items() if key != "moves"}
    assert (kinds["store_till"]["fields"], kinds["store_till"]["tones"]["offline"]) == (["till", "model"], "bad")
    assert kinds["store_till"]["shown_as"] == [*kinds["store"]["names"], "till"]
    assert (kinds["store"]["probes"]["member_kind"], kinds["pipeline"]["probes"]["ready_quorum"]) == (
        "store_till",
        "All",
    )
    for kind, seen in (("pod", diagrams._pod_moves()), ("plugin_run", diagrams._plugin_run_moves())):
        told = {(state, each) for state, following in kinds[kind]["moves"].items() for each in following}
        assert {move for move in told if "cancelled" not in move} == {
            (one, other) for one, other in seen if one != other
        }


def test_answers_fit_the_document_even_under_names_that_it_has(database, monkeypatch):
    plain = [*DECLARED, {"name": "verdict", "names": ["core"]}, {"name": "problem", "names": ["self"]}]
    asker = Declaring(database, monkeypatch, plain)
    asker.send(till(0, "offline", "1"), job(0, "queued"), event(0, "x", "verdict", {"core": "a"}))
    document = asker.get("/openapi.json").json()
    asked = [("entities", kind) for kind in ("store", "store_till", "ci_job", "verdict")]
    for route, kind in (
        *asked,
        ("readyz", "store"),
        ("intervals", "verdict"),
        ("findings", "ci_job"),
        ("lifecycles", "gate"),
    ):
        answer = asker.get(route, kind=kind)
        content = document["paths"][f"/api/v1/{route}"]["get"]["responses"][str(answer.status_code)]["content"]
        assert answer.json().get("items") != []
        check(document, content["application/json"]["schema"], answer.json())


def test_every_word_that_stands_beside_a_users_names_is_reserved(database, monkeypatch):
    asker = Declaring(database, monkeypatch, [])
    document, of_kinds = asker.get("/openapi.json").json(), {*SHIPPED.naming.every_name, "scope"}

    def words(bodies, routes):
        keys = {key for body in bodies.split() for key in document["components"]["schemas"][body]["properties"]}
        parameters = [document["paths"][f"/api/v1/{route}"]["get"]["parameters"] for route in routes.split()]
        return keys.union(each["name"] for own in parameters for each in own) - of_kinds

    routes = "entities events transitions intervals findings stats/states changes"
    assert words("Entity Finding Interval LatestTransition StateStats", routes) - reserved.FIELDS.keys() == set()
    assert (
        words("Verdict VerdictInterval Availability", "readyz verdicts availability") - reserved.NAMES.keys() == set()
    )
    used = {path.split("/")[3].replace("-", "_") for path in document["paths"] if path.startswith("/api/v1/")}
    used |= {name for (name,) in database.rows("SHOW TABLES FROM phaseline") if not name.startswith("private_")}
    assert used - reserved.names_in_use(SHIPPED).keys() == set()


@pytest.mark.system
def test_commands_the_feed_and_sql_know_what_the_server_has_declared(launch, tmp_path):
    (tmp_path / "phaseline.yaml").write_text(yaml.safe_dump({"lifecycles": DECLARED}, sort_keys=False))
    server, dashboard = launch("up", "--data-dir", "data", "--config", "phaseline.yaml"), Dashboard()

    def run(*arguments):
        done = client_command(*arguments, "--url", server.url)
        assert done.returncode == 0, done.stderr
        return done.stdout

    with dashboard.following(server.url, kind=["store", "store_till"]):
        server.post(till(0, "offline", "1"), job(0, "queued"), event(0, SHUT, "gate", EU))
        server.post(event(0, "Heartbeat", "gate", EU))
        until(lambda: len(dashboard.entities) == 2, "the store and its till")
    assert server.sql("SELECT state FROM entities WHERE kind = 'gate'") == [(SHUT,)]
    assert server.sql("SELECT DISTINCT passed FROM verdict_intervals WHERE kind = 'store' AND probe = 'readyz'") == [
        (False,)
    ]
    assert [each["type"] for each in json.loads(run("timeline", "acme/shop/1", "--json"))["items"]] == ["queued"]
    assert "(1 finding now)" in run(
        "silence", "--match", "kind=ci_job", "--match", "job_id=1", "--for", "1h", "--reason", "r"
    )
    [source] = server.items("sources")
    run("retire", "store.eu.s.till.1", source["id"], "--reason", "sold")
    assert [(each["kind"], bool(each["silenced"])) for each in server.items("findings")] == [("ci_job", True)]
    run("retire", "store.eu.s.till.1", "--lift")
    assert [each["kind"] for each in server.items("findings", silenced=False)] == ["store_till"]
    assert "failure --> queued" in run("lifecycles", "show", "ci_job")
    assert server.differences() == []
