"""An entity's page, and the timeline."""

import re

import pytest
from playwright.sync_api import expect

from tests.query_api.web.looking import card, link, region, rows
from tests.query_api.web.serving import crash, failed_run, running_pipeline
from tests.support.inputs.events import at, core_event, emulator_event, pool_event, unique
from tests.support.inputs.pods import as_events, crashing_life, ended, pod, restarted, waiting
from tests.support.inputs.workloads import deployment

pytestmark = pytest.mark.system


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
