"""The overview, and what the page says of its connection.

These tests have a server to themselves. The one that needs it empty comes first, and the one that fills it comes last.
"""

import re
import time

import pytest
from playwright.sync_api import expect

from schemas.times import SECOND, format_time
from tests.query_api.web.looking import expect_accessible, expect_connection, expect_to_fit_a_phone, link, region
from tests.query_api.web.pasting import offered, paste
from tests.query_api.web.serving import MARKUP, SHUT, crash, running_pipeline, serving
from tests.support.inputs.events import at, core_event, plugin_event, unique

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    with serving(tmp_path_factory.mktemp("overview")) as server:
        yield server


def lines(page, text, section="wrong"):
    return region(page, section).get_by_role("listitem").filter(has_text=text)


def ago(seconds):
    return format_time(time.time_ns() - seconds * SECOND)


def heartbeat(engine, age, **fields):
    return {"time": ago(age), "type": "Heartbeat", "engine": engine, "source": "collector", "ttl": 3600, **fields}


def test_an_empty_install_gives_a_command_that_works(page, visit):
    visit()
    expect(page.get_by_role("heading", level=1)).to_have_text("No events yet")
    expect(page.get_by_role("main")).to_contain_text("phaseline lifecycles suggest")
    expect_accessible(page)
    expect_to_fit_a_phone(page)
    paste(offered(page, "Send events").inner_text())
    expect(page.get_by_role("heading", level=1)).to_contain_text("Nothing is wrong")
    expect(lines(page, "Pipelines", "Open, by kind")).to_contain_text("1 RunningAll")
    expect(region(page, "Open, by kind")).not_to_contain_text("Pods")


def test_it_follows_a_failure_and_its_repair_and_shows_them_in_the_past(page, visit, server):
    engine = unique("live")
    server.post(*running_pipeline(engine), crash(5, engine, MARKUP))
    visit()
    expect(lines(page, engine)).to_contain_text(f"All needs 2. One is Failed: RuntimeError: {MARKUP}")
    expect(page).to_have_title(re.compile("1 problem"))
    server.post(*(core_event(6 + n, it, 1, engine) for n, it in enumerate(["StartRequested", "Admitted", "Ready"])))
    expect(page.get_by_role("heading", level=1)).to_contain_text("Nothing is wrong")

    visit(at=at(5.5))
    expect(lines(page, engine, "Changed lately")).to_contain_text("was RunningAll")
    expect(lines(page, engine).locator("time")).to_have_attribute("title", f"{at(5)[:23].replace('T', ' ')} UTC")
    link(page, f"pipeline {engine}/g/p is not ready").click()
    expect(page).to_have_url(re.compile(f"entity.*at=.*pipeline.{engine}"))


def test_a_time_that_has_not_come_is_not_called_the_past(page, visit):
    visit(at="2200-01-01T00:00:00Z")
    expect_connection(page, "Future")
    expect(page.get_by_role("status").filter(has_text="The future:")).to_contain_text("2200-01-01 00:00:00 UTC has not")
    visit(at=at(5))
    expect(page.get_by_role("status").filter(has_text="The past:")).to_contain_text("as it was at")


def test_each_cause_is_one_line_the_worst_first_and_routine_runs_are_no_news(page, visit, server):
    pipelines = [event for n in range(5) for event in running_pipeline("far", pipeline=f"p{n}")]
    server.post(*pipelines, heartbeat("far", 60, reachable=False, message="connection refused"))
    server.post_to("gate", {"time": ago(30), "type": SHUT, "gate": MARKUP})
    server.post_to("order", *({"time": at(n), "type": "placed", "order_id": f"o{n}"} for n in range(30)))
    ends = ["failed", *["completed"] * 250]
    server.post(*(plugin_event(0, end, f"r{n}", time=ago(300 - n)) for n, end in enumerate(ends)))
    visit()
    expect(lines(page, "")).to_contain_text(
        [
            re.compile("far is unreachable from collector.*5 pipelines.*connection refused.*for 1m"),
            f"gate {MARKUP} is not ready",
            "30 orders have this finding",
        ]
    )
    expect(lines(page, "")).to_have_count(3)
    expect(lines(page, "plugin run", "Changed lately")).to_have_text([re.compile("failed.*r0")])
    expect(lines(page, MARKUP, "Changed lately")).to_contain_text(SHUT)
    expect(page.get_by_role("status")).to_contain_text(re.compile("Stale data.*far.*Check the sources"))
    expect_accessible(page)
    expect_to_fit_a_phone(page)

    visit("entity", id="order.o1")
    expect(region(page, "Findings")).to_be_visible()
    expect_connection(page, "Live")  # The engine is no concern of an order's.
    page.go_back()

    server.post(heartbeat("far", 0))
    expect_connection(page, "Live")
    link(page, "30 orders have this finding").click()
    expect(page.get_by_role("main")).to_contain_text("25 of 30 shown")
    link(page, "Show more").click()
    expect(page.locator(".finding")).to_have_count(30)


@pytest.mark.parametrize("outage", ["down", "silent"])
def test_a_lost_connection_is_shown_and_mends_itself(page, visit, server, proxy, outage):
    engine = unique("lost")
    visit()
    expect_connection(page, "Live")
    proxy.mode = outage
    expect(page.get_by_role("status")).to_contain_text("Connection lost. This is what was known at")
    server.post(*running_pipeline(engine), crash(5, engine))
    expect(region(page, "Open, by kind")).to_be_visible()
    proxy.mode = None
    expect(lines(page, engine)).to_contain_text("is not ready")
    expect_connection(page, "Live")
    expect(page.get_by_role("status")).to_be_empty()


def test_a_refused_request_is_explained(page, visit):
    visit("findings", rule="nonsense")
    expect(page.get_by_role("status")).to_contain_text(re.compile("Could not be read.*nonsense"))
    expect_accessible(page)
    link(page, "start from the overview").click()
    expect_connection(page, "Live")


def test_a_large_fleet_is_one_line_and_is_not_downloaded(page, visit, server):
    cores = [core_event(0, "PhaseObserved", n % 4, "big", pipeline=f"p{n // 4}", phase="Running") for n in range(2000)]
    server.post(*cores, *(crash(1, "big", pipeline=f"p{n}") for n in range(300)))
    failing = len(server.items("pipelines", ready=False))
    visit()
    expect(lines(page, "pipelines are not ready")).to_contain_text(f"{failing} pipelines are not ready")
    expect_connection(page, "Live")
    fetched = page.evaluate("performance.getEntriesByType('resource').map(it => [it.name, it.encodedBodySize])")
    sizes = [size for address, size in fetched if "/api/v1/" in address]
    assert 0 < max(sizes) < 100_000
    link(page, f"{failing} pipelines are not ready").click()
    expect(page.get_by_role("main")).to_contain_text(f"of {failing}")
