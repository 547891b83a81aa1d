"""Headless Chromium, and a reverse proxy that can fail between it and Phaseline."""

import re
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

from playwright.sync_api import sync_playwright

from tests.support.services.programs import needed

PREFIX = "/ops/phaseline"
_REQUEST_LINE = re.compile(rb"(GET|POST) (\S+) HTTP/1\.1\r\n")


@contextmanager
def chromium():
    program = needed("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])
        try:
            yield browser
        finally:
            browser.close()


class _Relay(socketserver.BaseRequestHandler):
    def _answers(self, upstream):
        with suppress(OSError):
            while (data := upstream.recv(1 << 16)) and self.server.mode != "down":
                if self.server.mode != "silent":
                    self.request.sendall(data)
            self.request.shutdown(socket.SHUT_RDWR)

    def handle(self):
        with suppress(OSError), socket.create_connection(self.server.upstream) as upstream:
            threading.Thread(target=self._answers, args=[upstream], daemon=True).start()
            while data := self.request.recv(1 << 16):
                line = _REQUEST_LINE.match(data)
                if self.server.mode == "down" or (line and not line[2].startswith(f"{PREFIX}/".encode())):
                    self.request.sendall(b"HTTP/1.1 502 Bad Gateway\r\nconnection: close\r\ncontent-length: 0\r\n\r\n")
                    break
                upstream.sendall(data.replace(PREFIX.encode(), b"", 1) if line else data)
            upstream.shutdown(socket.SHUT_RDWR)


@contextmanager
def behind_a_prefix(server):
    """Serves Phaseline under PREFIX alone. Set its `mode` to "down", to "silent" as a dead link is, or to None."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Relay) as proxy:
        proxy.daemon_threads, proxy.upstream, proxy.mode = True, ("127.0.0.1", server.port), None
        proxy.url = f"http://127.0.0.1:{proxy.server_address[1]}{PREFIX}"
        threading.Thread(target=proxy.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
