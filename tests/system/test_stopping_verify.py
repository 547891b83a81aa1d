"""Ctrl-C or SIGTERM during `verify`, of the command or of the server."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest

from tests.support.inputs.events import core_event
from tests.support.running import endless_verify
from tests.support.running.faults import RestartableBroker
from tests.support.running.servers import Kafka, start, until

pytestmark = pytest.mark.system
ENDLESS = [sys.executable, "-P", endless_verify.__file__]
EVENTS = [core_event(second, "Ready", core) for second in range(100) for core in range(10)]


@contextmanager
def verifying(folder, *flags):
    """Gives a function that may send the command a signal, and that gives its status and its output."""
    log, sign = folder / "verify.log", folder / "verifying"
    log.unlink(missing_ok=True)
    sign.unlink(missing_ok=True)
    command = start([*ENDLESS, "verify", *flags], log, folder)

    def ended(how=None):
        if how:
            os.killpg(command.pid, how)
        return command.wait(90), log.read_text()

    try:
        until(sign.exists, "verify to begin")
        yield ended
    finally:
        command.kill()
        command.wait()


def test_stopping_the_command_or_the_server(launch, tmp_path):
    server = launch("up", "--data-dir", "data", program=ENDLESS)
    server.post(*EVENTS)
    greeting = server.output
    with verifying(tmp_path, "--url", server.url) as ended:
        assert ended(signal.SIGINT) == (130, "")
    with verifying(tmp_path, "--url", server.url) as ended:
        assert (server.stop(signal.SIGINT), server.output) == (0, greeting)
        assert ended() == (1, "phaseline: the server is stopping; try again once it is back\n")
    for how, status in ((signal.SIGINT, 130), (signal.SIGTERM, -signal.SIGTERM)):
        with verifying(tmp_path, "--data-dir", "data") as ended:
            assert ended(how) == (status, "")


def test_stopping_a_server_whose_broker_is_gone(broker_jars, launch, tmp_path):
    with RestartableBroker(tmp_path / "broker").start() as broker, ThreadPoolExecutor() as pool:
        server = launch("up", *Kafka(broker.address, "phaseline").flags, "--data-dir", "data", program=ENDLESS)
        server.post(*EVENTS)
        broker.close()
        posting = pool.submit(
            httpx.post, f"{server.url}/api/v1/events/pipeline", json=EVENTS, timeout=90, trust_env=False
        )
        with verifying(tmp_path, "--url", server.url) as ended:
            assert server.stop() == 0
            assert "Traceback" not in server.output, server.output
            assert ended() == (1, "phaseline: the server is stopping; try again once it is back\n")
        assert posting.result().status_code == 503
