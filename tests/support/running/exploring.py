"""Schemathesis against a running Phaseline. A long campaign: python -m tests.support.running.exploring EXAMPLES SEED"""

import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.inputs.events import at, core_event, emulator_event, host_snapshot, plugin_event, pool_event
from tests.support.inputs.pods import as_events, pod, running
from tests.support.inputs.workloads import deployment, job, node
from tests.support.running.servers import Server

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
# A probe's 503 is a verdict. The feed never ends, and tests of its own try its parameters.
CONFIG = """
[[operations]]
include-path-regex = "^/api/v1/.*(livez|readyz)$"
checks.not_a_server_error.expected-statuses = ["2xx", "3xx", "4xx", "503"]

[[operations]]
include-path = "/api/v1/changes"
enabled = false
"""


def send_one_of_each_kind(server, name):
    """`name` is given to every engine, node, cluster, namespace and host, and to much else."""
    names = {"engine": name, "group": name, "pipeline": name}
    server.post(
        *(core_event(second, event_type, **names) for second, event_type in enumerate(["Admitted", "Ready"])),
        {"time": at(1), "type": "Heartbeat", "engine": name, "ttl": 2**31 - 1},
    )
    server.post(plugin_event(0, "queued", name, name), plugin_event(1, "failed", name, name, reason=name))
    server.post(plugin_event(0, "goal.received", node=name, plugin="", attributes={"goal_name": name}))
    server.post(*as_events(pod(1, "Running", [running(2)], metadata={"namespace": name, "name": name}), cluster=name))
    server.post(*as_events(deployment(metadata={"namespace": name, "name": name}), job(), node(), cluster=name))
    server.post(
        emulator_event(0, "avd.ready", name, name, name, avd="1", serial="emulator-5554", host=name),
        emulator_event(1, "recording.started", name, name, name, avd="1", serial="emulator-5554"),
        emulator_event(2, "cleanup.step", name, name, name, step="stop", phase="running"),
        pool_event(0, "lease.granted", name, name),
        host_snapshot(3, name, host=name),
        {"time": at(4), "type": "Retired", "namespace": name, "attributes": {"id": "plugin.gone"}},
    )


def explore(server, examples, seed, *options):
    (server.folder / "schemathesis.toml").write_text(CONFIG)
    return subprocess.run(
        [
            *(Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json", "--checks", CHECKS),
            *("--max-examples", str(examples), "--seed", str(seed), "--generation-database", "none", *options),
        ],
        cwd=server.folder,
        capture_output=True,
        text=True,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Path(folder), "up", "--data-dir", "data").ready()
        try:
            send_one_of_each_kind(server, "a")
            result = explore(server, *sys.argv[1:])
        finally:
            server.stop()
        print(result.stdout, result.stderr, server.output, sep="\n")
        sys.exit(result.returncode)
