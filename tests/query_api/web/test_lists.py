"""The page's frame, its addresses and its lists."""

import pytest
from playwright.sync_api import expect

from tests.query_api.web.looking import card, expect_connection, link, region, rows
from tests.query_api.web.serving import MARKUP, crash, failed_run, running_pipeline
from tests.support.inputs.events import at, core_event, pool_event, unique

pytestmark = pytest.mark.system


def test_files_are_served_under_a_strict_policy_and_nothing_else_is(server):
    index, script = server.http.get("/"), server.http.get("/page/main.js")
    assert "default-src 'none'" in index.headers["content-security-policy"]
    assert "unsafe" not in index.headers["content-security-policy"]
    assert script.headers["content-type"].startswith("text/javascript")
    assert server.http.get("/page/main.js", headers={"if-none-match": script.headers["etag"]}).status_code == 304
    assert server.http.get("/page/%2E%2E/page.py").status_code == 404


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


def test_markup_in_a_name_or_a_log_stays_text(page, visit, server):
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
