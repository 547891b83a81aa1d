"""The commands that the page offers for findings and dead letters do what it says, when pasted into a shell."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.query_api.web.looking import expect_accessible, expect_to_fit_a_phone, link, region
from tests.query_api.web.pasting import HOSTILE, copied, offered, paste
from tests.query_api.web.serving import MARKUP, serving
from tests.support.inputs.events import at, avro, core_event, plugin_event, unique
from tests.support.running.servers import Kafka, until

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def kafka(broker):
    return Kafka(broker, unique("page"))


@pytest.fixture(scope="module")
def server(browser, kafka, tmp_path_factory):
    with serving(tmp_path_factory.mktemp("commands"), flags=kafka.flags) as server:
        yield server


def letter_card(page, visit, server, cause):
    until(lambda: server.items("dead-letters", cause=cause), "the dead letter")
    visit("dead-letters", q=cause)
    expect(page.locator(".letter")).to_contain_text([cause])
    return page.locator(".letter")


def test_a_record_under_the_wrong_name_is_redriven_under_the_right_one(page, visit, server, kafka, tmp_path):
    kafka.send({"time": at(1.000000001), "type": "delivered", "lifecycle": "order", "names": {"id": HOSTILE}})
    letter = letter_card(page, visit, server, "is not one of the")
    assert copied(page, letter, "Faulty field") == "names"
    assert json.loads(copied(page, letter, "Example")) == {"order_id": HOSTILE}
    expect_accessible(page)
    expect_to_fit_a_phone(page)
    paste(copied(page, letter, "Redrive corrected"), tmp_path)
    [order] = server.items("entities", kind="order", order_id=HOSTILE)
    assert (order["state"], order["since"]) == ("delivered", at(1.000000001))
    assert server.items("dead-letters") == []


def test_bytes_that_are_no_record_are_dropped_also_where_there_is_no_clipboard(page, visit, server, kafka, tmp_path):
    kafka.send_bytes("pipeline", [avro(core_event(0, "Ready"))[5:]])
    # Chromium leaves it out on plain http from any host but this one.
    page.add_init_script("delete Navigator.prototype.clipboard")
    letter = letter_card(page, visit, server, "bare Avro")
    expect(letter).to_contain_text(re.compile("no field can be named.*--body event.json"))
    letter.get_by_role("button", name="Copy: Drop").click()
    expect(letter).to_contain_text(re.compile("Copied|Selected"))
    paste(page.evaluate("String(getSelection())"), tmp_path)
    assert server.items("dead-letters") == []


def test_a_conflict_over_http_is_on_the_overview_and_its_markup_stays_text(page, visit, server, tmp_path):
    twin = {"node": "twin", "event_id": HOSTILE, "message": MARKUP}
    server.post(*(plugin_event(1.000000001, name, **twin) for name in ("queued", "running")))
    visit("dead-letters", at=at(0))
    expect(page.get_by_role("main")).to_contain_text("No dead letter that still waits had arrived by then.")
    visit()
    link(page, "1 record could not be used").click()
    page.get_by_text("Content", exact=True).click()
    expect(page.locator("pre")).to_contain_text(re.compile('"time": 1714557601000000001,.*<img src=x', re.DOTALL))
    expect(page.locator("main img")).to_have_count(0)
    expect(offered(page, "Faulty field")).to_have_text("event_id")
    paste(copied(page, page, "Redrive corrected"), tmp_path)
    assert {each["type"] for each in server.items("events", node="twin")} == {"queued", "running"}


def test_a_finding_is_silenced_alone_and_the_silence_is_lifted(page, visit, server, tmp_path):
    name = f"{HOSTILE}{MARKUP}"
    server.post_to("order", *({"time": at(0), "type": "paid", "order_id": it} for it in (name, "other")))
    visit("findings", rule="stuck", order_id=name)  # as an alert links to it
    expect(page.locator(".finding")).to_have_count(1)
    paste(copied(page, page, "Silence"), tmp_path)
    assert [each["order_id"] for each in server.items("findings", silenced=True)] == [name]

    visit()
    expect(page.get_by_role("heading", level=1)).to_contain_text("1 problem")
    page.get_by_text("1 silenced").click()
    link(page, "See the silences in force").click()
    expect(page.locator(".finding")).to_contain_text(["order other", re.compile("Silenced until.*looking into it")])
    expect(region(page, "Silences in force")).to_contain_text("rule stuck")
    expect_accessible(page)
    expect_to_fit_a_phone(page)
    paste(copied(page, page, "Lift"), tmp_path)
    assert server.items("silences") == []
