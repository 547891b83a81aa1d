import subprocess
import sys

import pytest

SCRIPT = """
import logging, sys, threading
from phaseline import cli
from phaseline.commands import schemas
from phaseline.process.logs import start_logging

def fail(*_):
    raise ValueError("DB_PASSWORD2=" + "hunter" + "2")

start_logging(sys.argv[1])
try:
    fail()
except ValueError as error:
    logging.getLogger("fold").exception("failed to fetch token: %s", "connection refused")
    logging.getLogger("fold").error("%r", {"env": [str(error)]})
sys.argv[1:] = ["schemas"]
schemas.print = lambda *_, **__: (thread := threading.Thread(target=fail), thread.start(), thread.join(), fail())
cli.run()
"""


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_logs_and_tracebacks_hold_no_secret(log_format):
    log = subprocess.run([sys.executable, "-c", SCRIPT, log_format], capture_output=True, text=True).stderr
    assert "hunter2" not in log and log.count("ValueError: DB_PASSWORD2=***") == 3
    assert "failed to fetch token: connection refused" in log and "['DB_PASSWORD2=***']" in log
