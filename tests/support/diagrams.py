"""Draw the manual's state diagrams from the rules. Run this module to bring the pages up to date."""

import re
from collections import defaultdict
from itertools import product
from pathlib import Path

from lifecycles.emulator import machines
from lifecycles.pipeline.machine import EVENT_TYPES, Status, step
from lifecycles.plugin.runs import OPEN_STATES, ORDER
from tests.support.inputs.events import entities, fold, plugin_event
from tests.support.inputs.pods import ended, pod, running, the_pod, waiting

DOCS = Path(__file__).parents[2] / "docs"
DIAGRAM = re.compile(r"```mermaid\n%% (\w+)\b.*?```", re.DOTALL)


def _core_moves():
    events, statuses = defaultdict(dict), [Status()]
    for status in statuses:
        for event in EVENT_TYPES:
            # It is legal in every phase, so its arrows would hide the rest.
            after = step(status, event) if event != "ForceDeleteRequested" else None
            if after and after.phase != status.phase:
                events[status.phase, after.phase][event] = None
            if after and after not in statuses:
                statuses.append(after)
    return {move: ", ".join(names) for move, names in events.items()}


def _plugin_run_moves():
    def state_after(*steps):
        events = [plugin_event(10 * number, event_type, run) for number, (event_type, run) in enumerate(steps)]
        return entities(fold(*events), "plugin_run")[0].state

    newer_run = ("queued", "newer")
    steps = [*((state, "run") for state in ORDER), newer_run]
    lives = [*([first] for first in steps[:-1]), [steps[0], newer_run]]
    return [(state_after(*life), state_after(*life, then)) for life, then in product(lives, steps)]


def _pod_moves():
    snapshots = [
        ("Pending", []),
        ("Pending", [waiting("ContainerCreating")]),
        ("Running", [running(2)]),
        ("Succeeded", [ended(2, 3)]),
        ("Failed", [ended(2, 3, code=1)]),
    ]
    return [
        (the_pod(pod(1, *first)).state, the_pod(pod(1, *first), pod(2, *second)).state)
        for first, second in product(snapshots, repeat=2)
    ]


def _table_moves(machine):
    return [(source, state) for state, sources in machine.sources.items() for source in sources]


def _draw(moves, box="", boxed=()):
    """A move that every boxed state has is drawn once, from the box. `moves` may map each to its label."""
    labels = moves if isinstance(moves, dict) else dict.fromkeys(moves, "")
    arrows, inside = {}, []
    for (source, target), label in labels.items():
        if source == target:
            continue
        if source in boxed and target in boxed:
            inside.append(f"        {source} --> {target}")
        else:
            is_shared = source in boxed and all((each, target) in labels for each in boxed)
            arrows[box if is_shared else source, target] = label and f": {label}"
    lines = [f"    state {box} {{", *inside, "    }"] if boxed else []
    lines += [f"    {source} --> {target}{label}" for (source, target), label in arrows.items()]
    return "\n".join(["stateDiagram-v2", *lines])


def diagrams():
    return {
        "core": _draw(_core_moves()),
        "plugin_run": _draw(_plugin_run_moves(), "Open", OPEN_STATES),
        "pod": _draw(_pod_moves(), "Live", ("scheduled", "initializing", "running")),
        "emulator_run": _draw(_table_moves(machines.RUN), "Working", machines.RUN.sources["cleanup"]),
        "emulator": _draw(
            _table_moves(machines.AVD), "Unstopped", (*machines.BOOTING, "ready", "recording", "boot_failed")
        ),
        "recording": _draw(_table_moves(machines.RECORDING)),
        "cleanup": _draw(
            [*_table_moves(machines.STEP), *_table_moves(machines.LETTER)], "Trying", machines.STEP.sources["failed"]
        ),
        "pool": _draw(_table_moves(machines.POOL)),
        "lease": _draw(_table_moves(machines.LEASE)),
    }


def redrawn(text, drawn):
    return DIAGRAM.sub(
        lambda found: f"```mermaid\n%% {found[1]}, drawn by python -m tests.support.diagrams\n{drawn[found[1]]}\n```",
        text,
    )


if __name__ == "__main__":
    drawn = diagrams()
    for page in DOCS.rglob("*.md"):
        page.write_text(redrawn(page.read_text(), drawn))
