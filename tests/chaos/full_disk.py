"""Embedded mode on a disk that fills up: a small tmpfs in a mount namespace of our own, so no privilege is needed."""

import select
import signal
import subprocess
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path

from benchmarks import workload
from tests.chaos.ledger import Ledger
from tests.chaos.traffic import as_json
from tests.support.running.servers import PHASELINE, Server, until

_MOUNT = 'mount -t tmpfs -o size=256m tmpfs "$0" && echo mounted && exec cat'


class NoSmallDisk(Exception):
    """This machine does not let a user mount one."""


class _ThroughSql:
    """What the ledger needs of a database, from a server that holds it."""

    def __init__(self, server):
        self._server = server

    def rows(self, query, parameters=None):
        return self._server.sql(query % {name: tuple(value) for name, value in (parameters or {}).items()})


def _offer(server, records, ledger):
    """Returns what was refused."""
    refused = []
    for topic in sorted({record.topic for record in records}):
        batch = [record for record in records if record.topic == topic]
        response = server.http.post(f"/api/v1/events/{topic}", json=list(map(as_json, batch)))
        if response.status_code == 200:
            for record in batch:
                ledger.acknowledged(record)
        else:
            assert response.status_code == 503 and "space" in response.json()["detail"], response.text
            refused += batch
    return refused


def _fill(path, leaving):
    with path.open("wb", buffering=0) as ballast:
        with suppress(OSError):
            while ballast.write(bytes(1 << 20)):
                pass
        ballast.truncate(max(0, ballast.tell() - leaving))


def fill_the_disk(folder, times, seed):
    """Each time: send until a batch is refused, sometimes kill the server, make room, and send that batch again."""
    disk, ledger, records = folder / "disk", Ledger(), workload.records(10**7, 50, seed)
    disk.mkdir()
    with ExitStack() as running:
        try:
            line = ["unshare", "--map-root-user", "--mount", "sh", "-c", _MOUNT, disk]
            holder = running.enter_context(subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        except FileNotFoundError:
            raise NoSmallDisk from None
        assert select.select([holder.stdout], [], [], 60)[0], "gave up waiting for the small disk to be mounted"
        if not holder.stdout.readline():
            raise NoSmallDisk
        inside = ["nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials", *PHASELINE]
        ballast = Path(f"/proc/{holder.pid}/root{disk}/ballast")

        def launch():
            server = Server(folder, "up", "--data-dir", disk / "data", program=inside)
            running.callback(server.stop)
            return server.ready()

        server = launch()
        for turn in range(times):
            _offer(server, list(islice(records, 2000)), ledger)
            _fill(ballast, leaving=turn % 3 << 20)
            refused = until(lambda server=server: _offer(server, list(islice(records, 500)), ledger), "a full disk")
            assert server.get("pipelines").status_code == 200
            if turn % 2:
                server.stop(signal.SIGKILL)
            ballast.unlink()
            server = launch() if turn % 2 else server
            assert not _offer(server, refused, ledger)
        return ledger.compare(_ThroughSql(server), [server])
