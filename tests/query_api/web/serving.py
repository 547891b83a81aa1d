"""A server with the lifecycles of the examples, and the events that the page's tests send it."""

from contextlib import contextmanager
from pathlib import Path

import yaml

from tests.support.inputs.events import core_event, plugin_event
from tests.support.running.servers import Server

EXAMPLES = Path(__file__).parents[3] / "examples"
MARKUP = """<img src=x onerror="alert(1)">/%41&'日本"""
SHUT = "<b>shut"
GATE = {
    "name": "gate",
    "names": ["gate"],
    "fields": ["outcome"],
    "states": ["open", SHUT],
    "probes": {"ready_if": ["open"], "objective": 90},
}
UNUSED = {"name": "unused_thing", "names": ["thing"]}  # until the test of the menu sends it an event
NOTE = {"name": "note", "names": ["note_id"]}  # with any states
# As many states as there can be. Any move is legal, but for one out of the last.
MAZE = {"name": "maze", "names": ["walker"], "states": {f"way to {n}": {"end": n == 255} for n in range(256)}}


@contextmanager
def serving(folder, *more_lifecycles, flags=(), **options):
    """It declares those above, and the examples' `order`, `store` and `ci_job`, with events in the plain form."""
    # The base loader keeps the key `on` as text.
    files = [yaml.load(path.read_text(), yaml.BaseLoader) for path in EXAMPLES.glob("*/phaseline.yaml")]
    plain = [{key: it[key] for key in it if key != "read"} for file in files for it in file["lifecycles"]]
    declared = sorted([GATE, UNUSED, NOTE, MAZE, *plain, *more_lifecycles], key=lambda it: it["name"])
    (folder / "declared.yaml").write_text(yaml.safe_dump({"lifecycles": declared}, sort_keys=False))
    server = Server(folder, "up", "--data-dir", "data", "--config", "declared.yaml", *flags, **options)
    try:
        yield server.ready()
    finally:
        server.stop()


def running_pipeline(engine, cores=2, **fields):
    steps = ((0, "Admitted"), (1, "Ready"))
    return [core_event(*step, core, engine, **fields) for core in range(cores) for step in steps]


def crash(second, engine, message="queue closed", core=1, **fields):
    return core_event(second, "RuntimeError", core, engine, error={"error_kind": "panic", "message": message}, **fields)


def failed_run(node, log="no camera frame"):
    steps = ((0, "queued"), (2, "scheduled"), (3, "initializing"), (10, "running"))
    end = plugin_event(40, "failed", "r1", node, reason="Error", return_code=3, error_log=log)
    return [*(plugin_event(*step, "r1", node) for step in steps), end]
