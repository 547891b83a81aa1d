"""The page's frame: its files, its addresses, the navigation and the search."""

import re

import pytest
from playwright.sync_api import expect

from tests.query_api.web.looking import PHONE, expect_accessible, expect_to_fit_a_phone, link, region, rows
from tests.query_api.web.serving import MARKUP, crash, failed_run, running_pipeline
from tests.support.inputs.events import at, unique

pytestmark = pytest.mark.system


def test_files_are_served_under_a_strict_policy_and_nothing_else_is(server):
    index, script = server.http.get("/"), server.http.get("/page/main.js")
    assert "default-src 'none'" in index.headers["content-security-policy"]
    assert "unsafe" not in index.headers["content-security-policy"]
    assert script.headers["content-type"].startswith("text/javascript")
    assert server.http.get("/page/main.js", headers={"if-none-match": script.headers["etag"]}).status_code == 304
    assert server.http.get("/page/%2E%2E/page.py").status_code == 404


def test_a_wrong_address_says_what_is_wrong(page, visit):
    for view, params, why in (
        ("constructor", {}, "There is no view called “constructor”"),
        ("list", {"kind": "toString"}, "There is no kind called “toString”"),
        ("list", {"kind": "pool", "at": "yesterday"}, "“yesterday” is not a time"),
        ("entity", {"id": "pipeline.never"}, "no entity has the id 'pipeline.never'"),
        ("", {"at": "2026-02-31T00:00:00Z"}, "“2026-02-31T00:00:00Z” is not a time"),
        ("time", {"kind": "pipeline", "grup": "x"}, re.compile("Could not be read.*grup")),
        ("timeline", {"kind": "pipeline", "pipelin": "x"}, re.compile("Could not be read.*pipelin\\b")),
        ("list", {"kind": "pipeline", "engin": "x"}, "Could not be read"),
    ):
        visit(view, **params)
        expect(page.locator("body")).to_contain_text(why)
    link(page, "Remove the filter engin: x").click()
    expect(page.locator("body")).not_to_contain_text("Could not be read")


def test_a_kind_joins_the_menu_when_it_gets_data(page, visit, server):
    visit("list", kind="unused_thing")
    menu = page.get_by_role("navigation", name="Views", exact=True)
    expect(page.get_by_role("main")).to_contain_text("There are no unused things yet")
    expect(link(menu, "Unused things")).to_be_hidden()
    menu.get_by_text("No data yet").click()
    expect(link(menu.locator("details"), "Unused things")).to_be_visible()

    server.post_to("unused_thing", {"time": at(0), "type": "new", "thing": "first"})
    expect(link(menu.get_by_role("list", name="Declared"), "Unused things")).to_have_attribute("aria-current", "page")

    page.set_viewport_size(PHONE)
    expect(menu).to_be_hidden()
    page.get_by_role("button", name="Menu").press("Enter")
    expect(link(menu, "Overview")).to_be_focused()
    expect_to_fit_a_phone(page)
    expect_accessible(page)
    link(menu, "Dead letters").press("Enter")
    expect(menu).to_be_hidden()
    expect(page.get_by_role("main")).to_be_focused()


def test_one_box_finds_a_part_of_a_name_or_of_an_error(page, visit, server):
    name, cause = unique("sought"), unique("cause")
    server.post(*(each for number in range(7) for each in running_pipeline(f"{name}-{number}", cores=1)))
    server.post(crash(5, f"{name}-3", f"queue {cause} closed", core=0))
    server.post(*failed_run(unique("node"), log=f"starting\n{'padding ' * 50}{cause.upper()} {MARKUP}\nbye"))
    visit("list", kind="host")
    expect(page.get_by_role("heading", level=1)).to_have_text("Hosts")
    page.keyboard.press("/")
    page.keyboard.type(name[2:])
    pipelines, box = region(page, "Pipelines"), page.get_by_label("Search everything")
    expect(pipelines.locator("mark")).to_have_text([name[2:]] * 5)
    expect(pipelines.get_by_role("listitem").first).to_contain_text(f"{name}-3 / g / p")
    link(pipelines, "List all 7 pipelines").click()
    expect(rows(page)).to_have_count(7)
    expect(box).to_have_value("")
    page.go_back()
    expect(box).to_have_value(name[2:])

    box.fill(f"{cause} (")
    expect(page.get_by_role("main")).to_contain_text(f"1 match for “{cause} (”")
    box.fill(cause)
    expect(page.get_by_role("heading", level=2)).to_have_text(["Cores 1", "Plugin runs 1"])
    said = region(page, "Plugin runs").locator(".said")
    expect(said).to_have_text(re.compile(f"^….{{60}}{cause.upper()} <img"))
    expect(said).to_contain_text(MARKUP)
    expect(page.locator("main img")).to_have_count(0)
    expect_accessible(page)
    expect_to_fit_a_phone(page)
    box.press("Enter")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"{name}-3 / g / p / 0")

    visit("search", q=cause, at=at(4))
    expect(page.get_by_role("main")).to_contain_text("Nothing matches")
    for _ in range(3):  # However much was typed, it was one step.
        page.go_back()
    expect(page.get_by_role("heading", level=1)).to_have_text("Hosts")


def test_enter_leads_to_the_first_match_also_before_the_answer_has_come(page, visit, server):
    name, held = unique("hasty"), []
    server.post(*running_pipeline(name, cores=1))
    page.route("**/entities/search?*", lambda route: held.append(route))
    visit("list", kind="host")
    box = page.get_by_label("Search everything")
    with page.expect_request("**/entities/search?*"):
        box.fill(name)
    box.press("Enter")
    expect(box).to_be_focused()
    held[0].continue_()
    expect(region(page, "Pipelines").get_by_role("link").first).to_be_focused()


def test_a_kinds_tabs_keep_the_range_and_the_search(page, visit):
    visit("time", kind="pipeline", engine="e", **{"from": "-7d"})
    link(page, "Timeline").click()
    expect(page).to_have_url(re.compile(r"#/timeline\?kind=pipeline&engine=e&from=-7d$"))
    page.get_by_label("Filter", exact=True).fill("logs")
    link(page, "List").click()
    expect(page).to_have_url(re.compile(r"#/list\?kind=pipeline&engine=e&q=logs$"))
