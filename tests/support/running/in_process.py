"""The embedded driver, its scheduler and the command line, in this process."""

import asyncio
import io
import json
import os
import sys
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from subprocess import CompletedProcess
from unittest import mock

import pytest

from history.database import Database
from history.maintenance.rebuild_requests import progress_of, request_rebuild
from phaseline.cli import run
from phaseline.operations.verify import verify
from processors.embedded_driver import EmbeddedDriver
from processors.maintenance.scheduler import Scheduler
from query_api.state.live_view import LiveView
from tests.support.inputs.events import admitted
from tests.support.running.servers import environment

VIEWS = ("events", "transitions", "entities", "intervals", "dead_letters")


class Crash(BaseException):
    """Nothing catches it, as nothing catches `kill -9`."""


def refolded(batch_fold):
    """Take every page that is pending, as a running committer does. Gives the heads that changed."""
    heads = {}
    while page := batch_fold.next_page(float("inf")):
        heads |= batch_fold.store_page(page, 0)
    return heads


class Keeper:
    def __init__(self, database, changelog=None, view=None):
        """With Kafka, a worker starts from the changelog's heads, and an API server's view outlives it."""
        self.database, self.view = database, view or LiveView(database.catalog)
        self.driver = EmbeddedDriver(database, 0, self.view.apply)
        self.batch_fold = self.driver.committer.fold
        if changelog:
            self.batch_fold.memory.table = changelog
        asyncio.run(self.driver.start())

    def store(self, *events, letters=()):
        self.view.apply(self.batch_fold.commit(map(admitted, events), letters, 0))

    def commit(self, *events, letters=()):
        self.store(*events, letters=letters)
        self.refold()

    def refold(self):
        self.view.apply(refolded(self.batch_fold))

    def refold_a_page(self):
        if page := self.batch_fold.next_page(float("inf")):
            self.view.apply(self.batch_fold.store_page(page, 0))
        return page

    def evict(self):
        self.view.apply(self.batch_fold.evict(float("inf")))

    def catch_up(self, retention=None):
        asyncio.run(Scheduler(self.database, self.driver.committer, retention).catch_up())

    def rebuild(self):
        number = request_rebuild(self.database)
        self.catch_up()
        return progress_of(self.database, number)

    def differences(self):
        report = asyncio.run(verify(self.database, self.view))
        assert report.busy_streams == 0
        assert len({each["stream"] for each in report.differences}) == report.different_streams
        return report.differences

    def differing(self):
        return {each["stream"] for each in self.differences()}


@dataclass
class Outcome:
    status: int
    stdout: bytes
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    def is_refusal(self, *words, status=1):
        assert (self.status, self.stderr.count("\n")) == (status, 1), self
        return all(word in self.stderr for word in words)


def cli(*arguments):
    """Without the second that a new process takes to start."""
    out, err = io.TextIOWrapper(io.BytesIO(), write_through=True), io.StringIO()
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(out), redirect_stderr(err):
        patch.setattr(sys, "argv", ["phaseline", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            run()
    return Outcome(ended.value.code, out.buffer.getvalue(), err.getvalue())


def client_command(*arguments, **variables):
    """As `servers.command`, for one that neither opens history nor logs, and so needs no process of its own."""
    with mock.patch.dict(os.environ, environment(**variables), clear=True):
        outcome = cli(*arguments)
    return CompletedProcess(arguments, outcome.status, outcome.stdout.decode(), outcome.stderr)


def folder_of(database, tmp_path, monkeypatch):
    """Flags for a data folder whose history is this database. A process can open only one."""
    embedded = Database.embedded
    monkeypatch.setattr(Database, "embedded", lambda catalog, _: embedded(catalog, Path(database.place)))
    (tmp_path / "data/clickhouse").mkdir(parents=True)
    return ["--data-dir", tmp_path / "data"]


def shown(database, *views):
    return {view: sorted(map(repr, database.rows(f"SELECT * FROM phaseline.{view}"))) for view in views or VIEWS}


def plant(database, replaced, where):
    """The copy has the same version, and so takes the row's place unless its key differs."""
    database.command(
        f"INSERT INTO phaseline.private_history SELECT * REPLACE ({replaced})"
        f" FROM (SELECT * FROM phaseline.private_history FINAL WHERE {where})"
    )


@contextmanager
def crashing(database, after_writes):
    """Expects a crash once so many more writes have landed. Gives a list, which is empty if the work ended first."""
    crashed, left = [], [after_writes]

    def counted(write):
        def call(*arguments):
            if left[0]:
                write(*arguments)
                left[0] -= 1
            if not left[0]:
                raise Crash

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in ("command", "insert_encoded"):
            patch.setattr(database, name, counted(getattr(database, name)))
        try:
            yield crashed
        except Crash:
            crashed.append(True)
