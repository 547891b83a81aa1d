"""The overview, findings, dead letters and the state of the connection.

These tests have a server to themselves. The one that needs it empty comes first, and the one that fills it comes last.
"""

import re
import shlex
import subprocess
import time

import pytest
from playwright.sync_api import expect

from schemas.times import SECOND, format_time
from tests.query_api.web.looking import card, expect_connection, link, region
from tests.query_api.web.serving import MARKUP, SHUT, crash, post_declared, running_pipeline, serving
from tests.support.inputs.events import at, core_event, plugin_event, unique

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    with serving(tmp_path_factory.mktemp("overview")) as server:
        yield server


def test_an_empty_install_gives_a_command_that_works(page, proxy):
    page.goto(f"{proxy.url}/")
    expect(page.get_by_role("heading", level=1)).to_have_text("No events yet")
    subprocess.run([*shlex.split(page.locator("pre").inner_text()), "--fail", "--noproxy", "*"], check=True)
    expect(page.get_by_role("heading", level=1)).to_contain_text("Nothing is wrong")
    expect(card(page, "Pipelines")).to_contain_text("1 ready")


def test_the_first_screen_follows_a_failure_and_its_repair(page, visit, server):
    engine = unique("live")
    server.post(*running_pipeline(engine))
    visit()
    expect_connection(page, "Live")
    pipeline = card(region(page, "not ready"), f"{engine} / g / p")
    expect(pipeline).to_have_count(0)

    server.post(crash(5, engine))
    expect(pipeline).to_contain_text("1 of 2 active cores are Running or Updating; All needs 2")
    expect(pipeline).to_contain_text("Core 1: panic: queue closed")
    expect(pipeline.locator(".cell")).to_have_text(["●0", "✕1"])
    expect(page).to_have_title(re.compile("not ready"))

    server.post(core_event(6, "StartRequested", 1, engine))
    expect(pipeline).to_contain_text("1 Pending")
    server.post(core_event(7, "Admitted", 1, engine), core_event(8, "Ready", 1, engine))
    expect(pipeline).to_have_count(0)


def test_a_declared_kind_shows_what_is_not_ready_and_how_it_stood_before(page, visit, server):
    events = [{"time": at(60 * n), "type": it, "gate": "g", "outcome": "x"} for n, it in enumerate(["open", SHUT])]
    post_declared(server, "gate", *events)
    visit()
    expect(page.locator("h1")).to_contain_text("1 of gate not ready")
    page.get_by_role("link", name="g", exact=True).click()
    expect(page.locator(".standing")).to_contain_text(SHUT)
    visit("entity", id="gate.g", at=at(30))
    expect(page.locator(".standing")).to_contain_text("open")


@pytest.mark.parametrize("outage", ["down", "silent"])
def test_a_lost_connection_is_shown_and_mends_itself(page, visit, server, proxy, outage):
    engine = unique("lost")
    server.post(*running_pipeline(f"{engine}a"), *running_pipeline(f"{engine}b"))
    visit("pipelines", q=engine)
    expect(page.get_by_role("article")).to_have_count(2)

    proxy.mode = outage
    expect(page.get_by_role("status")).to_contain_text("Connection lost. This is what was known at")
    server.post(crash(5, f"{engine}a"), core_event(5, "InstanceGone", None, f"{engine}b"))
    expect(page.get_by_role("article")).to_contain_text(["RunningAll", "RunningAll"])
    proxy.mode = None
    expect(page.get_by_role("article")).to_have_text([re.compile("not ready")])
    expect_connection(page, "Live")
    expect(page.get_by_role("status")).to_be_empty()


def test_a_silent_collector_makes_the_page_stale_until_it_is_back(page, visit, server):
    engine = unique("stale")

    def heartbeat(age):
        heard = format_time(time.time_ns() - age * SECOND)
        return {"time": heard, "type": "Heartbeat", "engine": engine, "source": "collector", "ttl": 3600}

    server.post(*running_pipeline(engine), heartbeat(7200))
    visit("pipelines", q=engine)
    expect(page.get_by_role("status")).to_contain_text(re.compile(f"Stale data.*{engine}"))
    expect(page.get_by_role("article")).to_contain_text("unknown, was ready")
    server.post(heartbeat(0))
    expect_connection(page, "Live")


def test_markup_in_a_dead_letter_stays_text(page, visit, server):
    # Of two bodies with one identity, one is a dead letter.
    twin = {"node": "twin", "event_id": "1", "message": MARKUP}
    server.post(*(plugin_event(1.000000001, name, **twin) for name in ("queued", "running")))
    visit("dead-letters")
    page.get_by_text("Content", exact=True).click()
    expect(page.locator("pre")).to_contain_text("<img src=x onerror=")
    expect(page.locator("pre")).to_contain_text('"time": 1714557601000000001,')
    expect(page.locator("main img")).to_have_count(0)
    visit("dead-letters", at=at(0))
    expect(page.get_by_role("main")).to_contain_text("There are no dead letters.")


def test_an_alerts_link_shows_its_findings_and_marks_the_silenced(page, visit, server):
    for node in ("Loud", "Quiet"):
        server.post(*(plugin_event(second, "failed", f"r{second}", node) for second in range(3)))
    server.post(plugin_event(0, "SilenceSet", ttl=2**31 - 1, attributes={"node": "Quiet"}, message="new camera"))
    visit("findings", rule="crash_loop", node="Quiet", plugin="p")
    expect(page.locator(".finding")).to_contain_text(["new camera"])
    expect(page.locator(".finding")).to_have_count(1)
    link(page, "See all").click()
    expect(page.locator(".finding.bad", has_text="Loud")).to_be_visible()


def test_ten_thousand_entities_are_counted_found_and_followed_but_not_all_drawn(page, visit, server):
    earlier = server.items("pipelines", closed=False)
    cores = [core_event(0, "PhaseObserved", core, f"big{n}", phase="Running") for n in range(500) for core in range(19)]
    server.post(*cores, *(crash(1, f"big{n}") for n in range(300)))
    visit()
    not_ready = 300 + sum(not pipeline["ready"] for pipeline in earlier)
    expect(page.get_by_role("heading", level=1)).to_contain_text(f"{not_ready} pipelines not ready")
    assert page.locator("*").count() < 3_000

    link(page.get_by_role("navigation"), "Pipelines").click()
    expect(page.get_by_role("main")).to_contain_text(f"48 of {500 + len(earlier)} shown")
    assert page.locator("*").count() < 3_000
    page.get_by_label("Filter").fill("big499")
    expect(page.locator("article")).to_have_text([re.compile("19 Running")])
    server.post(crash(2, "big499"))
    expect(page.locator("article")).to_contain_text("1 Failed · 18 Running")
