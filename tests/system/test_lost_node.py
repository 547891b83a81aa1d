"""A lost node with 40 pods, from a real server to the terminal, a webhook and Chromium."""

import json
import time

import pytest
from playwright.sync_api import expect

from schemas.times import SECOND
from tests.support.inputs.clusters import LostNode, a_deployment, a_node, events
from tests.support.inputs.events import START, at
from tests.support.running.in_process import client_command
from tests.support.running.servers import Server, until
from tests.support.services.browser import chromium
from tests.support.services.receivers import webhook

pytestmark = pytest.mark.system


def now():
    return (time.time_ns() - START) // SECOND


@pytest.fixture(scope="module")
def hook():
    with webhook() as hook:
        yield hook


@pytest.fixture(scope="module")
def story():
    return LostNode(now() - 3600)


@pytest.fixture(scope="module")
def server(hook, story, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lost")
    (folder / "notify.yaml").write_text(json.dumps({"notify": [{"to": hook.address(), "after": "1s"}]}))
    server = Server(folder, "up", "--data-dir", "data", "--config", "notify.yaml")
    try:
        server.ready().post(*story.well(), *story.dies(), *story.evicts(story.death + 300))
        yield server
    finally:
        server.stop()


def status(server, *arguments):
    done = client_command("status", *arguments, "--url", server.url)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_it_is_one_line_in_the_status(server):
    assert len(server.items("findings", limit=1000)) == 81
    [title, headline, *rest] = status(server)
    assert title == "Findings (1)" and headline.startswith("  node_not_ready, for 1h")
    assert rest == [
        "    node c/n1 is unreachable: NodeStatusUnknown",
        "    it explains the trouble of 70 pods and 10 workloads",
        "",
        "Workloads (10 degraded)",
        "",
        "Nodes (1 ready, 1 unreachable)",
    ]
    about = status(server, "Deployment/app3")
    assert "    caused by: node c/n1 is unreachable: NodeStatusUnknown" in about
    assert "    0 of 4 available, 4 updated, app:1" in about
    assert sum(line.startswith("  pod ns/app3-") for line in about) == 7
    assert status(server, "n1")[0] == "Findings (1)"


def test_the_status_of_a_workload_gives_its_cause_before_it_has_a_finding(server, story):
    about = status(server, "Deployment/app3", "--at", at(story.death + 200))
    assert about[2:5] == [
        "Findings (1)",
        "  node_not_ready, for 3m20s",
        "    node c/n1 is unreachable: NodeStatusUnknown",
    ]


def test_it_is_one_line_on_the_page_with_links_that_work(server):
    expect.set_options(timeout=60_000)
    with chromium() as browser:
        page, faults = browser.new_page(), []
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.goto(server.url)
        expect(page.get_by_role("heading", level=1)).to_have_text("✕1 problem")
        wrong = page.get_by_role("region", name="What is wrong").get_by_role("listitem")
        expect(wrong).to_contain_text(["Accounts for 70 pods and 10 workloads"])
        expect(wrong).to_have_count(1)
        wrong.get_by_role("link", name="Finding", exact=True).click()
        expect(page.locator(".finding")).to_have_count(1)
        page.get_by_role("link", name="See all").click()
        expect(page.locator(".finding")).to_contain_text("It explains the trouble of 70 pods and 10 workloads.")
        expect(page.locator(".finding > details > summary")).to_have_count(2)
        effects, evidence = (each.bounding_box() for each in page.locator(".finding > details > summary").all())
        assert effects["y"] >= evidence["y"] + evidence["height"], "one is drawn over the other"
        page.get_by_text("80 findings that it explains").click()
        page.get_by_role("link", name="workload c/ns/Deployment/app3 has 0 of 4 pods available").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("c / ns / Deployment/app3")
        related = page.get_by_role("region", name="Related")
        related.get_by_role("link", name="app3-0", exact=True).click()
        related.get_by_role("link", name="c / n1", exact=True).click()
        expect(page.locator(".standing")).to_contain_text("unreachable")
        page.get_by_role("link", name="Findings", exact=True).click()
        expect(page.locator(".finding")).to_have_count(1)
        page.get_by_role("link", name="node c/n1 is unreachable").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("c / n1")
        page.goto(f"{server.url}/#/findings?rule=workload_degraded")
        expect(page.get_by_text("Caused by:")).to_have_count(10)
        page.get_by_role("link", name="Workloads", exact=True).click()
        expect(page.get_by_role("cell", name="0 of 4")).to_have_count(10)
        page.get_by_role("link", name="Nodes", exact=True).click()
        expect(page.locator("tbody tr")).to_contain_text(["unreachable", "ready"])
        assert faults == []


def test_it_is_one_message_and_one_more_at_its_end(server, hook, story):
    until(lambda: hook.bodies, "the message")
    assert "it explains the trouble of 70 pods and 10 workloads" in hook.bodies[0]["message"]
    server.post(*events(a_node(now())))
    until(lambda: len(hook.bodies) > 1, "the end")
    # Another trouble shows that the notifier has looked again, while the node's pods were still not ready.
    server.post(*events(a_deployment(now(), "other", ready=3)))
    until(lambda: len(hook.bodies) > 2, "other news")
    assert hook.titles == [
        "Phaseline, failing: node c/n1",
        "Phaseline, ended: node c/n1",
        "Phaseline, failing: workload c/ns/Deployment/other",
    ]
