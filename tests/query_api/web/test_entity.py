"""An entity's page: its lanes, outages, availability, events and range."""

import re
import time

import pytest
from playwright.sync_api import expect

from schemas.times import HOUR, format_time
from tests.query_api.web.looking import card, expect_accessible, expect_to_fit_a_phone, link, region, rows
from tests.query_api.web.serving import SHUT, crash, failed_run, running_pipeline
from tests.support.inputs.events import at, core_event, plugin_event, pool_event, unique
from tests.support.inputs.pods import as_events, condition, crashing_life
from tests.support.inputs.workloads import deployment, job

pytestmark = pytest.mark.system


def group(page, name):
    return page.get_by_role("group", name=name, exact=True)


def events(page):
    return region(page, "Events").get_by_role("listitem")


def expect_cells(section, *wanted):
    """The first cells of each row."""
    expect(rows(section)).to_have_text([re.compile("^" + r"\W*".join(["", *map(re.escape, row)])) for row in wanted])


def expect_range(page, start, end):
    expect(page.get_by_label("From, in UTC")).to_have_value(f"2024-05-01 {start}")
    expect(page.get_by_label("To, in UTC")).to_have_value(f"2024-05-01 {end}")


def repair(second, engine):
    steps = ((-2, "StartRequested"), (-1, "Admitted"), (0, "Ready"))
    return [core_event(second + offset, step, 1, engine) for offset, step in steps]


@pytest.fixture(scope="module")
def troubled(server):
    """The address of the 1,000 seconds in which a pipeline was not ready for 30 and then for 95."""
    engine = unique("outages")
    server.post(
        *running_pipeline(engine), crash(200, engine), *repair(230, engine), crash(600, engine), *repair(695, engine)
    )
    return {"id": f"pipeline.{engine}.g.p", "from": at(100), "to": at(1100)}


def test_a_pipeline_tells_how_long_it_was_not_ready(page, visit, troubled):
    visit("entity", **troubled)
    expect(page.locator(".lane-name")).to_have_text(["Readiness", "Liveness", "State", "Core 0", "Core 1"])
    expect(group(page, "Not ready")).to_have_text("Not ready2m 5s2 outages, the longest 1m 35s")
    expect(group(page, "Available")).to_have_text("Available87.5%No objective is set")
    outages = region(page, "Outages")
    expect_cells(outages, ("2024-05-01 10:10:00", "1m 35s", "QuorumNotMet"), ("2024-05-01 10:03:20", "30s", "Quorum"))
    expect(outages).to_contain_text("Together they take 2m 5s")
    expect(rows(region(page, "Time in each state")).filter(has_text="Failed")).to_contain_text("2m 1s12.1%2")
    axis, bar = (each.bounding_box() for each in (page.locator(".axis"), group(page, "Readiness").locator(".bad").last))
    assert [(bar["x"] - axis["x"]) / axis["width"], bar["width"] / axis["width"]] == pytest.approx([0.5, 0.095], 0.01)

    crashed = events(page).filter(has_text="queue closed").first
    expect(crashed).to_contain_text("Core 1 went from Running to ✕Failed because of RuntimeError")
    expect(crashed.get_by_text("panic")).to_be_hidden()
    crashed.locator("summary").click()
    expect(crashed.get_by_text("panic")).to_be_visible()
    expect_accessible(page)
    expect_to_fit_a_phone(page)

    link(page, "Liveness").click()
    expect(group(page, "Not live")).to_have_text("Not live0sNo outage")
    page.go_back()
    link(outages, "See that moment").first.click()
    expect(card(page, "Readiness")).to_contain_text("Core 1 is Failed: panic: queue closed")


def test_dragging_zooms_the_whole_page_and_back_undoes_it(page, visit, troubled):
    visit("entity", **troubled)
    expect(events(page)).to_have_count(8)
    track = group(page, "Readiness").locator(".track")
    track.scroll_into_view_if_needed()
    box = track.bounding_box()
    for share, act in ((0.4, page.mouse.down), (0.8, page.mouse.up)):
        page.mouse.move(box["x"] + box["width"] * share, box["y"] + box["height"] / 2)
        act()
    for _ in range(2):
        # A pixel is about a second.
        expect(page.get_by_label("From, in UTC")).to_have_value(re.compile("10:08:(1[89]|2[01])"))
        expect(group(page, "Not ready")).to_have_text("Not ready1m 35s1 outage")
        expect(events(page)).to_have_count(4)
        page.reload()
    page.go_back()
    expect_range(page, "10:01:40", "10:18:20")

    link(region(page, "Outages"), "2024-05-01 10:03:20").click()
    expect_range(page, "10:03:18", "10:03:51")
    expect(group(page, "Not ready")).to_have_text("Not ready30s1 outage")


def test_a_finger_zooms_too(page, visit, troubled):
    page.set_viewport_size({"width": 390, "height": 800})
    visit("entity", **troubled)
    expect(events(page)).to_have_count(8)
    track = group(page, "Core 0").locator(".track")
    track.scroll_into_view_if_needed()
    box, screen = track.bounding_box(), page.context.new_cdp_session(page)
    for step, shares in (("Start", [0.02]), ("Move", [0.15]), ("Move", [0.4]), ("End", [])):
        points = [{"x": box["x"] + box["width"] * share, "y": box["y"] + box["height"] / 2} for share in shares]
        screen.send("Input.dispatchTouchEvent", {"type": f"touch{step}", "touchPoints": points})
    expect(group(page, "Not ready")).to_have_text("Not ready30s1 outage")


def test_the_keyboard_sets_the_range_and_an_outage_is_cut_at_its_edges(page, visit, troubled):
    visit("entity", **troubled)
    page.get_by_role("button", name="Zoom in").press("Enter")
    expect_range(page, "10:05:50", "10:14:10")
    page.get_by_role("button", name="Earlier").press("Enter")
    expect_range(page, "10:01:40", "10:10:00")
    expect(group(page, "Not ready")).to_have_text("Not ready30s1 outage")
    for label, typed in (("From, in UTC", "2024-05-01 10:03:40"), ("To, in UTC", "2024-05-01 10:10:20")):
        page.get_by_label(label).fill(typed)
        page.keyboard.press("Enter")
    cut = ("2024-05-01 10:10:00", "20s, ended later"), ("2024-05-01 10:03:20", "10s, began earlier")
    expect_cells(region(page, "Outages"), *cut)
    expect(group(page, "Available")).to_contain_text("92.5%")

    group(page, "Readiness").locator(".lane-name").focus()
    for key in ("ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect_range(page, "10:03:18", "10:03:51")

    page.get_by_label("From, in UTC").fill("2025-01-01")
    page.keyboard.press("Enter")
    assert page.get_by_label("From, in UTC").evaluate("field => field.validationMessage").startswith("The start must")
    visit("entity", id=troubled["id"], to=at(0), **{"from": at(9)})
    expect(group(page, "Range")).to_contain_text("The range in the address cannot be shown")


def test_a_declared_kind_is_held_to_its_objective(page, visit, server):
    gate = unique("gate")
    moves = ((0, "open"), (100, SHUT), (140, "open"))
    server.post_to("gate", *({"time": at(second), "type": state, "gate": gate} for second, state in moves))
    visit("entity", id=f"gate.{gate}", to=at(1000), **{"from": at(0)})
    expect(group(page, "Available")).to_contain_text("96%Meets the objective of 90%")
    expect(group(page, "Error budget")).to_contain_text("60% left90% allows 1m 40s in this range")
    expect(events(page).nth(1)).to_contain_text(re.compile(f"The gate went from open to .{SHUT}"))
    visit("entity", id=f"gate.{gate}", to=at(200), **{"from": at(0)})
    expect(group(page, "Available")).to_contain_text("80%Misses the objective of 90%")
    expect(group(page, "Error budget")).to_contain_text("20s over")
    expect_accessible(page)


def test_unknown_time_is_neither_up_nor_down(page, visit, server):
    engine = unique("blind")
    beat = {"type": "Heartbeat", "engine": engine, "source": "collector"}
    beats = {**beat, "time": at(0), "ttl": 300}, {**beat, "time": at(700), "ttl": 2**31 - 1}
    server.post(*running_pipeline(engine), *beats, crash(800, engine), *repair(850, engine))
    visit("entity", id=f"pipeline.{engine}.g.p", to=at(1000), **{"from": at(100)})
    expect(group(page, "Unknown")).to_contain_text("6m 40s")
    expect(group(page, "Available")).to_contain_text("90%")
    expect_cells(region(page, "Outages"), ("2024-05-01 10:13:20", "50s"))
    expect(page.get_by_role("link", name="Readiness · unknown, was ready")).to_be_visible()


def test_an_old_pipeline_that_fails_now_shows_its_last_day_as_it_goes_on(page, visit, server):
    engine = unique("now")
    server.post(*running_pipeline(engine))
    visit("entity", id=f"pipeline.{engine}.g.p")
    expect(link(page, "Its life")).to_have_attribute("aria-current", "true")
    server.post({**crash(0, engine), "time": format_time(time.time_ns() - 5 * HOUR // 2)})
    expect(link(page, "24h")).to_have_attribute("aria-current", "true")
    expect(rows(region(page, "Outages"))).to_contain_text([re.compile(r"2h 3\dm, still going")])
    link(page, "1h").click()
    expect(rows(region(page, "Outages"))).to_contain_text(["1h, began earlier, still going"])
    expect(region(page, "Events")).to_contain_text("Nothing was reported in this range")


def test_a_failure_of_microseconds_shows_in_a_range_of_years(page, visit, server):
    engine = unique("brief")
    steps = ["StartRequested", "Admitted", "Ready"]
    mended = [core_event(60.0004, step, 1, engine, sequence=n) for n, step in enumerate(steps)]
    server.post(*running_pipeline(engine), crash(60.0002, engine), *mended)
    visit("entity", id=f"pipeline.{engine}.g.p")
    expect(page.get_by_role("link", name="Core 1 · Failed")).to_be_visible()
    expect_cells(region(page, "Outages"), ("2024-05-01 10:01:00", "<1ms"), ("2024-05-01 10:00:00", "1s"))
    expect(group(page, "Available")).to_contain_text("99.999%")


def test_a_run_that_ended_long_ago_shows_its_life_and_its_log(page, visit, server):
    node = unique("life")
    server.post(*failed_run(node))
    visit("entity", id=f"plugin.{node}.g.p.run.r1")
    expect_range(page, "09:59:58", "10:00:42")
    expect(region(page, "Failure")).to_contain_text("Exit code 3")
    expect(region(page, "Failure").locator("pre")).to_have_text("no camera frame")
    phases = ("queued", "2s"), ("scheduled", "1s"), ("initializing", "7s"), ("running", "30s", "75%"), ("failed",)
    expect_cells(region(page, "Time in each state"), *phases)
    expect(events(page).first).to_contain_text("The plugin run went from running to ✕failed because of Error")
    expect(region(page, "Availability")).to_have_count(0)
    expect_accessible(page)

    visit("entity", id=f"plugin.{node}.g.p.run.r1", at=at(5))
    expect(page.locator(".standing")).to_contain_text("initializing")
    expect(page.get_by_role("link", name="initializing · 2s so far")).to_be_visible()
    expect(events(page)).to_have_count(3)
    expect(region(page, "Failure")).to_have_count(0)
    visit("entity", id=f"plugin.{node}.g.p.run.r1", at=at(-5))
    expect(page.get_by_role("main")).to_contain_text("It did not exist yet")


def test_a_plugin_shows_its_finding_and_pages_through_its_events(page, visit, server):
    node = unique("paged")
    steps = [(10 * n + lag, step, f"r{n}") for n in range(15) for lag, step in ((0, "queued"), (5, "failed"))]
    server.post(*(plugin_event(*step, node) for step in steps))
    visit("entity", id=f"plugin.{node}.g.p")
    expect(region(page, "Findings")).to_contain_text("has failed 15 times in a row")
    expect(page.locator(".lane-name")).to_have_text(["State", "Runs"])
    expect(events(page)).to_have_count(25)
    expect(events(page).first).to_contain_text("Run r14 went from queued")
    link(page, "Older events").click()
    expect(events(page)).to_have_count(5)
    expect(events(page).last).to_contain_text("Run r0 began as")
    link(page, "Zoom to these events").click()
    expect_range(page, "09:59:59", "10:00:21")
    expect(link(page, "Latest events")).to_have_count(0)


def test_a_workload_has_its_pods_troubles_under_its_verdict_and_a_job_has_no_verdict(page, visit, server):
    cluster = unique("shop")
    down = deployment(2, 200, readyReplicas=2, conditions=[condition("Available", 200, "False")])
    up = deployment(3, 260, image="app:2", conditions=[condition("Available", 260)])
    server.post(*as_events(deployment(), down, up, *crashing_life("u2"), job(), cluster=cluster))
    visit("entity", id=f"workload.{cluster}.ns.Deployment.web.u-web", to=at(400), **{"from": at(0)})
    expect(page.locator(".lane-name")).to_have_text(["Readiness", "Liveness", "State", "web-u2"])
    expect_cells(region(page, "Outages"), ("2024-05-01 10:03:20", "1m", "Unavailable"))
    expect(page.get_by_role("link", name="web-u2 · CrashLoopBackOff")).to_be_visible()
    expect(region(page, "Events")).to_contain_text("image app:1 to app:2")
    expect_accessible(page)
    link(events(page).filter(has_text="readiness probe failed"), "Pod web-u2").click()
    expect(region(page, "Events")).to_contain_text("placed on n1")

    visit("entity", id=f"workload.{cluster}.ns.Job.report.u-report")
    expect(page.locator(".lane-name")).to_have_text(["State"])
    expect(region(page, "Availability")).to_have_count(0)
    visit("list", kind="workload", cluster=cluster, closed="false", order="name")
    expect(page.locator("td[data-title=Readiness]")).to_have_text(["●ready", ""])


def test_a_pool_has_a_lane_for_each_slot_in_use(page, visit, server):
    name = unique("slots")
    held = {"a": (0, 10), "b": (5, 30), "c": (12, 20)}
    leases = [
        pool_event(second, step, lease, name)
        for lease, seconds in held.items()
        for second, step in zip(seconds, ("lease.granted", "lease.ended"), strict=True)
    ]
    server.post(pool_event(0, "pool.configured", namespace=name, capacity=2), *leases)
    visit("entity", id=f"pool.{name}.pool", to=at(40), **{"from": at(0)})
    expect(group(page, "Slot 1").locator(".bar")).to_have_text(["a", "c"])
    expect(group(page, "Slot 2").locator(".bar")).to_have_text(["b"])


def test_of_many_members_those_with_trouble_are_drawn_first(page, visit, server):
    engine = unique("many")
    server.post(*running_pipeline(engine, 20), crash(5, engine, core=19))
    visit("entity", id=f"pipeline.{engine}.g.p")
    expect(page.locator(".lane-name").nth(3)).to_have_text("Core 19")
    expect(page.locator(".lane")).to_have_count(3 + 16)
    link(region(page, "History"), "Show more").click()
    expect(page.locator(".lane")).to_have_count(3 + 20)
