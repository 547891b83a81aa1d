"""The guides to the collectors are followed, each with a real server or a stand-in as the system to watch."""

import json
from contextlib import contextmanager

import pytest

from schemas.times import parse_time
from tests.docs.reader import COLLECTING, Reader
from tests.support.running.servers import Server
from tests.support.services.kube import running_kube, write_kubeconfig
from tests.support.services.otap_engine import Engine
from tests.support.services.sage_api import Sage, record
from tests.support.services.temporal import dev_server

pytestmark = pytest.mark.system


@contextmanager
def kubernetes(folder):
    with running_kube(folder) as kube:
        kube.namespace("web")
        metadata = {"name": "report", "labels": {"team": "vision"}}
        spec = {"containers": [{"name": "main", "image": "example/report"}]}
        kube.call("POST", f"{kube.namespace('jobs')}/pods", {"metadata": metadata, "spec": spec})
        write_kubeconfig(folder / "kubeconfig", kube.url, authority=folder / "certs/apiserver.crt")
        yield {}


@contextmanager
def engines(_folder):
    with Engine().serve() as first, Engine().serve() as second:
        second.start(0, pipeline="logs:main")
        yield {"http://10.0.0.5:8080": first.url, "http://10.0.0.6:8080": second.url}


@contextmanager
def waggle(_folder):
    with Sage().serve() as sage:
        for day, name in ((2, "running"), (3, "complete")):
            sage.stored.append(record(parse_time(f"2024-08-0{day}T00:00:00Z"), name, vsn="W023"))
        yield {"https://data.sagecontinuum.org": sage.url}


@contextmanager
def emulators(folder):
    listing = json.dumps([{"serial": "emulator-5580", "name": "clone-1", "booted": True}])
    (folder / "avdctl").write_text(f"#!/bin/sh\necho '{listing}'\n")
    (folder / "avdctl").chmod(0o755)
    with dev_server(folder, ["acme"]) as temporal:
        yield {"127.0.0.1:7233": temporal.address, "ssh emulators.example avdctl": str(folder / "avdctl")}


WATCHED = {
    "docs/producers/collect-kubernetes.md": kubernetes,
    "docs/producers/collect-otap.md": engines,
    "docs/producers/collect-waggle.md": waggle,
    "docs/producers/collect-emulators.md": emulators,
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("served"), "up", "--data-dir", "data")
    try:
        yield server.ready()
    finally:
        server.stop()


@pytest.mark.parametrize("page", COLLECTING)
def test_a_collectors_guide(server, page, tmp_path):
    variables = {"PHASELINE_DATA_DIR": str(tmp_path / "positions"), "KUBECONFIG": str(tmp_path / "kubeconfig")}
    with WATCHED[page](tmp_path) as own:
        Reader(tmp_path, server, own, **variables).follows(page)
