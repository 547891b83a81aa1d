"""Build, start and check the Kafka Streams app in kafka_streams/: BROKER PREFIX GROUP FOLDER"""

import asyncio
import os
import shutil
import sys
import time
from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache
from operator import attrgetter
from pathlib import Path
from subprocess import PIPE, STDOUT

from benchmarks.bench import Bench
from benchmarks.figures import Failed, progress
from benchmarks.messages import PARTITIONS, ROOT, Workload, digest
from lifecycles.shipped import SHIPPED
from schemas.events import Event
from schemas.topics import Topics
from schemas.versions import SCHEMAS
from schemas.wire import framing

_PROJECT = "benchmarks/peers/kafka_streams"
SOURCES = (f"{_PROJECT}/pom.xml", f"{_PROJECT}/src/**/*.java")
_TAIL = 16  # as in Fold.java
_WARM_UP_MESSAGES = 500_000


async def _built(work_folder: Path) -> Path:
    project = work_folder / f"kafka-streams-{digest(*SOURCES)}"
    if not project.exists():
        progress("building the Kafka Streams app")
        partial = project.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        shutil.copytree(ROOT / _PROJECT, partial, ignore=shutil.ignore_patterns("target"))
        line = ["mvn", "--quiet", "--batch-mode", "compiler:compile", "dependency:copy-dependencies"]
        maven = await asyncio.create_subprocess_exec(*line, cwd=partial, stdout=PIPE, stderr=STDOUT)
        output, _ = await maven.communicate()
        if maven.returncode:
            raise Failed(f"Maven could not build the Kafka Streams app: {output.decode()[:2000]}")
        partial.rename(project)
    return project / "target"


async def variables(bench: Bench, load: Workload) -> dict[str, str]:
    """The environment that this program needs. The app is built if the work folder does not have it."""
    if not (shutil.which("mvn") and shutil.which("java")):
        raise Failed("the peer `streams` needs Maven and a JDK, 17 or later; install them, or name others with --peer")
    target = await _built(bench.folder)
    return {
        "CLASSPATH": f"{target / 'classes'}{os.pathsep}{target / 'dependency' / '*'}",
        "WARM_UP_MESSAGES": str(min(bench.messages(load).count, _WARM_UP_MESSAGES)),
    }


def _within_tail(arrivals: Iterable[Event]) -> list[Event]:
    """A stream's distinct events, less each that arrives after more than a tail of later ones."""
    kept: list[Event] = []
    for event in arrivals:
        too_late = len(kept) > _TAIL and event.time <= kept[-_TAIL - 1].time
        if not too_late and all(event.event_id != each.event_id for each in kept[-_TAIL:]):
            insort(kept, event, key=attrgetter("time"))
    return kept


@cache
def _expected(bench: Bench, load: Workload) -> tuple[Counter[str], int]:
    """The lines of the app's report by Phaseline's rules, and how many events they come from."""
    progress("folding the workload, to check Kafka Streams")
    streams: dict[str, list[tuple[str, bytes]]] = defaultdict(list)
    for topic, _, stream, value in bench.messages(load):
        streams[stream].append((topic, value))
    lines, folded, now = Counter[str](), 0, time.time_ns()
    for stream, messages in streams.items():
        events = _within_tail(framing.decode(value, topic, now) for topic, value in messages)
        entities = SHIPPED.lifecycle_of(stream).entities(stream, SHIPPED.fold_stream(stream, events)[-1].point.state)
        lines[f"{stream} events {len(events)}"] += 1
        lines.update(f"{stream} {entity.kind} {entity.state} {entity.since}" for entity in entities)
        folded += len(events)
    return lines, folded


def check(bench: Bench, load: Workload, data: Path) -> str:
    """Require each stream's number of events, and each entity's state and its time, to be Phaseline's."""
    report = data / "report"
    if not report.exists():
        raise Failed(f"Kafka Streams wrote no report; see {bench.path('logs', 'streams.log')}")
    found, (wanted, folded) = Counter(report.read_text().splitlines()), _expected(bench, load)
    if found != wanted:
        extra, missing = found - wanted, wanted - found
        raise Failed(
            f"Kafka Streams disagrees with Phaseline's rules: {report} has {extra.total():,} wrong lines, such as "
            f"{sorted(extra)[:1]}, and lacks {missing.total():,}, such as {sorted(missing)[:1]}"
        )
    return (
        f"every entity's state is what Phaseline's rules give without the {load.events - folded:,} events "
        f"that it dropped as over {_TAIL} late; it stores no history"
    )


def main(broker: str, prefix: str, group: str, folder: str) -> None:
    """Become the JVM, so that the process that is gauged and stopped is the app."""
    topics = ",".join(Topics(prefix, PARTITIONS).sources)
    schemas = [f"{number}={ROOT / 'schemas' / 'avro' / schema.name}.avsc" for number, schema in SCHEMAS.items()]
    java = ["java", "-Xmx1g", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
    os.execvp("java", [*java, "App", broker, topics, group, folder, os.environ["WARM_UP_MESSAGES"], *schemas])


if __name__ == "__main__":
    main(*sys.argv[1:])
