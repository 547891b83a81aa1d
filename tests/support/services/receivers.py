"""A webhook and a mail server on loopback, which keep what they are sent."""

import json
import threading
from contextlib import contextmanager
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

from phaseline.process.ports import free_port

SECRET = "pluvialis"  # in every address, and too plain for the log's masking to notice


class _Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        body, status = json.loads(self.rfile.read(int(self.headers["content-length"]))), self.server.status
        (self.server.bodies if status == 200 else self.server.refused).append(body)
        self.server.may_answer.wait(60)
        self.send_response(status)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


class Webhook(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Hook)
        self.status, self.bodies, self.refused, self.may_answer = 200, [], [], threading.Event()
        self.may_answer.set()

    def address(self, scheme="json", query=""):
        return f"{scheme}://127.0.0.1:{self.server_port}/{SECRET}{query}"

    @property
    def titles(self):
        return [each["title"] for each in self.bodies]

    def handle_error(self, *_):
        """A sender that was killed has hung up."""


@contextmanager
def webhook():
    with Webhook() as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.may_answer.set()
            server.shutdown()


class Mailbox:
    def __init__(self):
        self.port, self.mails, self.recipients, self.is_down = free_port(), [], set(), False

    def address(self, query=""):
        login = f"from=phaseline@example.org&to={SECRET}@example.org"
        return f"mailto://127.0.0.1:{self.port}?{login}&mode=insecure{query}"

    async def handle_DATA(self, server, session, envelope):
        if self.is_down:
            return "451 Try again later"
        self.recipients.update(envelope.rcpt_tos)
        self.mails.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"

    @property
    def titles(self):
        return [each["subject"] for each in self.mails]


@contextmanager
def mailbox():
    box = Mailbox()
    server = Controller(box, "127.0.0.1", box.port, server_hostname="localhost")
    server.start()
    try:
        yield box
    finally:
        server.stop()
