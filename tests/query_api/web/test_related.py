"""The links between entities' pages, and the timeline of a kind."""

import re

import pytest
from playwright.sync_api import expect

from tests.query_api.web.looking import expect_accessible, expect_to_fit_a_phone, link, region, rows
from tests.query_api.web.serving import crash, failed_run, running_pipeline
from tests.support.inputs.events import at, emulator_event, plugin_event, pool_event, unique
from tests.support.inputs.pods import as_events, crashing_life, ended, owned_by, pod, restarted, running, waiting
from tests.support.inputs.workloads import cron_job, deployment, job, node

pytestmark = pytest.mark.system


def follow(page, *steps):
    """Each step is the name of a link under Related, and the id that it must lead to."""
    for name, entity_id in steps:
        link(region(page, "Related"), name).click()
        expect(region(page, "Details").get_by_text(entity_id, exact=True)).to_be_visible()


def test_a_workload_its_pod_that_has_ended_and_its_node(page, visit, server):
    cluster = unique("linked")
    server.post(*as_events(deployment(), node(), *crashing_life("u2"), cluster=cluster))
    workload, to_pod = f"workload.{cluster}.ns.Deployment.web.u-web", ("web-u2", f"pod.{cluster}.u2")
    visit("entity", id=workload)
    follow(page, to_pod, (f"{cluster} / n1", f"node.{cluster}.n1.u-n1"), to_pod)
    follow(page, (f"{cluster} / ns / Deployment/web", workload))


def test_a_cron_job_its_job_and_a_pod_that_says_why_it_fails(page, visit, server):
    cluster = unique("cron")
    looping = restarted(waiting("CrashLoopBackOff"), 4, ended(5, 9, 137, "OOMKilled"))
    its_pod = pod(1, "Running", [looping], metadata=owned_by("Job/report"))
    server.post(*as_events(cron_job(), job(cron_job="backup"), its_pod, cluster=cluster))
    schedule, its_job = f"workload.{cluster}.ns.CronJob.backup.u-backup", f"workload.{cluster}.ns.Job.report.u-report"
    visit("entity", id=schedule)
    follow(page, ("report", its_job), ("p", f"pod.{cluster}.u1"))
    expect(region(page, "Failure")).to_contain_text("Container app0: OOMKilled, exit code 137, after 4 restarts")
    follow(page, (f"{cluster} / ns / Job/report", its_job), (f"{cluster} / ns / CronJob/backup", schedule))


def test_a_plugin_its_run_and_the_runs_pod(page, visit, server):
    name = unique("waggle")
    server.post(plugin_event(0, "running", name, name))
    names = {"goal-id": "g", "task": "p", "instance": name}
    labels = {f"sagecontinuum.org/plugin-{key}": value for key, value in names.items()}
    server.post(*as_events(pod(1, "Running", [running(10)], metadata={"labels": labels}), cluster=name))
    plugin = f"plugin.{name}.g.p"
    visit("entity", id=plugin)
    follow(page, (name, f"{plugin}.run.{name}"), (f"{name} / ns / p", f"pod.{name}.u1"))
    follow(page, (f"{name} / p / {name}", f"{plugin}.run.{name}"), (f"{name} / p", plugin))


def test_a_pool_its_lease_the_run_that_holds_it_and_its_emulator(page, visit, server):
    name = unique("lab")
    steps = (
        (0, "run.started", {}),
        (1, "avd.boot_started", {"avd": "1"}),
        (9, "avd.boot_failed", {"avd": "1", "message": "adb never answered"}),
        (10, "run.closed", {"outcome": "failed"}),
    )
    server.post(*(emulator_event(second, step, name, name, **fields) for second, step, fields in steps))
    server.post(pool_event(1, "lease.granted", "a", name, holder_workflow_id=name, holder_run_id="r"))
    pool, run = f"pool.{name}.pool", (f"{name} / {name}", f"workflow.{name}.{name}.run.r")
    visit("entity", id=pool)
    follow(page, (name, f"{pool}.lease.a"), run)
    expect(page.locator(".lane-name")).to_have_text(["State", "Emulator 1"])
    follow(page, ("Emulator 1", f"workflow.{name}.{name}.emulator.r~2F1"))
    expect(region(page, "Failure")).to_contain_text("adb never answered")
    follow(page, run, (f"{name} / pool / a", f"{pool}.lease.a"), (f"{name} / pool", pool))


def test_members_and_their_parents(page, visit, server):
    name = unique("family")
    server.post(*running_pipeline(name))
    server.post_to("store", {"time": at(0), "type": "online", "store": name, "till": "a/1"})
    visit("entity", id=f"store.{name}")
    expect(page.locator(".lane-name")).to_have_text(["Readiness", "Liveness", "State", "Till a/1"])
    expect(link(region(page, "Events"), "Till a/1")).to_be_visible()
    follow(page, ("Till a/1", f"store.{name}.till.a~2F1"), (name, f"store.{name}"))
    visit("entity", id=f"pipeline.{name}.g.p")
    follow(page, ("Core 1", f"pipeline.{name}.g.p.core.1"), (f"{name} / g / p", f"pipeline.{name}.g.p"))


def test_a_naming_field_leads_to_the_list_of_those_that_share_it(page, visit, server):
    engine = unique("named")
    server.post(*running_pipeline(engine), *running_pipeline(engine, pipeline="q"), *running_pipeline(f"{engine}b"))
    visit("entity", id=f"pipeline.{engine}.g.p")
    link(page.get_by_role("list", name="Naming fields"), "g").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Pipelines")
    expect(rows(page)).to_have_count(2)
    link(page.get_by_role("main"), "Timeline").click()
    expect(page.locator(".lane-name")).to_have_text([f"{engine} / g / p", f"{engine} / g / q"])


def test_the_timeline_of_a_declared_kind_is_paged_and_finds_old_data(page, visit, server):
    place = unique("depot")
    steps = [(60 * n + lag, state, n) for n in range(23) for lag, state in ((0, "placed"), (30, "cancelled"))]
    orders = [{"time": at(when), "type": it, "order_id": f"{place}-{n}", "warehouse": place} for when, it, n in steps]
    server.post_to("order", *orders)
    visit("timeline", kind="order", warehouse=place)
    link(page, "Go to the last change").click()
    lanes = page.locator(".lane-name")
    expect(lanes).to_have_text([f"{place}-{n}" for n in range(3, 23)])
    expect_accessible(page)
    expect_to_fit_a_phone(page)
    link(page, "Next page").click()
    expect(lanes).to_have_text([f"{place}-{n}" for n in range(3)])
    page.get_by_role("main").get_by_label("Filter").fill(f"{place}-17")
    expect(lanes).to_have_text([f"{place}-17"])
    link(page, "Zoom to fit").click()
    expect(page.get_by_label("From, in UTC")).to_have_value(re.compile("2024-05-01 10:16"))
    page.get_by_role("link", name="placed · 30s").press("Enter")
    expect(page.locator(".standing")).to_contain_text("cancelled")


def test_the_timeline_compares_readiness(page, visit, server):
    engine = unique("compare")
    server.post(*running_pipeline(engine), *running_pipeline(engine, pipeline="q"), crash(20, engine))
    visit("timeline", kind="pipeline", engine=engine, at=at(60), **{"from": at(10)})
    expect(page.locator(".track .bar")).to_have_text(["RunningAll", "Failed", "RunningAll"])
    link(page, "Readiness").click()
    expect(page.locator(".track .bar")).to_have_text(["ready", "not ready", "ready"])


def test_the_timeline_of_a_nodes_plugins_leads_to_the_run_that_failed(page, visit, server):
    name = unique("camera")
    server.post(*failed_run(name))
    visit("timeline", kind="plugin", node=name, at=at(60))
    page.get_by_role("group", name=f"{name} / p").get_by_role("link", name="r1 · failed").click()
    expect(region(page, "Failure")).to_contain_text("no camera frame")
