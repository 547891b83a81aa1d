"""The search of all kinds, and what else the web page's lists ask for."""

import time

import pytest

from query_api.routes import search
from schemas.events import from_json_object
from tests.support.inputs.events import at, core_event, plugin_event, topic_of
from tests.support.running.declaring import DECLARED, Declaring, job, till


@pytest.fixture
def asker(database, monkeypatch):
    asker = Declaring(database, monkeypatch, DECLARED)
    monkeypatch.setattr(
        asker, "read", lambda event: from_json_object(event, topic_of(event), time.time_ns(), database.catalog.schemas)
    )
    error = {"error_kind": "panic", "message": "Disk full"}
    asker.send(*(core_event(0, "Admitted", core, engine) for core in (0, 1) for engine in ("east", "west")))
    asker.send(plugin_event(1, "running", "r1", "east"), plugin_event(1, "running", "r2", "west"), job(1, "queued"))
    asker.send(plugin_event(20, "failed", "r1", "east", error_log="starting\nthe disk is full\ndisk gone"))
    asker.send(core_event(20, "Ready", 1, "east"), core_event(21, "RuntimeError", 1, "east", error=error))
    # Only the join says that this cancels the run.
    asker.send({"time": at(30), "type": "goal.removed", "node": "west", "goal": "g"}, till(30, "offline", "east"))
    return asker


@pytest.mark.parametrize("few", [200, 0])
@pytest.mark.parametrize("then", [{}, {"at": at(10)}])
@pytest.mark.system
def test_it_finds_what_the_lists_find(asker, monkeypatch, few, then):
    monkeypatch.setattr(search, "_FEW", few)
    kinds = ["pipeline", "core", "plugin", "plugin_run", "goal", "ci_job", "store", "store_till"]
    for q in ("AST", "running", "cancelled"):
        listed = {kind: asker.items("entities", kind=kind, q=q, order="-since", **then) for kind in kinds}
        found = asker.items("entities/search", q=q, limit=1, **then)
        assert {each["kind"]: (each["total"], [it["entity"] for it in each["matches"]]) for each in found} == {
            kind: (len(items), items[:1]) for kind, items in listed.items() if items
        }
        assert bool(found) == (q != "cancelled" or not then)


def test_it_gives_the_line_of_the_error_that_fits_best(asker):
    found = asker.items("entities/search", q="full disk")
    assert [it["error"] for each in found for it in each["matches"]] == ["Disk full", "the disk is full"]
    assert [asker.get("entities/search", **asked).status_code for asked in ({}, {"q": " "})] == [400, 400]


def test_lists_filter_by_stream_and_by_failing(asker):
    cores = asker.items("cores", stream=["pipeline.east.g.p", "pipeline.none.g.p", "x"])
    assert [each["id"] for each in cores] == ["pipeline.east.g.p.core.0", "pipeline.east.g.p.core.1"]
    for failing, node in ((True, "east"), (False, "west")):
        answer = asker.get("plugins", failing=failing, total=True).json()
        assert ([each["node"] for each in answer["items"]], answer["total"]) == ([node], 1)


def test_lifecycles_say_which_kinds_have_data(asker):
    in_use = {each["kind"] for each in asker.items("lifecycles") if each["has_data"]}
    assert in_use == {"pipeline", "core", "plugin", "plugin_run", "goal", "ci_job", "store", "store_till"}
