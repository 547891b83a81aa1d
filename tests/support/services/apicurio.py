"""A real schema registry: Apicurio's, from Maven Central, in memory. It speaks Confluent's API under a path."""

import hashlib
import subprocess
import tarfile
from contextlib import contextmanager, suppress

import httpx
from jgo.maven import MavenContext

from phaseline.process.ports import free_port
from phaseline.settings.model import Settings
from tests.support.running.servers import until

VERSION = "2.3.1.Final"
SHA256 = "be3a1b4358cf0e4a1b11a8a4dca04ea9c25f575fb70a9fc93d3f2df0f8fbbfd8"
QUICK_JAVA = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]


def _unpack(folder):
    settings = Settings()
    remotes = {"mirror": settings.maven_repository.rstrip("/")} if settings.maven_repository else None
    context = MavenContext(repo_cache=settings.cache_dir / "tests", local_repos=[], remote_repos=remotes, timeout=60)
    archive = context.project("io.apicurio", "apicurio-registry-app").at_version(VERSION).artifact("all", "tar.gz")
    file = archive.resolve()
    assert hashlib.sha256(file.read_bytes()).hexdigest() == SHA256, f"delete {file}, which is damaged"
    with tarfile.open(file) as contents:
        contents.extractall(folder)


def _answers(url):
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/subjects", trust_env=False).is_success


@contextmanager
def apicurio(folder):
    """Yields the URL of an empty registry."""
    _unpack(folder)
    port, log = free_port(), folder / "log"
    address = ["-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}"]
    line = ["java", *QUICK_JAVA, *address, "-jar", f"apicurio-registry-app-{VERSION}-runner.jar"]
    with log.open("wb") as output, subprocess.Popen(line, cwd=folder, stdout=output, stderr=output) as process:
        try:
            url = f"http://127.0.0.1:{port}/apis/ccompat/v6"
            until(lambda: process.poll() is not None or _answers(url), "Apicurio")
            assert process.poll() is None, log.read_text()
            yield url
        finally:
            process.kill()
