"""A stand-in for the Sage data API, with the behaviour that waggle-sensor/beehive-data-api documents."""

import json
import queue
import re
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlsplit

from schemas.times import format_time, parse_time
from tests.support.running.polling import Handler, serving


def record(time, name, run="a", vsn="W001"):
    value = {"goal_id": "g", "plugin_name": "p", "pluginruntime_pod_instance": run, "plugin_args": "--password hunter2"}
    name = f"sys.scheduler.status.plugin.{name}"
    return {"timestamp": format_time(time), "name": name, "value": json.dumps(value), "meta": {"vsn": vsn}}


def goal_record(time, name):
    value = json.dumps({"goal_id": "g", "goal_name": "birds"})
    return {**record(time, name), "name": f"sys.scheduler.status.goal.{name}", "value": value}


class Sage:
    def __init__(self):
        self.stored = []
        self.queries = []  # (start, end)
        self.faults = []  # for the next queries: a status code, "cut", "early end", or None for no fault
        self.streams = []
        self.has_stream = True
        self.authorization = None

    def broadcast(self, *records):
        for stream in list(self.streams):
            for each in records:
                stream.put(each)

    def end_streams(self):
        self.broadcast(None)

    @contextmanager
    def serve(self):
        with serving(_DataApi, self):
            yield self
        self.end_streams()


class _DataApi(Handler):
    def do_POST(self):
        sage, query = self.server.stand_in, json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path != "/api/v1/query":
            return self.answer(404)
        if set(query) - {"start", "end", "filter", "head", "tail"}:
            return self.answer(400)
        sage.authorization = self.headers["authorization"]
        start, end = parse_time(query["start"]), parse_time(query["end"])
        fault = sage.faults.pop(0) if sage.faults else None
        found = [
            each
            for each in sage.stored
            if start <= parse_time(each["timestamp"]) < end
            and all(re.fullmatch(want, {**each, **each["meta"]}[key]) for key, want in query["filter"].items())
        ]
        sage.queries.append((start, end))
        if isinstance(fault, int):
            return self.answer(fault)
        if fault == "early end":
            found = found[:1]
        body = "".join(f"{json.dumps(each)}\n" for each in sorted(found, key=lambda each: each["name"])).encode()
        return self.answer(200, body[:-20] if fault == "cut" else body)

    def do_GET(self):
        sage, url = self.server.stand_in, urlsplit(self.path)
        if url.path != "/api/v0/stream" or not sage.has_stream:
            return self.answer(502 if url.path == "/api/v0/stream" else 404)
        wanted, messages = dict(parse_qsl(url.query)), queue.SimpleQueue()
        topic = re.escape(wanted["name"]).replace(r"\*", "[^.]+")
        sage.streams.append(messages)
        try:
            self.answer(200, b":keepalive\n\n", "text/event-stream")
            while each := messages.get():
                if re.fullmatch(topic, each["name"]) and re.search(wanted.get("vsn", "").upper(), each["meta"]["vsn"]):
                    self.wfile.write(f"event: message\ndata: {json.dumps(each)}\n\n".encode())
        finally:
            sage.streams.remove(messages)
        return None
