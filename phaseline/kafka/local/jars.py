"""Fetch Kafka's pinned jars once per user."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

from jgo.maven import MavenContext
from rich.console import Console
from rich.progress import track

from schemas.errors import UserError

PINNED = dict(
    line.split()
    for line in (files("phaseline.kafka.local") / "jars.txt").read_text("utf-8").splitlines()
    if not line.startswith("#")
)
KAFKA_VERSION = next(iter(PINNED)).rpartition(":")[2]


def _intact(jar: Path, coordinate: str) -> bool:
    return jar.is_file() and hashlib.sha256(jar.read_bytes()).hexdigest() == PINNED[coordinate]


def _fetch(coordinate: str, target: Path, repository: str | None) -> None:
    group, artifact, version = coordinate.split(":")
    advice = "check the network, or set PHASELINE_MAVEN_REPOSITORY to a mirror of Maven Central"
    with TemporaryDirectory(dir=target.parent) as scratch:
        remotes = {"mirror": repository.rstrip("/")} if repository else None
        context = MavenContext(repo_cache=Path(scratch), local_repos=[], remote_repos=remotes, timeout=60)
        try:
            jar = context.project(group, artifact).at_version(version).artifact().resolve()
        except (OSError, RuntimeError) as error:
            raise UserError(f"cannot download {coordinate} ({type(error).__name__}); {advice}") from error
        if not _intact(jar, coordinate):
            raise UserError(f"the download of {coordinate} does not have its pinned checksum; {advice}")
        jar.replace(target)


def kafka_classpath(cache: Path, repository: str | None = None) -> list[Path]:
    folder = cache.expanduser().absolute() / "jars"
    jars = {coordinate: folder / f"{coordinate.replace(':', '-')}.jar" for coordinate in PINNED}
    if missing := [coordinate for coordinate, jar in jars.items() if not _intact(jar, coordinate)]:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(f"cannot keep Kafka in {folder} ({error.strerror}); set PHASELINE_CACHE_DIR") from None
        with ThreadPoolExecutor(4) as pool:
            fetches = pool.map(lambda coordinate: _fetch(coordinate, jars[coordinate], repository), missing)
            title = f"Fetching Apache Kafka {KAFKA_VERSION}"
            list(track(fetches, title, total=len(missing), console=Console(stderr=True)))
    return list(jars.values())
