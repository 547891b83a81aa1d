"""A stand-in for the dataflow engine's admin server, with the shapes that its `admin-types` crate serialises."""

import json
import threading
from collections import deque
from dataclasses import dataclass, field

from tests.support.inputs.events import at
from tests.support.running.polling import Handler, serving

# The engine's own moves, which are fewer than Phaseline's.
_MOVES = {
    ("pending", "Admitted"): "starting",
    ("starting", "Ready"): "running",
    ("running", "ShutdownRequested"): "draining",
    ("running", "RuntimeError"): {"failed": "runtime_error"},
    ("draining", "Drained"): "stopped",
}


@dataclass
class _Instance:
    phase: object = "pending"
    events: deque = field(default_factory=lambda: deque(maxlen=10))
    last_seen: str = ""


class Engine:
    """Its clock gains a second with each event and each status."""

    def __init__(self, old=False):
        self.old = old  # no /api/v1, no generations and no /config
        self.config = {"version": "otel_dataflow/v1"}
        self.fails = {}  # a status code by route, or by "*"
        self.requests = []
        self.lock = threading.RLock()
        self.clock = 0
        self.restart()

    def restart(self):
        self.instances = {}  # by pipeline, core and generation
        self.active_generation, self.serving_generations, self.uncommitted_cores = 0, {}, set()
        self.rollouts = {}  # the last of each pipeline

    def _tick(self):
        self.clock += 1
        return at(self.clock).replace("000Z", "+00:00")

    def emit(self, *types, core=0, generation=0, pipeline="g:p", listed=True, message="index out of range", why=None):
        with self.lock:
            instance = self.instances.setdefault((pipeline, core, generation), _Instance())
            for name in types:
                instance.phase = _MOVES.get((str(instance.phase), name), instance.phase)
                instance.last_seen = self._tick()
                summary = {"Node": {"node": "out", "node_kind": "exporter", "error_kind": "panic", "message": message}}
                special = {"RuntimeError": {"Error": {name: summary}}, "ShutdownRequested": {"Request": name}}
                event = {"time": instance.last_seen, "type": special.get(name, {"Success": name})}
                if why and name == "ShutdownRequested":
                    event["message"] = why
                if listed:
                    instance.events.appendleft(event if self.old else {"Engine": event})

    def start(self, *cores, **where):
        for core in cores or [0]:
            self.emit("Admitted", "Ready", core=core, **where)

    def begin_rollout(self, generation, pipeline="g:p"):
        now = self._tick()
        named = {"rolloutId": f"rollout-{self.clock}", "targetGeneration": generation}
        self.rollouts[pipeline] = {**named, "state": "running", "startedAt": now, "updatedAt": now}

    def end_rollout(self, state="succeeded", pipeline="g:p", **more):
        self.rollouts[pipeline] = {**self.rollouts[pipeline], "state": state, "updatedAt": self._tick(), **more}

    def _pipeline(self, pipeline):
        shown = {
            (core, generation): {
                "phase": instance.phase,
                "lastHeartbeatTime": instance.last_seen,
                "conditions": [],
                "deletePending": False,
                "recentEvents": list(instance.events),
            }
            for (name, core, generation), instance in self.instances.items()
            if name == pipeline
        }
        cores = {
            str(core): status
            for (core, generation), status in shown.items()
            if generation == self.serving_generations.get(core, self.active_generation)
            and core not in self.uncommitted_cores
        }
        generations = {
            "instances": [{"coreId": c, "deploymentGeneration": g, "status": each} for (c, g), each in shown.items()],
            "activeGeneration": self.active_generation,
            "servingGenerations": {str(core): generation for core, generation in self.serving_generations.items()},
        }
        generations |= {"rollout": self.rollouts[pipeline]} if pipeline in self.rollouts else {}
        return {"conditions": [], "totalCores": len(cores), "cores": cores, **({} if self.old else generations)}

    def status(self):
        with self.lock:
            pipelines = {name: self._pipeline(name) for name, _, _ in self.instances}
            return {"generatedAt": self._tick(), "pipelines": pipelines}

    def serve(self):
        return serving(_Admin, self)


class _Admin(Handler):
    def do_GET(self):
        engine = self.server.stand_in
        engine.requests.append(self.path)
        routes = {"/api/v1/status": engine.status, "/api/v1/config": lambda: engine.config}
        routes = {"/pipeline-groups/status": engine.status} if engine.old else routes
        if code := engine.fails.get(self.path, engine.fails.get("*", 0 if self.path in routes else 404)):
            self.answer(code, b"hunter2")
        else:
            self.answer(200, json.dumps(routes[self.path]()).encode(), "application/json")
