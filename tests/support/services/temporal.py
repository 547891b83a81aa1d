"""A real Temporal dev server, stand-ins for Credimi's workflows, and a TLS front."""

import asyncio
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from datetime import timedelta

import hpack
from temporalio import activity, workflow
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.service import RPCError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from phaseline.process.ports import free_port
from tests.support.running.servers import until
from tests.support.services.programs import needed

QUEUE = "stand-ins"


@activity.defn(name="Start emulator")
async def start_emulator(given: dict) -> dict:
    return {"output": {"serial": "emulator-5580", "clone_name": f"clone-{activity.info().workflow_id}"}}


@activity.defn(name="Stop emulator")
async def stop_emulator(given: dict) -> dict:
    return {}


@workflow.defn(name="Dynamic Pipeline Workflow")
class Pipeline:
    """Boots an emulator, and stops it when it is told to finish."""

    finishing = False

    @workflow.signal
    def finish(self) -> None:
        self.finishing = True

    @workflow.run
    async def run(self, given: dict) -> None:
        limit = {"start_to_close_timeout": timedelta(minutes=1)}
        device = await workflow.execute_activity(start_emulator, {"payload": {}}, **limit)
        await workflow.wait_condition(lambda: self.finishing)
        await workflow.execute_activity(stop_emulator, {"payload": device["output"]}, **limit)


@workflow.defn(name="avd-pool-manager")
class Pool:
    """Grants nothing, and continues as new with the state that it is given."""

    state = None

    @workflow.signal
    def roll_over(self, state: dict) -> None:
        self.state = state

    @workflow.run
    async def run(self, given: dict) -> None:
        await workflow.wait_condition(lambda: self.state is not None)
        workflow.continue_as_new({"payload": {**given["payload"], "state": self.state}})


class DevServer:
    """Clients, workers and fronts run on a thread of their own, so that tests need not be async."""

    def __init__(self, port, loop):
        self.port, self.address, self._loop = port, f"127.0.0.1:{port}", loop

    def call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(90)

    def connect(self, namespace):
        """None until the server knows the namespace."""
        with suppress(RuntimeError, RPCError):
            client = self.call(Client.connect(self.address, namespace=namespace))
            self.call(client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace=namespace)))
            return client

    @contextmanager
    def working(self, namespace):
        """Gives a function that starts a stand-in workflow."""
        client = until(lambda: self.connect(namespace), "Temporal")

        async def start_worker():
            parts = {"workflows": [Pipeline, Pool], "activities": [start_emulator, stop_emulator]}
            worker = Worker(client, task_queue=QUEUE, workflow_runner=UnsandboxedWorkflowRunner(), **parts)
            return worker, asyncio.create_task(worker.run())

        worker, _running = self.call(start_worker())
        try:
            yield lambda kind, name, given: self.call(client.start_workflow(kind.run, given, id=name, task_queue=QUEUE))
        finally:
            self.call(worker.shutdown())

    def export(self, handle, namespace):
        line = [needed("temporal"), "workflow", "show", "-o", "json", "--address", self.address, "-n", namespace]
        return subprocess.run([*line, "-w", handle.id], check=True, capture_output=True).stdout

    @contextmanager
    def tls_front(self, certificate, key):
        """Demands a client certificate. Gives its address, and the headers of the calls that it has passed on."""
        context, calls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate), []
        context.load_cert_chain(certificate, key)
        context.set_alpn_protocols(["h2"])
        context.verify_mode = ssl.CERT_REQUIRED

        async def requests(reader, writer):
            decoder = hpack.Decoder()
            writer.write(await reader.readexactly(24))  # HTTP/2's preface
            while True:
                head = await reader.readexactly(9)
                frame = await reader.readexactly(int.from_bytes(head[:3]))
                if head[3] == 1:  # HEADERS
                    calls.append(dict(decoder.decode(frame)))
                writer.write(head + frame)

        async def answers(reader, writer):
            while piece := await reader.read(1 << 16):
                writer.write(piece)

        async def relay(reader, writer):
            inner_reader, inner_writer = await asyncio.open_connection("127.0.0.1", self.port)
            with suppress(OSError, EOFError):
                await asyncio.gather(requests(reader, inner_writer), answers(inner_reader, writer))
            inner_writer.close()
            writer.close()

        front = self.call(asyncio.start_server(relay, "127.0.0.1", 0, ssl=context))
        try:
            yield f"127.0.0.1:{front.sockets[0].getsockname()[1]}", calls
        finally:
            self._loop.call_soon_threadsafe(front.close)


@contextmanager
def dev_server(folder, namespaces):
    port, loop = free_port(), asyncio.new_event_loop()
    line = [needed("temporal"), "server", "start-dev", "--headless", "--ip=127.0.0.1", f"--port={port}"]
    line += [f"--namespace={name}" for name in namespaces]
    with (folder / "temporal.log").open("ab") as log, subprocess.Popen(line, stdout=log, stderr=log) as process:
        threading.Thread(target=loop.run_forever, daemon=True).start()
        try:
            server = DevServer(port, loop)
            until(lambda: process.poll() is not None or server.connect(namespaces[-1]), "Temporal")
            assert process.poll() is None, f"see the log in {folder}"
            yield server
        finally:
            process.kill()
            loop.call_soon_threadsafe(loop.stop)


def self_signed(folder, name):
    """A certificate that serves for a server, a client and their authority, and its key."""
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    line = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "2"]
    line += ["-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name}", "-addext", "basicConstraints=CA:FALSE"]
    subprocess.run([*line, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    return certificate, key
