"""The example workload's readiness probe, run as its manifest runs it."""

import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from phaseline.process.ports import free_port
from tests.support.deployment import manifests, phaseline_container, pod_specs, variables_of
from tests.support.inputs.events import core_event

pytestmark = pytest.mark.system


@pytest.fixture
def probe(tmp_path):
    """Gives whether the pod is ready, and why. Each `pod` has a memory of its own."""
    [mounted] = [each["configMap"]["name"] for each in pod_specs()["engine"]["volumes"] if "configMap" in each]
    _, script = phaseline_container("engine")["readinessProbe"]["exec"]["command"]
    source = manifests("ConfigMap")[mounted]["data"][Path(script).name]

    def ask(port, pod="first", **overrides):
        overrides |= {"PHASELINE_URL": f"http://127.0.0.1:{port}", "VERDICT_FILE": str(tmp_path / pod)}
        variables = variables_of("engine", tmp_path, **overrides)
        done = subprocess.run([sys.executable, "-S", "-c", source], env=variables, capture_output=True, text=True)
        assert done.stderr == ""
        return done.returncode == 0, done.stdout

    return ask


class EmptyProxy(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(503)


@pytest.fixture
def empty_proxy():
    with HTTPServer(("127.0.0.1", 0), EmptyProxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield proxy.server_port
        proxy.shutdown()


def says(answer, ready, words):
    assert answer[0] is ready and words in answer[1], answer


def test_it_starts_cold_follows_the_verdict_and_keeps_it_through_an_outage(probe, launch, empty_proxy, tmp_path):
    port = free_port()
    says(probe(port), True, "no verdict yet")
    says(probe(empty_proxy), True, "no verdict yet (503")

    access = {name: value for name, value in variables_of("phaseline-api", tmp_path).items() if "TOKEN" in name}
    open_routes = variables_of("phaseline-api", tmp_path)["PHASELINE_OPEN_ROUTES"]
    server = launch("up", "--data-dir", "data", port=port, PHASELINE_OPEN_ROUTES=open_routes, **access)
    server.http.headers["authorization"] = "Bearer the-write-token"
    says(probe(port), True, "no verdict yet (404")
    server.post(core_event(0, "Admitted", engine="engine-0"))
    says(probe(port), False, "0 of 1")
    server.post(core_event(1, "Ready", engine="engine-0"))
    says(probe(port), True, "1 of 1")
    says(probe(port, "second"), True, "1 of 1")

    # A wrong call stops a new pod, and takes no running one out of service.
    for status, route in ((200, "readyz"), (400, "api/v1/readyz?engin=engine-0"), (401, "api/v1/pipelines")):
        wrong = {"VERDICT_URL": f"{server.url}/{route}"}
        says(probe(port, "new", **wrong), False, f"check VERDICT_URL and open_routes ({status}")
        says(probe(port, **wrong), True, "the last verdict stands")

    server.post(core_event(2, "RuntimeError", engine="engine-0"))
    says(probe(port, "second"), False, "0 of 1")
    server.stop()
    for outage in (port, empty_proxy):
        says(probe(outage), True, "the last verdict stands: 1 of 1")
        says(probe(outage, "second"), False, "the last verdict stands: 0 of 1")
    with socket.create_server(("127.0.0.1", 0)) as hanging:
        says(probe(hanging.getsockname()[1]), True, "(no answer in")
