"""What the measures share: the options, the work folder, the broker and the code under measurement."""

import argparse
import json
import shutil
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

from benchmarks.kafka import Kafka
from benchmarks.messages import ROOT, Messages, Workload
from benchmarks.processes import Server, output_of, serving
from benchmarks.release import checked_out, importing_from
from phaseline.kafka.local.broker import local_broker
from phaseline.kafka.local.jars import kafka_classpath
from phaseline.process.ports import free_port
from phaseline.settings.model import Settings

PHASELINE, RELEASE = "phaseline", "release"


class Bench:
    def __init__(self, options: argparse.Namespace, resources: AsyncExitStack) -> None:
        self.options = options
        self.folder: Path = options.work_dir.absolute()
        self.base = Workload(options.events, options.streams)
        self.long = Workload(10 * options.events, options.streams)
        # About 2% of the tellers are between two streams at any time, and ten times as many must be open.
        self.wide = Workload(options.events, round(10.3 * options.streams))
        self.sides = [PHASELINE] if options.against == "none" else [PHASELINE, RELEASE]
        self._resources = resources
        self._kafka = Kafka(options.kafka) if options.kafka else None

    @cached_property
    def _release(self) -> Path:
        return checked_out(self.options.against, self.folder)

    def label(self, worker: str) -> str:
        """For the names of files. The release's has its commit."""
        return self._release.name if worker == RELEASE else worker

    def variables(self, worker: str) -> dict[str, str]:
        """Under which `python -m phaseline` is that side's command."""
        return importing_from(self._release if worker == RELEASE else ROOT)

    def path(self, kind: str, name: str) -> Path:
        (self.folder / kind).mkdir(exist_ok=True)
        return self.folder / kind / name

    def empty_data_folder(self, name: str) -> Path:
        folder = self.path("data", name)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        return folder

    def messages(self, load: Workload) -> Messages:
        return Messages(self.folder / "workloads", load)

    async def kafka(self) -> Kafka:
        """The broker starts when it is first needed, and keeps its topics between invocations."""
        if not self._kafka:
            settings = Settings()
            classpath = kafka_classpath(settings.cache_dir, settings.maven_repository)
            broker = local_broker(self.folder / "kafka", free_port(), classpath)
            self._kafka = Kafka((await self._resources.enter_async_context(broker)).address)
        return self._kafka

    def up(self, worker: str, data: Path, *flags: str, **settings: str) -> AbstractAsyncContextManager[Server]:
        log, variables = self.path("logs", f"{data.name}.log"), self.variables(worker) | settings
        return serving(log, "phaseline", "up", "--data-dir", data, *flags, **variables)

    def phaseline(
        self, kafka: Kafka, prefix: str, data: Path, live: bool = False, worker: str = PHASELINE, **settings: str
    ) -> AbstractAsyncContextManager[Server]:
        """A backlog is read far quicker than it happened, so closed streams must leave sooner than `live`."""
        settings |= {} if live else {"PHASELINE_EVICT_AFTER": str(self.options.evict_after)}
        return self.up(worker, data, "--kafka", kafka.address, "--topic-prefix", prefix, **settings)

    async def command(self, worker: str, server: Server, name: str) -> Any:
        """The report of a command such as `verify`, whose work the server does. Raises Failed if it finds fault."""
        line = [name, "--json", "--url", server.http.base_url]
        return json.loads(await output_of("phaseline", *line, **self.variables(worker)))
