"""Start `python -m MODULE` or `python -P FILE` as a fork of a process that has already done the slow imports."""

import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
from contextlib import suppress

ENABLED = sys.platform == "linux"  # Tests of starting and stopping turn it off.
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        *("pytest", __name__, "phaseline.cli", "phaseline.server", "processors.faust_worker"),
        *("ingest.collectors.kubernetes", "ingest.collectors.temporal"),
    ]
)


def can_fork(line, variables):
    """Other variables than Phaseline's may be read by the interpreter or on import."""
    is_python = line[:2] in ([sys.executable, "-m"], [sys.executable, "-P"])
    return ENABLED and is_python and all(name.startswith("PHASELINE_") for name in variables)


def _run(line, cwd, env, files, started):
    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number, file in enumerate(files):
        os.dup2(os.open(file, os.O_WRONLY | os.O_APPEND | os.O_CREAT if number else os.O_RDONLY), number)
    sys.stdin = os.fdopen(0, closefd=False)
    sys.stdout = os.fdopen(1, "w", closefd=False)
    sys.stderr = os.fdopen(2, "w", 1, errors="backslashreplace", closefd=False)
    sys.argv = list(map(str, line[2:]))
    started.close()
    (runpy.run_module if line[1] == "-m" else runpy.run_path)(sys.argv[0], run_name="__main__")


class Forked:
    """What the tests use of Popen. It leads a session of its own. `files` are its standard input, output and error."""

    def __init__(self, line, cwd, env, files):
        self._line = line
        waiting, started = _CONTEXT.Pipe(duplex=False)
        with waiting:
            with started:
                self._process = _CONTEXT.Process(target=_run, args=(line, cwd, env, files, started), daemon=True)
                self._process.start()
            waiting.poll(None)
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self._line, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)
