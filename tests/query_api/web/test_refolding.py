"""What the page says while streams are folded again under a changed declaration."""

import sys

import pytest
from playwright.sync_api import expect

from tests.query_api.web.looking import expect_accessible, expect_connection
from tests.query_api.web.serving import serving
from tests.support.inputs.events import at

pytestmark = pytest.mark.system
HOLDING = [sys.executable, "-m", "tests.support.running.held_refolds"]


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    folder, door = tmp_path_factory.mktemp("refolding"), {"name": "door", "names": ["door"]}
    with serving(folder, {**door, "states": ["open"]}) as server:
        server.post_to("door", *({"time": at(0), "type": "shut", "door": name} for name in "abc"))
    (folder / "hold").touch()
    with serving(folder, {**door, "states": ["open", "shut"]}, program=HOLDING) as server:
        yield server


def test_a_refold_shows_its_progress_until_it_is_done(page, visit, server):
    visit()
    expect(page.get_by_role("status")).to_contain_text("Refolding door: its rules have changed, and 0 of 3 streams")
    expect(page.get_by_role("progressbar")).to_have_attribute("max", "3")
    expect_connection(page, "Refolding")
    expect(page.get_by_role("heading", level=1)).to_contain_text("not all can be seen")
    expect_accessible(page)
    (server.folder / "hold").unlink()
    expect(page.get_by_role("main")).to_contain_text("3 shut")
    expect_connection(page, "Live")
