"""Find parts of the page as a screen reader does, and check that everyone can use what is drawn."""

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

PHONE = {"width": 390, "height": 800}


def expect_accessible(page):
    """axe-core finds no fault in what is drawn now, in light or in dark. Wait for the content first."""
    # Preloading would copy the stylesheets into the page, which its content policy refuses.
    options = {"resultTypes": ["violations"], "preload": False}
    for scheme, only in (("dark", {"runOnly": ["color-contrast", "link-in-text-block"]}), ("light", {})):
        page.emulate_media(color_scheme=scheme)
        faults = [
            f"{scheme}, {rule['id']}: {node['html']}\n{node['failureSummary']}"
            for rule in Axe().run(page, options=options | only).response["violations"]
            for node in rule["nodes"]
        ]
        assert not faults, "\n\n".join(faults)


def expect_to_fit_a_phone(page):
    before = page.viewport_size
    page.set_viewport_size(PHONE)
    width = page.evaluate("document.documentElement.scrollWidth")
    assert width <= PHONE["width"], f"the page is {width} px wide"
    page.set_viewport_size(before)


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
