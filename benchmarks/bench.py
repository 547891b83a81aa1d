"""What the measures share: the options, the work folder and the broker."""

import argparse
import shutil
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from pathlib import Path

from benchmarks.kafka import Kafka
from benchmarks.messages import Messages, Workload
from benchmarks.processes import Server, serving
from phaseline.kafka.local.broker import local_broker
from phaseline.kafka.local.jars import kafka_classpath
from phaseline.process.ports import free_port
from phaseline.settings.model import Settings


class Bench:
    def __init__(self, options: argparse.Namespace, resources: AsyncExitStack) -> None:
        self.options = options
        self.folder: Path = options.work_dir.absolute()
        self.base = Workload(options.events, options.streams)
        self.long = Workload(10 * options.events, options.streams)
        # About 2% of the tellers are between two streams at any time, and ten times as many must be open.
        self.wide = Workload(options.events, round(10.3 * options.streams))
        self._resources = resources
        self._kafka = Kafka(options.kafka) if options.kafka else None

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

    def phaseline(
        self, kafka: Kafka, prefix: str, data: Path, live: bool = False
    ) -> AbstractAsyncContextManager[Server]:
        """A backlog is read far quicker than it happened, so closed streams must leave sooner than `live`."""
        flags = ["--kafka", kafka.address, "--topic-prefix", prefix, "--data-dir", data]
        settings = {} if live else {"PHASELINE_EVICT_AFTER": str(self.options.evict_after)}
        return serving(self.path("logs", f"{data.name}.log"), "phaseline", "up", *flags, **settings)
