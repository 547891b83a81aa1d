"""The recorded Temporal scenarios, as JSON events."""

import json

from ingest.sources.temporal.translate import history_events, is_history
from schemas.records.emulator import DEFAULT_HOST


def namespace_of(scenario):
    return f"org-{scenario.partition('/')[2][:2]}"


def scenario_events(conformance, scenario, without=()):
    """Of a scenario such as pool/01-success. `without` names files, with or without their `.json`."""
    events = []
    for file in sorted((conformance / "temporal" / scenario).glob("*.json")):
        export = json.loads(file.read_text())
        if file.name not in without and file.stem not in without and isinstance(export, dict) and is_history(export):
            events += history_events(export, namespace_of(scenario), DEFAULT_HOST)
    # An earlier export of a run repeats the start of the later one.
    return list({event["event_id"]: event for event in events}.values())
