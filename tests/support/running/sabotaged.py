"""Run Phaseline with faults that a test can set off from outside. See `faults.sabotage`."""

import os
import signal
from pathlib import Path

from aiokafka.errors import GroupAuthorizationFailedError

from history.writer import Writer
from phaseline.cli import main
from processors.embedded_driver import EmbeddedDriver
from processors.kafka import driver as faust_worker
from processors.kafka import faust_hooks

ORDERS = Path(f"sabotage-{os.getpid()}")
commits = 0  # with events in them, since the order came


def is_due(fault):
    try:
        wanted, after_commits = ORDERS.read_text().rsplit(" ", 1)
    except (FileNotFoundError, ValueError):
        return False
    return wanted == fault and commits >= int(after_commits)


def strike_after(step):
    global commits
    if commits and is_due(f"die after {step}"):
        os.kill(os.getpid(), signal.SIGKILL)
    if commits and is_due(f"pause after {step}"):
        commits = 0
        ORDERS.unlink()
        os.kill(os.getpid(), signal.SIGSTOP)


def wrap(owner, name):
    original = getattr(owner, name)
    return lambda wrapper: setattr(owner, name, lambda *arguments: wrapper(original, *arguments))


@wrap(Writer, "write")
def write(original, writer, rows):
    global commits
    commits += bool(rows._events) and ORDERS.exists()
    strike_after("fold")
    original(writer, rows)
    strike_after("history")


for driver in (EmbeddedDriver, faust_worker.FaustWorker):
    for step in ("publish", "checkpoint"):

        @wrap(driver, step)
        async def after(original, *arguments, step=step):
            await original(*arguments)
            strike_after(step)

    @wrap(driver, "acknowledge")
    def acknowledge(original, *arguments):
        original(*arguments)
        strike_after("acknowledge")


@wrap(faust_hooks._InOrder, "iterate")
def iterate(original, scheduler, records):
    if records and is_due("drop a fetch"):
        ORDERS.unlink()
        records = dict(list(records.items())[1:])
    return original(scheduler, records)


@wrap(faust_hooks._Thread, "fetch")
async def fetch(original, thread, partitions):
    if is_due("park an error"):
        ORDERS.unlink()  # noqa: ASYNC240
        thread._consumer._coordinator._push_error_to_user(GroupAuthorizationFailedError("sabotage"))
    if is_due("go deaf"):
        await thread.sleep(0.1)
        return {}, {}, set()
    return await original(thread, partitions)


faust_worker._FAUST_SETTINGS["broker_session_timeout"] = 6.0  # the least that a broker allows
faust_hooks._CONFIRM_SECONDS = 2.0
main()
