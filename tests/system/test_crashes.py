"""Promise 2: after `kill -9` and a restart, every acknowledged event is in history once. test_chaos has Kafka."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from random import Random

import httpx
import pytest

from tests.support.inputs.events import core_event, plugin_event
from tests.support.running.faults import SABOTAGED, sabotage
from tests.support.running.servers import command, until

pytestmark = pytest.mark.system


def traffic(seed):
    """Endless batches for 40 streams. Some events are late, and each has an id for the ledger."""
    random, ids = Random(seed), count()
    for number in count():
        batch = []
        for _ in range(100):
            second, name = 100 + number - random.choice([0] * 8 + [1, 9]), f"s{random.randrange(20)}"
            if number % 2:
                event = core_event(
                    second, random.choice(["Admitted", "Ready", "RuntimeError", "StartRequested"]), 0, name
                )
            else:
                event = plugin_event(second, random.choice(["queued", "running", "failed"]), f"r{second // 6}", name)
            batch.append({**event, "event_id": f"{seed}-{next(ids)}"})
        yield batch


def send_until_dead(server, batches, ledger):
    for batch in batches:
        try:
            server.post(*batch)
        except httpx.TransportError:
            break
        ledger.update(event["event_id"] for event in batch)
        if server.process.poll() is not None:
            break
    assert server.process.wait(30) == -signal.SIGKILL


def assert_all_there_once(server, ledger):
    stored = [event_id for (event_id,) in server.sql("SELECT event_id FROM events")]
    assert len(stored) == len(set(stored))
    assert ledger and ledger <= set(stored)
    result = command("verify", "--url", server.url, "--json")
    assert (result.returncode, json.loads(result.stdout)["events"]) == (0, len(stored)), result.stdout


def test_embedded(launch, tmp_path):
    flags, ledger, batches = ["up", "--data-dir", "data"], set(), traffic(1)
    for step in ("fold", "history", "publish"):
        server = launch(*flags, program=SABOTAGED)
        sabotage(server, f"die after {step}", after_commits=4)
        send_until_dead(server, batches, ledger)

    # Then one kill from outside, at no point in particular.
    server, target = launch(*flags), len(ledger) + 2000
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(send_until_dead, server, batches, ledger)
        until(lambda: len(ledger) >= target or sending.done(), "more acknowledgements")
        server.process.kill()
        sending.result()
    assert_all_there_once(launch(*flags), ledger)
    assert not list((tmp_path / "data/phaseline-scratch").iterdir())


@pytest.mark.parametrize("on_kafka", [False, True], ids=["embedded", "kafka"])
def test_verify_exits_1_on_a_planted_wrong_row(request, launch, tmp_path, on_kafka):
    flags = [*(request.getfixturevalue("kafka").flags if on_kafka else []), "--data-dir", "data"]
    server = launch("up", *flags)
    server.post(core_event(0, "Admitted"), core_event(1, "Ready"))
    server.stop()
    plant = (
        "INSERT INTO phaseline.private_history SELECT * REPLACE ('Stopped' AS state)"
        " FROM phaseline.private_history WHERE role = 'form'"
    )
    script = "import chdb, sys; chdb.connect(sys.argv[1]).query(sys.argv[2])"
    subprocess.run([sys.executable, "-c", script, tmp_path / "data/clickhouse", plant], check=True)
    result = command("verify", "--url", launch("up", *flags).url)
    assert result.returncode == 1
    assert "has state 'Stopped'; the fold gives 'Running" in result.stdout
