"""Lists, their pages and their totals, against a plain filter and sort over all entities."""

from collections import Counter
from random import Random

import pytest

from history.database import Database
from history.read import ranked, stream_windows
from lifecycles.shipped import SHIPPED
from schemas.errors import Unavailable
from tests.support.inputs import pods
from tests.support.inputs.events import at, core_event, emulator_event, host_snapshot, plugin_event, pool_event
from tests.support.running.with_clock import Watcher

DAY = 86_400
NAMES = ("North", "söuth", "100%_{a}'")
ERRORS = ("Disk FULL", "no route / host", "ÜBERLAUF", "")
WORDS = ("north", "SÖ", "%", "{a}'", "full disk", "überlauf", "fail", "r", "null", "e", "oom", "north running", "")
PAGE = 7


def pod_story(random, number, start):
    code = random.choice([None, 0, 1, 137])
    container = pods.running(start + 2) if code is None else pods.ended(start + 2, start + 5, code)
    metadata = {
        "uid": f"u{number}",
        "name": random.choice(NAMES),
        "creationTimestamp": at(start),
        "labels": {"app": random.choice(NAMES), "tier": random.choice(["", "a=b"])},
    }
    phase = "Running" if code is None else "Failed" if code else "Succeeded"
    for version, (now, containers) in enumerate([("Running", [pods.running(start + 2)]), (phase, [container])], 1):
        value = pods.pod(version, now, containers)
        value["metadata"] |= metadata | (pods.deleting(start + 4) if version == 2 and code == 137 else {})
        value["status"] |= {"startTime": at(start + 1), "message": random.choice(ERRORS)}
        value["status"]["conditions"] = [{"type": "Ready", "status": random.choice(["True", "False"])}]
        yield from pods.as_events(pods.changed("MODIFIED", value))


def story(random, number):
    """Times are few, so that many entities tie, and lie on many days."""
    start, name, error = (
        random.choice([0, 1, 3, 90]) * DAY + random.choice([0, 10]),
        *map(random.choice, (NAMES, ERRORS)),
    )
    for second, step in enumerate(["Admitted", "Ready", random.choice(["RuntimeError", "Ready"])][: 1 + number % 3]):
        yield core_event(start + second, step, number % 2, engine=name, pipeline=f"p{number % 5}", message=error)
    # Keys come back after their stream has forgotten them.
    run = {"run": f"r{number % 17}", "node": NAMES[number % 8 == 0], "plugin": "x", "goal": "g"}
    yield plugin_event(start + number, "queued", **run)
    if number % 4:
        reason = random.choice(["Error", "Cleaning up the plugin", ""])
        yield plugin_event(start + number, random.choice(["failed", "completed"]), reason=reason, message=error, **run)
    yield from pod_story(random, number, start)
    for second, step in enumerate(["run.started", "avd.ready", "run.closed"][: 2 + number % 2]):
        flow = {"workflow_id": name, "run_id": f"r{number}", "avd": "1", "serial": f"emulator-{number}"}
        yield emulator_event(start + second, step, outcome="failed" * (second == 2), message=error, **flow)
    for second, step in enumerate(["lease.requested", "lease.granted", "lease.released"][: 1 + number % 3]):
        yield pool_event(start + second, step, lease=f"l{number}")


def fleet(database, random):
    events = [event for number in range(40) for event in story(random, number)]
    events.append({"time": at(91 * DAY), "type": "goal.removed", "node": NAMES[0], "goal": "g"})
    events.append(host_snapshot(2 * DAY, "a"))
    events += random.sample(events, 20)
    random.shuffle(events)
    watcher = Watcher(database)
    database.command("SYSTEM STOP MERGES phaseline.private_history")  # so that replaced rows stay
    for part in range(3):
        watcher.send(*events[part::3])
    return watcher


@pytest.fixture
def unmerged(database):
    yield database
    database.command("SYSTEM START MERGES phaseline.private_history")


def answer(watcher, route, **parameters):
    response = watcher.get(route, **parameters)
    assert response.status_code == 200, response.text
    return response.json()


def pages(watcher, route, **parameters):
    found = [answer(watcher, route, limit=PAGE, **parameters)]
    while cursor := found[-1]["next"]:
        found.append(answer(watcher, route, limit=PAGE, cursor=cursor, **parameters))
    return found


def has_words(item, search):
    lifecycle, kind = SHIPPED.kinds[item["kind"]]
    unmet = [each for each in (item | item["detail"]).get("conditions", ()) if each["status"] == "False"]
    errors = [item["detail"].get("error"), *(each.get("message") for each in (item["detail"], *unmet))]
    shown = [*(item.get(name) for name in (*lifecycle.names, *kind.fields)), item["state"], item["reason"], *errors]
    text = " ".join(each for each in shown if isinstance(each, str)).lower()
    return all(word in text for word in search.lower().split())


def filters_for(random, kind, everything):
    """By parameter, its values and whether an item fits one of them."""
    some, owner = random.choices(everything, k=2), SHIPPED.kinds[kind.name][0].names[0]
    either, moment = [random.random() < 0.5], [at(random.choice([1, 3, 90]) * DAY)]
    known = {
        "q": (random.sample(WORDS, random.choice([1, 1, 2])), has_words),
        "id": ([each["id"] for each in some] + ["nothing"], lambda item, value: item["id"] == value),
        "reason": ([each["reason"] or "" for each in some], lambda item, value: (item["reason"] or "") == value),
        "state": ([each["state"] for each in some], lambda item, value: item["state"] == value),
        owner: ([each[owner] for each in some], lambda item, value: item[owner] == value),
        "closed": (either, lambda item, value: item["closed"] == value),
        "interrupted": (either, lambda item, value: item["detail"].get("interrupted", False) == value),
        "from": (moment, lambda item, value: not item["closed"] or item["since"] >= value),
        "to": (moment, lambda item, value: item["opened"] < value),
    }
    if kind.name == "core":
        known["core"] = ([1], lambda item, value: item["core"] == value)
        known["delete_pending"] = (either, lambda item, value: item["delete_pending"] == value)
    if kind.name == "pipeline":
        known["ready"] = (either, lambda item, value: item["ready"] == value)
    if kind.name == "pod":
        known["ready"] = (either, lambda item, value: item["detail"]["ready"] == value)
        labels = random.sample([*(f"app={name}" for name in NAMES), "tier=", "tier=a=b", "other="], 2)
        known["label"] = (labels, lambda item, value: value in map("=".join, item["detail"]["labels"].items()))
    return known


def check(watcher, random, kind, moment):
    """Gives how many items the lists had."""
    everything, seen = answer(watcher, kind.route, limit=10_000, **moment)["items"], 0
    for name in [None, *random.sample(sorted(filters_for(random, kind, everything)), 4)] if everything else ():
        known, order = (
            filters_for(random, kind, everything),
            random.choice([None, "since", "-since", "opened", "-opened"]),
        )
        chosen = {each: known[each] for each in (name, random.choice([None, None, *known])) if each}
        asked = {each: values for each, (values, _) in chosen.items()} | moment | ({"order": order} if order else {})
        wanted = [
            item for item in everything if all(any(fits(item, v) for v in values) for values, fits in chosen.values())
        ]
        if order:
            wanted = sorted(wanted, key=lambda item: item[order.lstrip("-")])[:: -1 if order[0] == "-" else 1]
        found = pages(watcher, kind.route, **asked)
        assert [item for each in found for item in each["items"]] == wanted, (kind.route, asked)
        last = {"cursor": found[-2]["next"]} if found[1:] else {}
        counted = answer(watcher, kind.route, total=True, **last, **asked)
        assert (counted["total"], counted["totals"]) == (len(wanted), Counter(item["state"] for item in wanted)), asked
        assert counted["items"] == found[-1]["items"]
        seen += len(wanted)
    return seen


@pytest.mark.parametrize("evicted", [False, True])
@pytest.mark.system
def test_every_list_is_a_filter_and_a_sort_of_all_its_entities(unmerged, monkeypatch, evicted):
    monkeypatch.setattr(ranked, "_MAX_CANDIDATES", 20)
    monkeypatch.setattr(stream_windows, "_FIRST_WINDOW", 8)
    random = Random(evicted)
    watcher = fleet(unmerged, random)
    if evicted:
        watcher.evict()
    moments = [{}, {"at": at(random.choice([1, 3, 90]) * DAY + random.choice([1, 12]))}] if evicted else [{}]
    assert sum(check(watcher, random, kind, moment) for _, kind in SHIPPED.kinds.values() for moment in moments) > 300


def found(watcher, route, field, **parameters):
    return [item[field] for item in answer(watcher, route, **parameters)["items"]]


def test_a_search_finds_full_names_and_errors(database):
    watcher = Watcher(database)
    for engine, group, pipeline in ("abc", "cba", "acb"):
        names = {"engine": engine, "group": group, "pipeline": pipeline}
        watcher.send(
            *(core_event(0, step, **names) for step in ("Admitted", "Ready")),
            core_event(1, "RuntimeError", message=f"{group} / Lost", **names),
        )
    watcher.send(*pod_story(Random(1), 1, 0))
    for route in ("pipelines", "cores"):
        for name in ("a/b/c", "A / b /  C", "failed a / b / c"):
            assert found(watcher, route, "pipeline", q=name) == ["c"]
    assert found(watcher, "cores", "pipeline", q="c / lost") == ["b"]
    watcher.send(plugin_event(0, "queued", "r"))
    for name in ("n1/g/p/r", "N1 / p / r"):  # The web page leaves the goal out.
        assert found(watcher, "plugin-runs", "run", q=name) == ["r"]
    watcher.send(*pods.as_events(pods.k8s_event("w", "Failed", 3, message="No such image", type="Warning")))
    assert found(watcher, "pods", "uid", q="such image") == ["u1"]
    [pod] = answer(watcher, "pods")["items"]
    assert found(watcher, "pods", "id", q=" / ".join(pod[name] for name in ("cluster", "namespace", "name"))) == [
        pod["id"]
    ]


@pytest.mark.parametrize(("name", "search"), [("ΟΔΟΣΑ", "ΟΔΟΣ"), ("Straße", "STRASSE"), ("STRASSE", "straße")])
def test_a_search_finds_letters_whose_cases_do_not_pair_up(database, name, search):
    watcher = Watcher(database)
    watcher.send(plugin_event(0, "queued", "open", name), plugin_event(1, "failed", "stored", name))
    assert found(watcher, "plugin-runs", "run", q=search) == ["open", "stored"]


def test_a_filter_may_have_many_values(database):
    watcher = Watcher(database)
    watcher.send(*(plugin_event(0, "failed", "r", node) for node in ("n1", "n1x", "n499", "o")))
    for route, more in (("plugin-runs", {"order": "since"}), ("transitions", {"kind": "plugin_run"}), ("events", {})):
        assert sorted(found(watcher, route, "node", node=[f"n{n}" for n in range(500)], **more)) == ["n1", "n499"]


@pytest.mark.parametrize("route", ["cores", "intervals", "timeline", "transitions", "events"])
def test_a_range_that_ends_before_it_starts_is_refused(database, route):
    watcher, named = Watcher(database), {"id": "pipeline.e.g.p"} if route == "timeline" else {}
    watcher.send(core_event(0, "Admitted"))
    response = watcher.get(route, **named, **{"from": "-1m", "to": "-1h"})
    assert (response.status_code, response.json()["detail"]) == (400, "`from` is later than `to`")
    answer(watcher, route, **named, **{"from": "-1m", "to": "-1m"})


def test_a_cursor_holds_its_place_while_events_arrive(database):
    watcher = Watcher(database)
    watcher.send(*(plugin_event(second, "queued", f"r{second}", f"x{second}") for second in range(4)))
    first = answer(watcher, "plugin-runs", order="-opened", limit=2)
    watcher.send(plugin_event(9, "queued", "new"), *(plugin_event(8, "failed", f"r{n}", f"x{n}") for n in (1, 3)))
    rest = found(watcher, "plugin-runs", "run", order="-opened", cursor=first["next"])
    assert [item["run"] for item in first["items"]] + rest == ["r3", "r2", "r1", "r0"]
    assert "another `order`" in watcher.get("plugin-runs", order="since", cursor=first["next"]).text
    assert watcher.get("plugin-runs", cursor=first["next"]).status_code == 400


def test_only_the_last_stay_of_an_interrupted_entity_is_interrupted(database):
    watcher = Watcher(database)
    watcher.send(*(plugin_event(0, "queued", name, name, goal="g") for name in "abc"))
    watcher.send(plugin_event(1, "failed", "a", "a", goal="g", reason="Cleaning up the plugin"))
    watcher.send(plugin_event(1, "failed", "b", "b", goal="g", reason="Error"))
    watcher.send({"time": at(2 * DAY), "type": "goal.removed", "node": "c", "goal": "g"})
    watcher.send(*(event for number in range(12) for event in pod_story(Random(number), number, 0)))
    stays = [(each["id"], each["state"]) for each in answer(watcher, "intervals")["items"] if each["interrupted"]]
    listed = [each for route in ("plugin-runs", "pods") for each in answer(watcher, route, interrupted=True)["items"]]
    assert stays == [(each["id"], each["state"]) for each in listed]
    assert [state for _, state in stays[:3]] == ["failed", "cancelled", "failed"]


def test_without_history_memory_answers_and_says_so(database, monkeypatch):
    watcher = Watcher(database)
    watcher.send(plugin_event(0, "queued", "old", "a"), plugin_event(1, "queued", "new", "b"))

    def refuse(*_):
        raise Unavailable("down")

    monkeypatch.setattr(Database, "rows", refuse)
    page = answer(watcher, "plugin-runs", order="-since", q="queued", total=True)
    assert ([item["run"] for item in page["items"]], page["total"]) == (["new", "old"], 2)
    assert "history is not answering" in page["freshness"]["reason"]


@pytest.mark.parametrize(
    ("route", "asked", "cause"),
    [
        ("pods", {"label": "app"}, "`label`: 'app' is not KEY=VALUE"),
        ("pods", {"ready": "maybe"}, "`ready` takes true or false"),
        ("pipelines", {"ready": "maybe"}, "`ready` takes true or false"),
        ("cores", {"label": "a=b"}, "unknown parameter `label`"),
        ("cores", {"order": "name"}, "`order`: "),
        ("cores", {"q": "a " * 33}, "`q` takes at most 32 words"),
    ],
)
def test_a_wrong_filter_is_refused(database, route, asked, cause):
    response = Watcher(database).get(route, **asked)
    assert (response.status_code, response.json()["detail"][: len(cause)]) == (400, cause)
