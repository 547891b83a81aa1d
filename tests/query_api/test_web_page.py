"""The web page, in headless Chromium against a real server, behind a proxy with a path prefix.

All tests share the server. So the one that needs it empty comes first, and the one that fills it comes last.
"""

import re
import shlex
import subprocess
import time
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from schemas.times import SECOND, format_time
from tests.support.inputs.events import at, core_event, emulator_event, plugin_event, pool_event, unique
from tests.support.inputs.pods import as_events, crashing_life, ended, pod, restarted, waiting
from tests.support.inputs.workloads import deployment
from tests.support.running.servers import Server
from tests.support.services.browser import behind_a_prefix, chromium

pytestmark = pytest.mark.system
PATIENCE_MS = 60_000
MARKUP = """<img src=x onerror="alert(1)">/%41&'日本"""
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("page"), "up", "--data-dir", "data")
    try:
        yield server.ready()
    finally:
        server.stop()


@pytest.fixture(scope="module")
def proxy(server):
    with behind_a_prefix(server) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def tab(browser):
    # Far from UTC, so that a time read or written in the browser's own zone would show.
    tab = browser.new_page(timezone_id="Asia/Kolkata")
    tab.set_default_timeout(PATIENCE_MS)
    tab.faults = []
    tab.on("pageerror", lambda error: tab.faults.append(error.stack))
    tab.on("dialog", lambda dialog: (tab.faults.append("a dialog opened"), dialog.dismiss()))
    tab.on("console", lambda line: "Content Security Policy" in line.text and tab.faults.append(line.text))
    return tab


@pytest.fixture
def page(tab, proxy):
    """Fails the test if a script throws, or the content policy has to refuse something."""
    proxy.mode, tab.faults = None, []
    tab.set_viewport_size({"width": 1100, "height": 700})
    yield tab
    tab.evaluate("location.hash = '#/none'")  # so that the next test starts with no data
    expect(tab).to_have_title(re.compile("Wrong address|Connection lost"))
    assert tab.faults == []


@pytest.fixture
def visit(page, proxy):
    return lambda view="", **params: page.goto(f"{proxy.url}/#/{view}?{urlencode(params)}")


def running_pipeline(engine, cores=2, **fields):
    steps = ((0, "Admitted"), (1, "Ready"))
    return [core_event(*step, core, engine, **fields) for core in range(cores) for step in steps]


def crash(second, engine, message="queue closed", core=1, **fields):
    return core_event(second, "RuntimeError", core, engine, error={"error_kind": "panic", "message": message}, **fields)


def failed_run(node, log="no camera frame"):
    steps = ((0, "queued"), (2, "scheduled"), (3, "initializing"), (10, "running"))
    end = plugin_event(40, "failed", "r1", node, reason="Error", return_code=3, error_log=log)
    return [*(plugin_event(*step, "r1", node) for step in steps), end]


def card(page, name):
    return page.get_by_role("article", name=name, exact=True)


def region(page, name):
    return page.get_by_role("region", name=name)


def link(within, name):
    return within.get_by_role("link", name=name, exact=True)


def rows(section):
    return section.locator("tbody tr")


def expect_connection(page, word):
    expect(page.locator(".connection")).to_contain_text(word)


def test_an_empty_install_gives_a_command_that_works(page, proxy):
    page.goto(f"{proxy.url}/")
    expect(page.get_by_role("heading", level=1)).to_have_text("No events yet")
    subprocess.run([*shlex.split(page.locator("pre").inner_text()), "--fail", "--noproxy", "*"], check=True)
    expect(page.get_by_role("heading", level=1)).to_contain_text("Nothing is wrong")
    expect(card(page, "Pipelines")).to_contain_text("1 ready")


def test_files_are_served_under_a_strict_policy_and_nothing_else_is(server):
    index, script = server.http.get("/"), server.http.get("/page/main.js")
    assert "default-src 'none'" in index.headers["content-security-policy"]
    assert "unsafe" not in index.headers["content-security-policy"]
    assert script.headers["content-type"].startswith("text/javascript")
    assert server.http.get("/page/main.js", headers={"if-none-match": script.headers["etag"]}).status_code == 304
    assert server.http.get("/page/%2E%2E/page.py").status_code == 404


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


def test_a_live_update_leaves_the_keyboard_where_it_was(page, visit, server):
    engine = unique("keys")
    server.post(*running_pipeline(f"{engine}a"), *running_pipeline(f"{engine}b"))
    visit("pipelines")
    page.get_by_label("Filter").press_sequentially(engine)
    names = page.get_by_role("heading", level=3)
    expect(names).to_have_text([f"{engine}a / g / p", f"{engine}b / g / p"])
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")

    server.post(crash(5, f"{engine}b"))
    expect(names).to_have_text([f"{engine}b / g / p", f"{engine}a / g / p"])
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"{engine}b / g / p")
    page.go_back()
    expect(page.get_by_label("Filter")).to_have_value(engine)


def test_the_time_control_takes_every_view_back(page, visit, server):
    name = unique("past")
    repair = [core_event(*step, 1, name) for step in ((100, "StartRequested"), (101, "Admitted"), (102, "Ready"))]
    server.post(*running_pipeline(name), crash(20, name), core_event(25, "Ready", 1, name), *repair)
    server.post(*failed_run(name))
    lease = [pool_event(*step, "holder", name) for step in ((5, "lease.granted"), (50, "lease.ended"))]
    server.post(pool_event(0, "pool.configured", namespace=name, capacity=2), *lease)
    visit("pipelines", q=name)
    expect(card(page, f"{name} / g / p")).to_contain_text("2 of 2 active cores")

    page.get_by_label("Time shown").fill("2024-05-01 10:00:30")
    page.keyboard.press("Enter")
    expect(card(page, f"{name} / g / p")).to_contain_text("Failed for 10s")
    page.reload()
    expect(page.get_by_role("status")).to_contain_text("as it was at 2024-05-01 10:00:30 UTC")
    link(page, f"{name} / g / p").click()
    expect(card(page, "Readiness")).to_contain_text("core 1 is Failed")
    expect(rows(region(page, "Events")).first).to_contain_text("flagged")
    for tab, then in (
        ("Overview", card(page, f"{name} / g / p")),
        ("Plugins", card(page, name).filter(has_text="running")),
        ("Runs", page.get_by_role("row", name=name).filter(has_text="running")),
        ("Pools", card(page, f"{name} / pool").filter(has_text="1 of 2 slots in use").filter(has_text="holder")),
        ("Findings", page.get_by_role("link", name=f"{name}/g/p/1 had an illegal event")),
    ):
        link(page.get_by_role("navigation"), tab).click()
        expect(then).to_be_visible()

    link(page.get_by_role("navigation"), "Pools").click()
    page.get_by_role("button", name="Forward 5m").click()
    expect(card(page, f"{name} / pool")).to_contain_text("0 of 2 slots in use")
    page.get_by_role("button", name="Now").click()
    expect_connection(page, "Live")
    assert "at=" not in page.url


def test_drilling_down_from_a_failing_plugin_to_its_log(page, visit, server):
    node = unique("drill")
    server.post(*failed_run(node))
    visit("plugins", q=node, show="failing")
    link(card(page, node), "Runs").click()
    link(page, "Look through all of history").click()
    link(page, f"{node} / p / r1").click()
    expect(region(page, "Failure")).to_contain_text("Exit code 3")
    expect(region(page, "Failure").locator("pre")).to_have_text("no camera frame")
    phases = ["queued.*2s", "scheduled.*1s", "initializing.*7s", "running.*30s", "failed"]
    expect(rows(region(page, "Phases"))).to_contain_text(list(map(re.compile, phases)))
    expect(rows(region(page, "Events"))).to_contain_text(["failed", "running", "initializing", "scheduled", "queued"])

    visit("entity", id=f"plugin.{node}.g.p.run.r1", at=at(5))
    expect(page.locator(".standing")).to_contain_text("initializing")
    expect(rows(region(page, "Phases")).last).to_contain_text("2s so far")
    expect(region(page, "Failure")).to_have_count(0)
    page.get_by_role("button", name="Back 5m").click()
    expect(page.get_by_role("main")).to_contain_text("It did not exist yet")


def test_a_pod_and_an_emulator_run_say_why_they_fail(page, visit, server):
    name = unique("why")
    looping = restarted(waiting("CrashLoopBackOff"), 4, ended(5, 9, 137, "OOMKilled"))
    server.post(*as_events(pod(1, "Running", [looping]), cluster=name))
    steps = (
        (0, "run.started", {}),
        (1, "avd.boot_started", {"avd": "1"}),
        (9, "avd.boot_failed", {"avd": "1", "message": "adb never answered"}),
        (10, "run.closed", {"outcome": "failed"}),
    )
    server.post(*(emulator_event(second, step, name, **fields) for second, step, fields in steps))
    visit()
    link(region(page, "Pods in trouble"), f"{name} / ns / p").click()
    expect(region(page, "Failure")).to_contain_text("Container app0: OOMKilled, exit code 137, after 4 restarts")
    expect(page.get_by_role("main")).to_contain_text("app0 exited 137 OOMKilled, restart 5")

    server.post(*as_events(deployment(), deployment(2, 50, image="app:2"), *crashing_life("u2"), cluster=name))
    visit("entity", id=f"workload.{name}.ns.Deployment.web.u-web")
    expect(page.get_by_role("main")).to_contain_text("image app:1 to app:2")
    link(page.get_by_role("row").filter(has_text="readiness probe failed"), "web-u2").click()
    expect(page.get_by_role("main")).to_contain_text("placed on n1")

    visit("runs", kind="emulator_run", show="failed", within="all")
    link(page, f"{name} / w").click()
    expect(region(page, "Phases").locator(".lane-name")).to_have_text(["Run", "Emulator"])
    region(page, "Related").get_by_role("listitem").filter(has_text="boot_failed").get_by_role("link").click()
    expect(region(page, "Failure")).to_contain_text("adb never answered")


def test_a_failure_of_microseconds_is_on_the_timeline_and_leads_to_its_verdict(page, visit, server):
    engine = unique("zoom")
    repair = [core_event(60.0004, name, 1, engine, sequence=n) for n, name in enumerate(["StartRequested", "Admitted"])]
    server.post(*running_pipeline(engine), crash(60.0002, engine), *repair, core_event(61, "Ready", 1, engine))
    visit("timeline", q=engine, at=at(120))
    link(page, f"{engine} / g / p").click()
    failure = page.get_by_role("link", name="Pipeline · Failed")
    expect(failure).to_be_visible()
    link(page, "5m").click()
    page.get_by_role("button", name="Zoom in").click()
    expect(page.locator("figcaption")).to_contain_text("2024-05-01 09:59:30 to 10:02:00 UTC")

    axis = page.locator(".axis").bounding_box()
    for seconds, act in ((50.5, page.mouse.down), (70.5, page.mouse.up)):
        page.mouse.move(axis["x"] + axis["width"] * (seconds + 30) / 150, axis["y"] + 40)
        act()
    expect(page.locator("figcaption")).to_contain_text("10:00:50 to 10:01:10 UTC")
    page.reload()
    expect(rows(region(page, "Time in each state")).nth(1)).to_have_text(re.compile(r"Core 0\s*(19\.9|20|19)s"))

    link(page, "Pipeline").focus()
    page.keyboard.press("ArrowRight")
    page.keyboard.press("ArrowRight")
    expect(failure).to_be_focused()
    page.keyboard.press("Enter")
    expect(card(page, "Readiness")).to_contain_text("core 1 is Failed")


def test_a_pools_timeline_has_a_lane_for_each_slot_in_use(page, visit, server):
    name = unique("slots")
    held = {"a": (0, 10), "b": (5, 30), "c": (12, 20)}
    events = [
        pool_event(second, step, lease, name)
        for lease, seconds in held.items()
        for second, step in zip(seconds, ("lease.granted", "lease.ended"), strict=True)
    ]
    server.post(pool_event(0, "pool.configured", namespace=name, capacity=2), *events)
    visit("timeline", namespace=name, workflow_id="pool", end=at(40), span=40_000)
    expect(page.get_by_role("group", name="Slot 1").locator(".bar")).to_have_text(["a", "c"])
    expect(page.get_by_role("group", name="Slot 2").locator(".bar")).to_have_text(["b"])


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


def test_markup_in_a_name_a_log_or_a_dead_letter_stays_text(page, visit, server):
    server.post(*running_pipeline(MARKUP), crash(5, MARKUP, MARKUP))
    server.post(*failed_run(MARKUP, log=f"<script>alert(2)</script>\n{MARKUP}"))

    def expect_as_text(where):
        expect(where).to_contain_text(MARKUP)
        expect(page.locator("main img, main script")).to_have_count(0)

    visit("pipelines", q="onerror")
    expect_as_text(page.locator(".error"))
    link(page, f"{MARKUP} / g / p").click()
    expect(card(page, "Readiness")).to_contain_text("core 1 is Failed")
    expect_as_text(region(page, "Events"))
    visit("timeline", node=MARKUP, at=at(60))
    page.get_by_role("link", name="r1 · failed").click()
    expect_as_text(region(page, "Failure").locator("pre"))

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


def test_a_wrong_address_says_what_is_wrong(page, visit):
    for view, params, why in (
        ("constructor", {}, "There is no view called “constructor”"),
        ("pools", {"at": "yesterday"}, "“yesterday” is not a time"),
        ("entity", {"id": "pipeline.never"}, "no entity has the id 'pipeline.never'"),
    ):
        visit(view, **params)
        expect(page.locator("body")).to_contain_text(why)


def test_no_view_is_wider_than_a_phone(page, visit, server):
    name = unique("narrow") + "x" * 100
    server.post(*running_pipeline(name), crash(5, name, "y" * 500))
    server.post(*failed_run(name))
    page.set_viewport_size({"width": 360, "height": 700})
    for view, params in (
        ("", {}),
        ("plugins", {}),
        ("runs", {"within": "all"}),
        ("timeline", {"node": name, "end": at(60)}),
        ("entity", {"id": f"pipeline.{name}.g.p"}),
    ):
        visit(view, **params)
        expect(page.get_by_role("main")).to_contain_text(name)
        expect_connection(page, "Live")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, view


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
