"""What the tests of the polling collectors share: a loopback server, a sink in memory, and the command itself."""

import asyncio
import threading
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from lifecycles.shipped import SHIPPED
from tests.support.running.servers import PHASELINE, until_killed

ROWS = "SELECT count() FROM events WHERE type != 'Heartbeat'"


class Handler(BaseHTTPRequestHandler):
    def answer(self, code, body=b"", content_type="text/plain"):
        self.send_response(code)
        self.send_header("content-type", content_type)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class _QuietServer(ThreadingHTTPServer):
    def handle_error(self, *_):
        pass  # Collectors are killed in mid-request on purpose.


@contextmanager
def serving(handler, stand_in):
    """Gives the stand-in its `url`. The handler finds it at `self.server.stand_in`."""
    with _QuietServer(("127.0.0.1", 0), handler) as server:
        server.stand_in, stand_in.url = stand_in, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield stand_in
        finally:
            server.shutdown()


class Crash(Exception):
    pass


class MemorySink:
    def __init__(self):
        self.sent = []
        self.crashes = False  # after taking the events, and before acknowledging them

    async def send(self, events, wait):
        self.sent += events
        if self.crashes:
            raise Crash

    def events(self):
        return [event for event in self.sent if event.record.type != "Heartbeat"]

    def heartbeats(self):
        return [event.record for event in self.sent if event.record.type == "Heartbeat"]

    def folded(self):
        streams = defaultdict(dict)
        for event in self.events():
            streams[event.stream][event.time, event.event_id] = event
        return {stream: SHIPPED.fold_stream(stream, events.values()) for stream, events in streams.items()}


def run_until(collecting, *steps):
    """Run a collector while each step in turn, a function, is called until it gives a true value."""

    async def main():
        task = asyncio.create_task(collecting)
        async with asyncio.timeout(60):
            for step in steps:
                while not step():
                    assert not task.done(), task.result()
                    await asyncio.wait([task], timeout=0.01)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(main())


@contextmanager
def collector(folder, *arguments):
    """A process that ends by `kill -9`. Those of one folder share a position and a log."""
    line = [*PHASELINE, "collect", *arguments, "--data-dir", folder / "position"]
    with until_killed(line, folder / "collector.log") as process:
        yield process
    output = (folder / "collector.log").read_text()
    assert "Traceback" not in output and "hunter2" not in output, output
