"""The benchmark harness still runs. Nothing here depends on a time."""

import asyncio
import json
import subprocess
import sys
import time
from types import SimpleNamespace

import httpx
import pytest

from benchmarks import workload
from benchmarks.bench import PHASELINE, RELEASE
from benchmarks.draining import Reading, timed_span
from benchmarks.figures import figure, percentile, ratio
from benchmarks.kafka import without_keys
from benchmarks.messages import PARTITIONS, ROOT, encoded
from benchmarks.processes import Server, running
from benchmarks.sides import taken
from benchmarks.steps import Step, step
from schemas.wire.framing import id_in


def test_the_clock_leaves_out_start_up_and_the_wait_for_the_last_commit():
    commits = [Reading(1, 20, 2), Reading(300, 27, 6), Reading(600, 32, 11), Reading(900, 37, 16), Reading(910, 42, 17)]
    assert timed_span(commits) == Reading(600, 10, 10)


def test_a_ratio_is_of_medians_and_has_the_widest_spread():
    found = ratio("r", figure("a", "", [90, 200, 100]), figure("b", "", [10, 5, 30]))
    assert (found.median, found.low, found.high) == (10, 3, 40)
    assert (found.met, found.at_least(10).met, found.at_least(11).met, found.at_most(9).met) == (
        None,
        True,
        False,
        False,
    )
    assert percentile(range(1, 201), 99) == 198


def test_a_server_that_has_run_for_hours_is_still_asked_whether_it_is_ready():
    statuses = [503, 200]
    answers = httpx.MockTransport(lambda _: httpx.Response(statuses.pop(0)))
    process = SimpleNamespace(started=time.monotonic() - 10_000, check_running=lambda: None, log="log")
    asyncio.run(Server(process, 0, httpx.AsyncClient(base_url="http://server", transport=answers)).until_ready())
    assert statuses == []


def test_the_workload_is_in_schemas_that_the_first_release_reads():
    assert {id_in(value) for *_, value in encoded(workload.records(1000, 20))} == {101, 202, 301, 401}


def test_messages_without_keys_leave_their_stream_s_partition():
    messages = list(without_keys([("pipeline", 3, "stream", b"value")] * PARTITIONS))
    assert messages == [("pipeline", number, None, b"value") for number in range(PARTITIONS)]


@pytest.mark.parametrize(("limits", "why"), [((0, 10**6), "over 0 s"), ((600, 0), "over 0 MiB")])
def test_a_step_that_passes_a_limit_ends_its_server(tmp_path, limits, why):
    async def watch():
        async with running(tmp_path / "log", "timeit", "import time; time.sleep(600)") as process:
            cost = await step(SimpleNamespace(process=process), asyncio.sleep(600), *limits)
            return cost.killed, process.child.returncode

    killed, status = asyncio.run(watch())
    assert killed.startswith(why)
    assert status == -9


def test_only_the_release_s_results_are_reused(tmp_path):
    options = SimpleNamespace(reuse="same-code")
    bench = SimpleNamespace(options=options, path=lambda _, name: tmp_path / name, label=str)
    results = iter(range(1, 4))

    async def take():
        return Step(next(results))

    workers = (RELEASE, PHASELINE, RELEASE, PHASELINE)
    assert [asyncio.run(taken(bench, worker, "name", Step, take))[0].seconds for worker in workers] == [1, 2, 1, 3]


@pytest.mark.system
def test_a_workload_is_loaded_verified_and_measured(broker, tmp_path):
    sizes = ["--events=1000", "--streams=20", "--seconds=1", "--against=none"]
    line = [sys.executable, "-m", "benchmarks", "disk", *sizes, "--kafka", broker, "--work-dir", tmp_path, "--json"]
    done = subprocess.run(line, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert done.stdout, done.stderr
    disk = json.loads(done.stdout)["measures"]["disk"]
    assert disk["failure"] is None
    assert "`verify` found no difference" in disk["notes"][0]
    raw, stored, against = disk["figures"]
    assert against["median"] == stored["median"] / raw["median"] > 0
    assert done.returncode == 0
