"""A filter that is given twice means either value, and any other parameter that is given twice is an error."""

import json
from itertools import combinations

import pytest

from lifecycles.shipped import SHIPPED
from tests.support.inputs.events import at, core_event, plugin_event
from tests.support.running.exploring import send_one_of_each_kind
from tests.support.running.feeds import Dashboard
from tests.support.running.in_process import client_command
from tests.support.running.servers import Server, until

NAMES = ("a", "a,b", "ab")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("repeats"), "up", "--data-dir", "data")
    try:
        for name in NAMES:
            send_one_of_each_kind(server.ready(), name)
        server.post(core_event(0, "Admitted"), core_event(1, "RuntimeError"), core_event(2, "Ready"))
        server.post(plugin_event(0, "queued", "stuck", "z"))
        yield server
    finally:
        server.stop()


def ids(server, route, **parameters):
    return [item["id"] for item in server.items(route, **parameters)]


@pytest.mark.parametrize("moment", [{}, {"at": at(60)}])
def test_each_field_of_each_list(server, moment):
    tried = 0
    for lifecycle, kind in SHIPPED.kinds.values():
        everything = server.items(kind.route, **moment)
        for field in (*lifecycle.names, *kind.fields):
            values = sorted({item[field] for item in everything if isinstance(item.get(field), str)})
            if len(values) > 2:
                wanted = [item["id"] for item in everything if item.get(field) in values[:2]]
                assert ids(server, kind.route, **{field: values[:2]}, **moment) == wanted, (kind.route, field)
                tried += 1
    assert tried > 25


def test_fields_combine_and_pages_follow_on(server):
    asked = {"node": ["a", "ab", "nobody"], "run": ["ab", "a,b", "a"], "limit": 1}
    first = server.get("plugin-runs", **asked).json()
    second = server.get("plugin-runs", **asked, cursor=first["next"]).json()
    assert ([page["items"][0]["node"] for page in (first, second)], second["next"]) == (["a", "ab"], None)
    for either in ({"closed": [True, False]}, {"ready": [True, False]}):
        assert ids(server, "pipelines", **either) == ids(server, "pipelines")


def test_intervals_timelines_and_findings(server):
    runs = ids(server, "plugin-runs")
    for either in ({"id": runs[:2]}, {"run": NAMES[::2], "kind": "plugin_run"}, {"node": NAMES[::2], "run": NAMES}):
        found = server.items("intervals", **either)
        assert [each["run"] for each in found if each["kind"] == "plugin_run"] == ["a", "a", "ab", "ab"]
    events = server.items("timeline", id=["pipeline.e.g.p", runs[0]], type=["RuntimeError", "queued"])
    assert [each["type"] for each in events] == ["queued", "RuntimeError"]
    findings = server.items("findings")
    for field in ("id", "kind", "rule"):
        values = next(combinations({each[field] for each in findings}, 2))
        wanted = [each["id"] for each in findings if each[field] in values]
        assert ids(server, "findings", **{field: values}) == wanted


@pytest.mark.parametrize("moment", [{}, {"at": at(60)}])
def test_a_probe_covers_every_name_that_is_given(server, moment):
    for engines, counts in ((["e", "a"], (1, 2)), (["a", "e"], (1, 2)), (["a", "ab"], (2, 2))):
        verdict = server.get("readyz", engine=engines, **moment).json()
        assert (verdict["counts"]["matching"], verdict["counts"]["active"]) == counts
    assert server.get("readyz", engine=["e", "a"], group="g", pipeline="p", **moment).status_code == 503
    assert server.get("pipelines/e/g/p/readyz", ready_if=["Failed", "Running"], **moment).status_code == 200


def test_the_feed(server):
    dashboard = Dashboard()
    with dashboard.following(server.url, engine=["a", "late"], kind="pipeline"):
        server.post(core_event(0, "Admitted", engine="other"), core_event(0, "Admitted", engine="late"))
        until(lambda: len(dashboard.entities) > 1, "the update")
    assert [each["engine"] for each in dashboard.entities.values()] == ["a", "late"]


def test_the_feed_has_what_the_lists_have_under_the_same_filters(server):
    for route, filters in (
        ("cores", {"q": "e/g/p", "closed": False}),
        ("plugin-runs", {"id": ids(server, "plugin-runs")[1:3], "interrupted": False}),
        ("pods", {"ready": False, "label": ["a=b", "c=d"]}),
        ("pipelines", {"ready": False, "state": "failed"}),
    ):
        [kind] = [name for name, (_, each) in SHIPPED.kinds.items() if each.route == route]
        with server.http.stream("GET", "/api/v1/changes", params={"kind": kind, **filters}) as feed:
            snapshot = next(line for line in feed.iter_lines() if line.startswith("data: "))
        assert [each["id"] for each in json.loads(snapshot[6:])["items"]] == ids(server, route, **filters)
    dashboard = Dashboard()
    with dashboard.following(server.url, engine="moving", state="Starting"):
        server.post(core_event(0, "Admitted", engine="moving"))
        until(lambda: dashboard.entities, "the entities that came into the filter")
        server.post(core_event(1, "Ready", engine="moving"))
        until(lambda: not dashboard.entities, "their removal")


@pytest.mark.parametrize(
    ("route", "name", "values"),
    [
        *(("cores", name, [at(0), at(1)]) for name in ("at", "from", "to")),
        ("findings", "limit", [1, 2]),
        ("pods", "total", [True, False]),
        ("pods", "order", ["since", "opened"]),
        ("dead-letters", "cursor", ["a", "b"]),
        ("livez", "live_quorum", ["All", "AtLeast(0)"]),
        ("pipelines/e/g/p/readyz", "at", [at(0), at(1)]),
    ],
)
def test_what_takes_one_value_refuses_two(server, route, name, values):
    answer = server.get(route, **{name: values})
    assert (answer.status_code, answer.json()["detail"].startswith(f"`{name}` is given more than once")) == (400, True)


def test_intake_and_commands(server):
    assert server.http.post("/api/v1/events/plugin?wait=true&wait=false", json=[]).status_code == 400
    for line in (["status", "--at", "-1m", "--at=-2m"], ["dead-letters", "list", "--limit", 1, "--limit", 2]):
        refused = client_command(*line, "--url", server.url)
        assert refused.returncode == 2 and "is given more than once" in refused.stderr
    server.post(*(core_event(0, "Admitted", engine=name) for name in "xy"))
    retired = client_command("retire", "--engine", "x", "--engine", "y", "--reason", "gone", "--url", server.url)
    assert retired.stdout == "retired pipeline.x.g.p\nretired pipeline.y.g.p\n"


def test_status_takes_the_filters_of_the_lists(server):
    def status(*options):
        return client_command("status", *options, "--url", server.url)

    shown = json.loads(status("--node", "a", "--match", "node=ab", "--kind", "Plugin_Run,core", "--json").stdout)
    assert shown["items"] == server.items("plugin-runs", node=["a", "ab"], order="-since")
    assert shown["total"] == len(shown["items"]) == 2
    lines = status("-q", "E / G / P", "--state", "failed,queued").stdout.splitlines()
    assert [line for line in lines if line[:1].isalpha()] == ["Pipelines (1 Failed)", "Cores (1 Failed)"]
    assert (
        "  and 3 more; --limit shows them" in status("--kind", "plugin_run", "--order", "-opened", "--limit", 1).stdout
    )
    assert status("--not-ready", "--label", "a=b", "--from", "-1h").stdout.endswith("Nothing fits these filters.\n")
    assert status("--open", "--not-interrupted").returncode == status("--closed").returncode == 0
    for wrong in (["--state", "asleep"], ["--kind", "cat"], ["--engine", "e", "--label", "a=b"], ["p", "--open"]):
        assert status(*wrong).returncode == 2
    assert "an option of its own" in status("--match", "from=yesterday").stderr


def test_no_route_takes_two_values_where_it_declares_one(server):
    samples = {"boolean": ["true", "false"], "integer": [1, 2], "string": [at(0), at(1)]}
    tried = 0
    for path, operations in server.http.get("/openapi.json").json()["paths"].items():
        for parameter in operations.get("get", {}).get("parameters", ()):
            schema = parameter["schema"].get("anyOf", [parameter["schema"]])[0]
            if parameter["in"] == "query" and schema["type"] != "array":
                asked = {parameter["name"]: [*schema.get("enum", ()), *samples[schema["type"]]][:2]}
                assert server.http.get(path.replace("{", "").replace("}", ""), params=asked).status_code == 400, path
                tried += 1
    assert tried > 100
