"""The web page on declared kinds, in headless Chromium against a real server."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.inputs.events import at
from tests.support.running.servers import Server
from tests.support.services.browser import chromium

pytestmark = pytest.mark.system
expect.set_options(timeout=60_000)
SHUT = "<b>shut"
GATE = {
    "name": "gate",
    "names": ["gate"],
    "fields": ["outcome"],
    "states": ["open", SHUT],
    "probes": {"ready_if": ["open"]},
}


def test_it_shows_what_is_not_ready_and_how_it_stood_before(tmp_path):
    (tmp_path / "gates.yaml").write_text(json.dumps({"lifecycles": [GATE]}))
    server = Server(tmp_path, "up", "--data-dir", "data", "--config", "gates.yaml")
    try:
        events = [{"time": at(60 * n), "type": it, "gate": "g", "outcome": "x"} for n, it in enumerate(["open", SHUT])]
        server.ready().http.post("/api/v1/events/gate?wait=true", json=events)
        with chromium() as browser:
            page, faults = browser.new_page(), []
            page.on("pageerror", lambda error: faults.append(error.stack))
            page.goto(server.url)
            expect(page.locator("h1")).to_contain_text("1 of gate not ready")
            page.get_by_role("link", name="gate.g").click()
            expect(page.locator(".standing")).to_contain_text(SHUT)
            page.goto(f"{server.url}/#/entity?id=gate.g&at={at(30)}")
            expect(page.locator(".standing")).to_contain_text("open")
            assert faults == []
    finally:
        server.stop()
