"""Run Phaseline, and `kill -9` it just after one step of a commit: STEP COMMIT ARGUMENTS..."""

import os
import signal
import sys

from phaseline.cli import main
from processors import folder
from processors.embedded import EmbeddedDriver
from processors.faust_worker import FaustWorker

step, commits_left = sys.argv.pop(1), int(sys.argv.pop(1))
write_log = folder.write_log


def die_after(reached):
    if reached == step and commits_left <= 0:
        os.kill(os.getpid(), signal.SIGKILL)


def counted_write(database, folded, heads):
    global commits_left
    commits_left -= bool(folded)
    die_after("fold")
    write_log(database, folded, heads)
    die_after("history")


def trap(driver, name):
    original = getattr(driver, name)

    async def trapped(*arguments):
        await original(*arguments)
        die_after(name)

    setattr(driver, name, trapped)


folder.write_log = counted_write
for driver in (EmbeddedDriver, FaustWorker):
    trap(driver, "publish")
    trap(driver, "checkpoint")
main()
