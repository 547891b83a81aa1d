"""The list that every kind has."""

import pytest
from playwright.sync_api import expect

from tests.query_api.web.looking import expect_accessible, expect_to_fit_a_phone, link, region, rows
from tests.query_api.web.serving import MARKUP, SHUT, crash, failed_run, running_pipeline
from tests.support.inputs.events import at, core_event, plugin_event, pool_event, unique

pytestmark = pytest.mark.system


def names(page):
    return page.locator("tbody .name")


def chips(page):
    return page.get_by_role("group", name="States").get_by_role("button")


def test_one_engines_unready_pipelines_are_two_clicks_away(page, visit, server):
    stem = unique("two")
    east, west = f"{stem}east" + "x" * 100, f"{stem}west"
    server.post(*(it for engine in (east, west) for name in "ab" for it in running_pipeline(engine, pipeline=name)))
    server.post(crash(5, east, "y" * 500, pipeline="b"), crash(6, west, pipeline="a"))
    visit("list", kind="pipeline", q=stem)
    expect(chips(page)).to_have_text(["✕Failed 2", "●RunningAll 2"])
    link(page, west).first.click()
    link(page, "Not ready").click()
    expect(names(page)).to_have_text(["a"])
    expect(chips(page)).to_have_text(["✕Failed 1"])
    for told in ("not ready", "1 Failed · 1 Running", "1 of 2 active cores", "Core 1: panic: queue closed"):
        expect(rows(page)).to_contain_text(told)
    expect_accessible(page)

    page.reload()
    expect(names(page)).to_have_text(["a"])
    page.go_back()
    expect(names(page)).to_have_text(["a", "b"])
    link(page, f"Remove the filter engine: {west}").click()
    expect(rows(page)).to_have_count(4)
    expect_to_fit_a_phone(page)


def test_the_server_pages_orders_and_counts(page, visit, server):
    node, sizes = unique("paged"), []
    runs = [f"r{number:03}" for number in range(120)]
    ends = {run: "completed" if number % 40 else "failed" for number, run in enumerate(runs)}
    server.post(*(plugin_event(number, ends[run], run, node) for number, run in enumerate(runs)))
    page.on("request", lambda sent: "kind=plugin_run" in sent.url and sizes.append(sent.url.partition("limit=")[2][:2]))
    visit("list", kind="plugin_run")
    page.get_by_label("Field to filter by").select_option("node")
    page.get_by_label("Its exact value").fill(node)
    page.keyboard.press("Enter")
    expect(names(page)).to_have_text(runs[:-51:-1])
    for step, span in (("Next", "51 to 100"), ("Next", "101 to 120"), ("Previous", "51 to 100")):
        page.get_by_role("button", name=step).first.click()
        expect(page.locator(".pager").first).to_contain_text(f"{span} of 120 plugin runs")
    page.reload()
    expect(names(page)).to_have_text(runs[-51:-101:-1])

    link(page, "Changed").click()
    expect(names(page)).to_have_text(runs[:50])
    expect(page.get_by_role("columnheader", name="Changed")).to_have_attribute("aria-sort", "ascending")
    chips(page).filter(has_text="failed 3").click()
    expect(names(page)).to_have_text(runs[::40])
    expect(chips(page)).to_have_text(["✕failed 3", "✓completed 117"])
    link(page, "Open").click()
    expect(page.get_by_role("main")).to_contain_text("No plugin runs match")
    assert set(sizes) == {"50", "1"}


def test_a_live_update_leaves_the_keyboard_where_it_was(page, visit, server):
    engine = unique("keys")
    server.post(*running_pipeline(engine, pipeline="a"), *running_pipeline(engine, pipeline="b"))
    visit("list", kind="pipeline")
    page.get_by_label("Search pipelines").press_sequentially(engine)
    expect(names(page)).to_have_text(["b", "a"])
    link(page, "First seen").focus()
    page.keyboard.press("Tab")

    server.post(crash(5, engine, pipeline="a"))
    expect(names(page)).to_have_text(["a", "b"])
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"{engine} / g / b")
    page.go_back()
    expect(page.get_by_label("Search pipelines")).to_have_value(engine)


def test_the_time_control_takes_every_list_back(page, visit, server):
    name = unique("past")
    repair = [core_event(*step, 1, name) for step in ((100, "StartRequested"), (101, "Admitted"), (102, "Ready"))]
    server.post(*running_pipeline(name), crash(20, name), *repair)
    server.post(*failed_run(name))
    lease = [pool_event(*step, "holder", name) for step in ((5, "lease.granted"), (50, "lease.ended"))]
    server.post(pool_event(0, "pool.configured", namespace=name, capacity=2), *lease)
    row, menu = page.get_by_role("row", name=name), page.get_by_role("navigation", name="Views", exact=True)
    visit("list", kind="plugin", q=name)
    link(page, "Failing").click()
    expect(row).to_contain_text("1 failed")
    link(row, "Runs").click()
    expect(row).to_contain_text("40sno camera frame")

    page.get_by_label("Time shown").fill("2024-05-01 10:00:30")
    page.keyboard.press("Enter")
    expect(row).to_contain_text("running")
    for kind, then in (("Pipelines", "1 Failed · 1 Running"), ("Pools", "1 of 2 slots in use")):
        link(menu, kind).click()
        page.get_by_label(f"Search {kind}").fill(name)
        expect(row).to_contain_text(then)
    expect(link(row, "holder")).to_be_visible()
    page.get_by_role("button", name="Forward 5m").click()
    expect(row).to_contain_text("0 of 2 slots in use")
    page.get_by_role("button", name="Now").click()
    expect(page.locator(".connection")).not_to_contain_text("Past")
    assert "at=" not in page.url


def test_a_declared_kind_is_listed_and_its_values_stay_text(page, visit, server):
    stem = unique("gate")
    events = [(f"{stem}a {MARKUP}", SHUT, MARKUP), (f"{stem}b", "open", "fine")]
    server.post_to("gate", *(dict(zip(("gate", "type", "outcome"), it, strict=True), time=at(0)) for it in events))
    visit("list", kind="gate", q=stem, order="name")
    expect(names(page)).to_have_text([f"{stem}a {MARKUP}", f"{stem}b"])
    for narrow in (chips(page).filter(has_text=SHUT), link(page, "Not ready"), link(page, MARKUP)):
        narrow.click()
        expect(names(page)).to_have_text([f"{stem}a {MARKUP}"])
        page.go_back()
        expect(rows(page)).to_have_count(2)
    page.go_forward()
    expect(link(page, f"Remove the filter outcome: {MARKUP}")).to_be_visible()
    expect(rows(page)).to_have_count(1)
    expect(page.locator("main img, main b")).to_have_count(0)
    expect_accessible(page)
    expect_to_fit_a_phone(page)


def test_a_declared_kind_has_the_tones_of_its_declaration(page, visit, server):
    store = unique("store")
    tills = ({"time": at(0), "type": it, "store": store, "till": it} for it in ("online", "offline"))
    server.post_to("store", *tills)
    visit("list", kind="store_till", store=store)
    expect(chips(page)).to_have_text(["✕offline 1", "●online 1"])
    expect(link(page, f"{store} / offline")).to_be_visible()


def test_a_state_may_have_a_comma_or_be_very_long(page, visit, server):
    name, states = unique("odd"), ["paid, not sent", "w" * 250, "lost"]
    notes = [{"time": at(0), "type": state, "note_id": f"{name}-{n}"} for n, state in enumerate(states)]
    server.post_to("note", *notes)
    visit("list", kind="note", q=name)
    for count, state in enumerate(states[:2], 1):
        chip = page.get_by_role("button", name=state)
        chip.click()
        expect(chip).to_have_attribute("aria-pressed", "true")
        expect(rows(page)).to_have_count(count)
        expect(page.locator(".pager").first).to_contain_text(f"{count} note")
    link(page, f"{name}-1").click()
    expect(region(page, "Time in each state")).to_contain_text(states[1])
    expect_to_fit_a_phone(page)
