"""Every query in the manual gives the right answer about a small, made-up fleet."""

import asyncio
import json
import re
import time
from contextlib import closing

import pytest

from history.schema.migrate import migrate
from history.user_sql.runner import Query, QueryRunner
from history.user_sql.settings import Limits
from processors.fold.batch import BatchFold
from schemas.times import SECOND
from tests.support.inputs import pods
from tests.support.inputs.events import START, admitted, at, core_event, emulator_event, host_snapshot, pool_event
from tests.support.manual import PAGES, text_of

NOW = (time.time_ns() - START) // SECOND  # Like all times here, in seconds from 10:00 on 1 May 2024.


def t(seconds):
    return at(seconds)[:19]


def pipelines():
    def life(pipeline, core, *steps, **more):
        return [core_event(second, event, core, pipeline=pipeline, **more) for second, event in steps]

    started = (-100, "Admitted"), (-90, "Ready")
    return [
        # One core is out from 1,200 to 1,560, and a rollback takes 36 seconds more.
        *life("ingest", 0, *started, (1200, "RuntimeError"), (1540, "StartRequested")),
        *life("ingest", 0, (1550, "Admitted"), (1560, "Ready")),
        *life("ingest", 0, (2000, "UpdateAdmitted"), (2010, "UpdateFailed"), (2046, "RollbackComplete")),
        *life("ingest", 1, *started),
        *life("steady", 0, *started, (600, "UpdateAdmitted"), (620, "UpdateApplied"), (4000, "UpdateAdmitted")),
        *life("steady", 1, *started, (610, "UpdateAdmitted"), (630, "UpdateApplied"), (700, "Deleted")),  # illegal
        # It begins halfway through the hour, and a quarter of its life goes on starting.
        *life("young", 0, (1800, "Admitted"), (2250, "Ready")),
        *life("young", 0, (4000, "Admitted"), (4005, "Ready"), generation=1),
        *life("young", 1, (4006, "Admitted"), (4012.5, "Ready"), generation=1),
        *life("young", 0, (5000, "Admitted"), generation=2),
        *life("young", None, (3999, "RolloutStarted"), generation=1),
        *life(
            "young", None, (4013, "RolloutEnded"), generation=1, reason="completed", attributes={"started": at(3999)}
        ),
        *life("young", None, (4999, "RolloutStarted"), generation=2),
    ]


def plugins():
    def run(node, key, steps, job="42", image="birds:1", **last):
        names = {"node": node, "goal": f"goal-{job}", "plugin": key.partition("-")[0], "run": key, "job": job}
        events = [{"time": at(second), "type": event, **names, "image": image} for event, second in steps.items()]
        return [*events[:-1], events[-1] | last]

    def crash(reason, code, log):
        return {"job": "7", "image": "smoke:1", "reason": reason, "return_code": code, "error_log": log}

    first = {"queued": 0, "selected": 5, "scheduled": 6, "initializing": 8, "running": 16, "completed": 26}
    gpu = {"device": "nx", "selector": '{"resource.gpu":"true"}'}
    return [
        *run("W01", "birds-1", first, **gpu),
        *run("W01", "birds-1", {"event": 12}, reason="Pulled", message="in 4s"),
        *run("W01", "birds-2", {"scheduled": 100, "running": 110, "completed": 140}, **gpu),
        *run("W01", "birds-2", {"event": 105}, reason="Started"),
        *run("W01", "birds-3", {"completed": 200}, **gpu),  # Its start is lost, so it has no duration.
        *run("W01", "birds-4", {"scheduled": 300, "failed": 310}, reason="Cleaning up the plugin due to deletion"),
        *run("W02", "birds-5", {"scheduled": 400}),  # Its end is lost.
        *run("W02", "birds-6", {"scheduled": NOW - 600, "running": NOW - 590}, device="pi"),
        *run("W02", "smoke-1", {"scheduled": 500, "failed": 510}, **crash("Error", 1, "a\nb\nc\n")),
        *run("W02", "smoke-2", {"scheduled": 600, "failed": 610}, **crash("OOMKilled", 137, "d")),
        *run("W02", "smoke-3", {"scheduled": NOW - 900, "failed": NOW - 890}, **crash("Error", None, "e")),
        *run("W03", "rain-", {"registered": 50}, job="7", image="", run=""),
    ]


def emulators():
    def run(workflow, *steps):
        return [emulator_event(second, event, "ns", workflow, f"{workflow}-1", **more) for second, event, more in steps]

    def lease(workflow, *steps):
        holder = {"holder_workflow_id": workflow, "holder_run_id": f"{workflow}-1"}
        return [pool_event(second, f"lease.{event}", workflow, **holder) for second, event in steps]

    def boot(second, name):
        ready = {"avd": name, "name": name, "serial": f"serial-{name}"}
        return (second, "avd.boot_started", {"avd": name}), (second + 30, "avd.ready", ready)

    def letter(second, event, record, **more):
        return second, f"cleanup.{event}", {"record_id": record, "step": f"stop-{record}", **more}

    def phase(second, name):
        return second, "run.phase_changed", {"phase": name}

    return [
        pool_event(0, "pool.started", capacity=1),
        *lease("old-test", (10, "requested"), (11, "granted"), (100, "ended")),
        *run("old-test", *boot(12, "a"), *boot(13, "gone"), (80, "avd.deleted", {"avd": "gone"})),
        *run("old-test", letter(90, "dead_lettered", "a", message="adb hung"), letter(91, "dead_lettered", "b")),
        *run("old-test", letter(95, "resolved", "b"), (100, "run.closed", {"outcome": "completed"})),
        *lease("login-test", (96, "requested"), (101, "granted")),
        *run("login-test", phase(96, "queued"), phase(101, "booting"), *boot(102, "b"), phase(NOW - 60, "recording")),
        *lease("late-test", (200, "requested")),
        *run("late-test", phase(199, "queued")),
        *lease("new-test", ((time.time_ns() - START) // SECOND, "requested")),  # NOW may be ten minutes old
        host_snapshot(50, "a", "gone"),
        host_snapshot(300, "a", "b"),
        host_snapshot(400, ok=False),
    ]


# Under each heading, the rows of each of its queries.
ANSWERS = {
    "How available was each pipeline?": [
        [["e", "g", "ingest", 89, 3600], ["e", "g", "steady", 100, 3600], ["e", "g", "young", 75, 1800]]
    ],
    "How long did each rollout take?": [
        [
            ["e", "g", "steady", t(600), 30, False],
            ["e", "g", "ingest", t(2000), 46, True],
            ["e", "g", "steady", t(4000), None, False],
        ],
        [["e", "g", "young", 1, t(4000), 2, 12.5], ["e", "g", "young", 2, t(5000), 1, None]],
    ],
    "Which cores were not running at 10:25, and why?": [[["e", "g", "ingest", 0, "Failed", "RuntimeError", t(1200)]]],
    "How did the runs of a time window end?": [
        [["birds", "W01", 3, 0, 1, 0], ["birds", "W02", 0, 0, 0, 1], ["smoke", "W02", 0, 2, 0, 0]]
    ],
    "How is one job doing on each of its nodes?": [[["W01", 3, 0, 1, 0], ["W02", 0, 0, 0, 2]]],
    "How long do successful runs take?": [
        [
            ["birds", "nx", "execution", 2, 30, 14.142, [25, 30, 35]],
            ["birds", "nx", "runtime", 2, 20, 14.142, [15, 20, 25]],
        ]
    ],
    "Which runs failed, and why?": [
        [
            [t(NOW - 890), "W02", "smoke", "smoke-3", "Error", None, ["e"]],
            [t(610), "W02", "smoke", "smoke-2", "OOMKilled", 137, ["d"]],
            [t(510), "W02", "smoke", "smoke-1", "Error", 1, ["b", "c"]],
        ]
    ],
    "What happened in one run?": [
        [
            ["queued", t(0), 5],
            ["selected", t(5), 1],
            ["scheduled", t(6), 2],
            ["initializing", t(8), 8],
            ["running", t(16), 10],
        ],
        [[t(12), "Pulled", "in 4s"]],
    ],
    "What ran on each node in the last day, and what runs now?": [
        [
            ["W02", "birds", "birds-5", "unknown", t(400), t(NOW - 600)],
            ["W02", "smoke", "smoke-3", "failed", t(NOW - 900), t(NOW - 890)],
            ["W02", "birds", "birds-6", "running", t(NOW - 600), None],
        ]
    ],
    "Which plugins of active jobs are not running, and which nodes are silent?": [
        [["W02", "7", "smoke", "inactive", t(NOW - 890)], ["W03", "7", "rain", "inactive", t(50)]],
        [["W01", t(310)], ["W03", t(50)]],
    ],
    "Which plugins are in a crash loop?": [[["W02", "7", "smoke", 3]]],
    "When did each plugin last succeed?": [[["W01", "birds", t(200)], ["W02", "birds", None], ["W02", "smoke", None]]],
    "Where and when did a run execute, and did it ask for the GPU?": [
        [
            ["W01", "nx", t(16), t(26), True],
            ["W01", "nx", t(110), t(140), True],
            ["W02", "pi", t(NOW - 590), None, False],
        ]
    ],
    "Which images run on how many nodes?": [[["birds:1", 2], ["smoke:1", 1]]],
    "How full is each pool?": [[["ns", "pool", 1, 1, 0, 2]]],
    "Where is a run, on which emulator, and how long did it wait and boot?": [
        [["login-test-1", "recording", None, ["serial-b"], 5000, 30_000]]
    ],
    "What is left on each host?": [[["h", "serial-a", "a", t(300)], ["h", "serial-b", "b", t(300)]]],
    "Which cleanups failed?": [[["old-test", "stop-a", "pending", t(90), "adb hung"]]],
    "What has been queued for over ten minutes?": [
        [["emulator_run", "late-test", t(199)], ["lease", "late-test", t(200)]]
    ],
    "Who holds each slot?": [[["pool", "login-test", "login-test-1", t(101)]]],
    "Which run leaked an emulator?": [[["a", "serial-a", "ready", "old-test", "old-test-1", "completed"]]],
    "What was true an hour ago?": [
        [
            ["emulator", "ready", 2],
            ["emulator_run", "booting", 1],
            ["emulator_run", "queued", 1],
            ["lease", "active", 1],
            ["lease", "queued", 1],
        ]
    ],
    "Views": [[["emulator", 0], ["kubernetes", 0], ["pipeline", 1], ["plugin", 0]]],
    "Verdicts": [
        [
            [f"pipeline.e.g.{name}", "QuorumNotMet", t(start), seconds]
            for name, start, seconds in [
                ("young", 1800, 450),
                ("ingest", 1200, 360),
                ("ingest", 2010, 36),
                ("ingest", -100, 10),
                ("steady", -100, 10),
            ]
        ]
    ],
    "Rollouts": [[["young", 2, t(4999), None, None], ["young", 1, t(3999), 14, "completed"]]],
    "Readiness and trouble": [
        [
            ["web-u1", trouble, t(start), t(end)]
            for trouble, start, end in [
                ("NotReady", 0, 15),
                ("NotReady", 100, 130),
                ("NotReady", 200, 260),
                ("CrashLoopBackOff", 230, 250),
                ("NotReady", 303, 305),
            ]
        ]
    ],
    "Exits of containers": [
        [
            [t(end), "web-u1", "n1", "app0", *rest]
            for end, *rest in [(305, 143, "Error", 55), (230, 137, "OOMKilled", 29), (200, 137, "OOMKilled", 190)]
        ]
    ],
}


def queries_by_heading():
    found = {}
    for page in PAGES:
        for section in re.split(r"^#+ ", text_of(page), flags=re.MULTILINE):
            if queries := re.findall(r"```sql\n(.*?)```", section, re.DOTALL):
                assert found.setdefault(section.partition("\n")[0], queries) is queries
    return found


@pytest.fixture(scope="module")
def rows(engine):
    engine.command("DROP DATABASE IF EXISTS phaseline SYNC")
    migrate(engine)
    events = [*pipelines(), *plugins(), *emulators(), *pods.as_events(*pods.crashing_life())]
    BatchFold(engine, {}, 0).commit(map(admitted, events), [], 0)
    with asyncio.Runner() as loop, closing(QueryRunner(engine, Limits(60, 1 << 30, 1000))) as runner:

        def ask(text):
            query = Query(text, "JSONCompactEachRow", {"date_time_output_format": "iso"})
            answer = loop.run(runner.run(query)).content.decode()
            return [json.loads(line) for line in re.sub(r"(T[\d:]{8})\.0{9}Z", r"\1", answer).splitlines()]

        yield ask


@pytest.mark.parametrize("heading", sorted(queries_by_heading().keys() | ANSWERS.keys()))
@pytest.mark.system
def test_the_manuals_query_gives_the_known_answer(rows, heading):
    assert [rows(query) for query in queries_by_heading()[heading]] == ANSWERS[heading]
