"""The web page's tests run in headless Chromium against a real server, behind a proxy with a path prefix.

The files share one server, so a test keeps to names of its own (`unique`). A file that needs a server to itself
overrides `server` with a fixture of module scope that calls `serving`.
"""

from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.query_api.web.serving import serving
from tests.support.services.browser import behind_a_prefix, chromium

PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)


# Not for the session: while Playwright runs, no other test of the process can start an event loop.
@pytest.fixture(scope="package")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="package")
def server(browser, tmp_path_factory):
    with serving(tmp_path_factory.mktemp("page")) as server:
        yield server


@pytest.fixture(scope="module")
def proxy(server):
    with behind_a_prefix(server) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def context(browser):
    # Far from UTC, so that a time read or written in the browser's own zone would show.
    with browser.new_context(timezone_id="Asia/Kolkata", viewport={"width": 1100, "height": 700}) as context:
        context.set_default_timeout(PATIENCE_MS)
        yield context


@pytest.fixture
def page(context, proxy):
    """Fails the test on an error in a script or the console, a dialog, or a request to anywhere but the server."""
    proxy.mode, faults = None, []

    def note_error(line):
        # Chromium also logs each answer of the API that is not a success, such as the 503 of a verdict.
        is_an_answer = line.text.startswith("Failed to load resource") and "/api/v1/" in line.location["url"]
        if line.type == "error" and not is_an_answer:  # What the content policy refuses is among these.
            faults.append(f"{line.text} ({line.location['url']})")

    with context.new_page() as page:
        page.on("console", note_error)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("dialog", lambda dialog: (faults.append("a dialog opened"), dialog.dismiss()))
        page.on("request", lambda sent: sent.url.startswith(f"{proxy.url}/") or faults.append(f"asked for {sent.url}"))
        yield page
        assert faults == []


@pytest.fixture
def visit(page, proxy):
    return lambda view="", **params: page.goto(f"{proxy.url}/#/{view}?{urlencode(params)}")
