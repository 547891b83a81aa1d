"""What a dashboard relies on: the OpenAPI document, cursors, CORS, and names of any kind."""

from random import Random
from urllib.parse import quote

import pytest
from jsonschema import Draft202012Validator

from lifecycles.shipped import SHIPPED
from query_api.http.parameters import write_cursor
from schemas.keys import stream_key
from tests.support.inputs import clusters
from tests.support.inputs.events import at, core_event, plugin_event
from tests.support.running.exploring import explore, send_one_of_each_kind
from tests.support.running.feeds import Dashboard
from tests.support.running.metrics import Scrape
from tests.support.running.servers import Server, until
from tests.support.running.with_clock import Watcher

ORIGIN = "https://dashboards.example"
ODD_NAMES = ["a/b/livez", "100%", "%2F%(x)s", 'it\'s "x"\\', "日本語 تجربة", "a\nb\r\u2028{x} 1 #", "?a=b&c+d;.~41"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("http"), "up", "--data-dir", "data", PHASELINE_CORS_ORIGINS=ORIGIN)
    try:
        for name in ("a", *ODD_NAMES):
            send_one_of_each_kind(server.ready(), name)
        server.post(core_event(0, "Admitted"), core_event(1, "RuntimeError", error={"message": "m"}))
        server.post(*(plugin_event(0, "queued", event_id="twice", message=message) for message in "ab"))
        server.post(core_event(0, "SilenceSet", ttl=2**31 - 1, attributes={"engine": "a"}))
        yield server
    finally:
        server.stop()


@pytest.fixture(scope="module")
def document(server):
    return server.http.get("/openapi.json").json()


def check(document, schema, value):
    """Stricter than the document, which must let later releases add fields: here each field must be in it."""
    schemas = {
        name: {"additionalProperties": name in ("TimelineEvent", "LatestEvent"), **shape}
        for name, shape in document["components"]["schemas"].items()
    }
    Draft202012Validator({**schema, "components": {"schemas": schemas}}).validate(value)


def named(name):
    return {"$ref": f"#/components/schemas/{name}"}


def test_real_answers_of_every_route_fit_the_document(server, document):
    pipeline = "pipelines/{engine}/{group}/{pipeline}"
    names, queries = ("a/a/a", "e/g/p", "x/y/z"), ("", "?engine=a&group=a&pipeline=a&ready_if=Failed")
    queries += ("?kind=workload", "?kind=workload&cluster=a&namespace=a&name=a")
    requests = [
        *(
            (route, route)
            for route in (*(kind.route for _, kind in SHIPPED.kinds.values()), "findings", "dead-letters")
        ),
        *((pipeline + end, f"pipelines/{name}{end}") for end in ("", "/livez", "/readyz") for name in names),
        *((probe, probe + query) for probe in ("livez", "readyz") for query in queries),
        ("pods/{cluster}/{namespace}/{name}", "pods/a/a/a"),
        ("pod-troubles", "pod-troubles"),
        ("timeline", "timeline?id=pipeline.e.g.p"),
        ("intervals", "intervals"),
        ("transitions", "transitions"),
        ("events", "events"),
        ("stats/states", f"stats/states?kind=core&group_by=engine,reason&from={at(0)}"),
        ("stats/moves", f"stats/moves?kind=core&from={at(0)}"),
        ("verdicts", "verdicts"),
        ("availability", "availability"),
        ("refolds", "refolds"),
        *((route, route) for route in ("events", "transitions", "stats/states")),
        ("lifecycles", "lifecycles"),
        ("events/{lifecycle}/declaration", "events/absent/declaration"),
        *(("entities", f"entities?kind={kind}") for kind in SHIPPED.kinds),
        ("silences", "silences"),
        ("causes", "causes"),
        ("overview", "overview"),
        ("entities/search", "entities/search?q=e"),
        ("pipelines", f"pipelines?limit=1&at={at(1)}"),
        ("cores", "cores?limit=0"),
    ]
    server.post(*clusters.events(clusters.a_deployment(1, ready=0)))
    answers = [(route, server.http.get(f"/api/v1/{path}")) for route, path in requests]
    for events in ([7], [7, plugin_event(0, "queued")]):
        answers.append(("events/{topic}", server.http.post("/api/v1/events/plugin", json=events)))
    for route, answer in answers:
        responses = document["paths"][f"/api/v1/{route}"][answer.request.method.lower()]["responses"]
        content = responses.get(str(answer.status_code), responses["4XX"])["content"]
        check(document, content[answer.headers["content-type"]]["schema"], answer.json())
        assert answer.json().get("items") != [] or route == "refolds", route
    public = {path.removeprefix("/api/v1/") for path in document["paths"] if path.startswith("/api/")}
    assert public == {"changes", *(route for route, _ in answers)}
    assert {answer.status_code for _, answer in answers} == {200, 400, 404, 422, 503}


def test_the_events_of_the_feed_fit_the_document(server, document):
    dashboard = Dashboard()
    with dashboard.following(server.url, kind=[*SHIPPED.kinds, "finding"]):
        server.post(plugin_event(0, "queued", "r", "new"))
        until(lambda: {name for name, _ in dashboard.events} == {"snapshot", "update", "freshness"}, "each event")
    for name, data in dashboard.events:
        check(document, named(f"{name.title()}Event"), data)
    assert {entity["kind"] for entity in dashboard.entities.values()} == SHIPPED.kinds.keys()


def test_the_examples_fit_the_document_and_are_accepted(server, document):
    examples = {
        name: shape["examples"] for name, shape in document["components"]["schemas"].items() if "examples" in shape
    }
    assert {"Pipeline", "PluginRun", "Pod", "EmulatorRun", "Verdict"} <= examples.keys()
    for name, [example] in examples.items():
        check(document, named(name), example)
    body = document["paths"]["/api/v1/events/{topic}"]["post"]["requestBody"]["content"]["application/json"]
    for topic, example in body["examples"].items():
        check(document, body["schema"], example["value"])
        answer = server.http.post(f"/api/v1/events/{topic}", json=example["value"]).json()
        assert answer["accepted"] and not answer["rejected"]


@pytest.mark.parametrize("name", ODD_NAMES)
def test_an_odd_name_works_in_paths_filters_the_feed_and_metrics(server, name):
    path, names = "/".join([quote(name, safe="")] * 3), dict.fromkeys(["engine", "group", "pipeline"], name)
    for route in (f"pipelines/{path}", f"pipelines/{path}/livez", f"pipelines/{path}/readyz"):
        assert names.items() <= server.get(route).json().items()
    assert server.get("readyz", **names).json()["passed"]
    assert server.get(f"pods/{path}").json()["name"] == name
    for route, field in (("cores", "group"), ("plugin-runs", "run"), ("pods", "name"), ("leases", "lease")):
        for moment in ({}, {"at": at(60)}):
            assert [item[field] for item in server.items(route, **{field: name}, **moment)] == [name]
    assert {item["run"] for item in server.items("intervals", kind="plugin_run", node=name)} == {name}
    assert len(server.items("timeline", id=stream_key("pipeline", *names.values()))) == 2
    dashboard = Dashboard()
    with dashboard.following(server.url, engine=name):
        server.post(core_event(5, "UpdateAdmitted", **names))
    assert [entity["group"] for entity in dashboard.entities.values()] == [name, name]
    assert Scrape(server.http.get("/metrics")).values("pipeline_ready", **names) == [1]


def test_only_the_listed_origins_may_call_the_api_and_none_the_private_routes(server):
    def allowed(origin, path, method=None, header="authorization"):
        asking = {"access-control-request-method": method, "access-control-request-headers": header} if method else {}
        answer = server.http.request("OPTIONS" if method else "GET", path, headers={"origin": origin, **asking})
        return answer.headers.get("access-control-allow-origin") == origin and (answer.is_success or not method)

    assert allowed(ORIGIN, "/api/v1/pipelines") and allowed(ORIGIN, "/api/v1/pipelines?limit=0")
    assert allowed(ORIGIN, "/api/v1/changes", "GET")
    assert not allowed("https://other.example", "/api/v1/pipelines")
    assert allowed(ORIGIN, "/api/v1/events/plugin", "POST", "content-type")
    assert not allowed(ORIGIN, "/private/sql", "POST", "phaseline-client")


@pytest.mark.parametrize(
    ("route", "filters"),
    [
        ("plugins", {}),
        ("plugin-runs", {}),
        ("intervals", {"kind": "plugin_run"}),
        ("timeline", {"id": "plugin.N10.g.p"}),
    ],
)
def test_paging_gives_what_was_there_once_while_events_arrive_and_streams_are_evicted(database, route, filters):
    watcher, random = Watcher(database), Random(1)

    def run(node, number):
        return [
            plugin_event(10 * number + at, state, f"r{number}", f"N{node}")
            for at, state in enumerate(["running", "failed"])
        ]

    def read(**paging):
        body = watcher.get(route, **filters, **paging).json()
        return [(each.get("id"), each.get("start"), each.get("event_id")) for each in body["items"]], body["next"]

    watcher.send(*(event for node in range(10, 22, 2) for number in (20, 40, 60) for event in run(node, number)))
    before, _ = read()
    size = len(before) // 5
    (seen, cursor), numbers = read(limit=size), iter(random.sample(range(1, 99, 2), 49))
    while cursor:
        number = next(numbers)  # These are late, or before the cursor, or after it.
        watcher.send(*run(10, number), *run(random.randrange(10, 22), number))
        if random.random() < 0.5:
            watcher.evict()
        more, cursor = read(limit=size, cursor=cursor)
        seen += more
        size += 1
    assert len(seen) == len(set(seen))
    assert [each for each in seen if each in before] == before
    assert len(read()[0]) > len(before)


@pytest.mark.parametrize("order", ["asc", "desc"])
def test_a_timeline_pages_through_many_events_of_one_instant(server, order):
    server.post(*(plugin_event(0, "event" if n else "queued", "r", "ties", sequence=n) for n in range(50)))
    seen, asked = [], {"id": "plugin.ties.g.p", "order": order, "limit": 9}
    while asked.get("cursor", True):
        body = server.get("timeline", **asked).json()
        seen, asked["cursor"] = seen + [item.get("sequence", 0) for item in body["items"]], body["next"]
    assert seen == sorted(range(50), reverse=order == "desc")


def test_a_cursor_with_a_number_that_history_cannot_hold_is_refused(server):
    for route, place in (("dead-letters", [10**400, ""]), ("intervals", ["", "", 0, -(10**400)])):
        assert server.get(route, cursor=write_cursor(place)).status_code == 400


@pytest.mark.system
def test_schemathesis_finds_no_server_error_and_no_answer_outside_the_document(server):
    result = explore(server, 5, 1, "--phases", "fuzzing")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Traceback" not in server.output
