"""Situations from public reports, each imported as its `case.json` says. The expected values are model-labelled."""

import asyncio
import json
from contextlib import chdir
from random import Random

import pytest

from ingest.files.detection import Names
from ingest.files.importer import import_files
from processors.fold.batch import BatchFold
from tests.support.inputs.events import admitted
from tests.support.running.in_process import client_command, refolded, shown


@pytest.fixture(scope="module")
def cases(conformance):
    found = {path.parent: json.loads(path.read_text()) for path in sorted(conformance.glob("reports/*/case.json"))}
    assert len(found) >= 18
    return found


def value_at(value, path):
    """`a.0.b` is a path into an answer, and `*` gives the sorted values over a list."""
    step, _, rest = path.partition(".")
    if not step or value is None:
        return value
    if step == "*":
        return sorted(value_at(item, rest) for item in value)
    by_name = {str(index): item for index, item in enumerate(value)} if isinstance(value, list) else value
    return value_at(by_name.get(step), rest)


@pytest.mark.system
def test_every_report_gets_its_result(cases, launch):
    server, got = launch("up", "--data-dir", "data"), {}
    for folder, case in cases.items():
        with chdir(folder):
            imported = client_command("import", *case["import_args"], "--json", "--url", server.url)
        answer = {**server.http.get(case["check"]).json(), "import": json.loads(imported.stdout)}
        got[folder.name] = {path: value_at(answer, path) for path in case["expected"]}
    assert got == {folder.name: case["expected"] for folder, case in cases.items()}
    assert server.differences() == []


def events_of(folder, arguments):
    """What `phaseline import` would send."""
    files = [folder / name for name in arguments if (folder / name).is_file()]
    flags = arguments[len(files) :]
    given = dict(zip(flags[::2], flags[1::2], strict=True))
    names, sent = Names(cluster=given.get("--cluster"), namespace=given.get("--namespace")), []

    async def post(_, lines):
        sent.extend(admitted(json.loads(line)) for line in lines.splitlines())
        return {"accepted": 0, "rejected": []}

    asyncio.run(import_files(post, files, print, names))
    return sent


def test_the_reports_give_the_same_history_shuffled_repeated_and_in_parts(cases, reused_history):
    def history(events, part):
        database = reused_history.emptied()
        batch_fold = BatchFold(database, {}, 0)
        for start in range(0, len(events), part):
            batch_fold.commit(events[start : start + part], [], 0)
            refolded(batch_fold)
        return shown(database, "entities", "transitions", "intervals", "pod_runs", "dead_letters")

    events = [event for folder, case in cases.items() for event in events_of(folder, case["import_args"])]
    in_order = history(events, len(events))
    assert len(in_order["entities"]) >= len(cases)
    for seed in range(2):
        assert history(Random(seed).sample(2 * events, 2 * len(events)), 12) == in_order
