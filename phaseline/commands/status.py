"""`phaseline status`: gather what an operator asks first."""

import json
import shutil
from typing import Annotated

import typer

from lifecycles.emulator.machines import AVD, RUN
from lifecycles.registry import stream_of
from lifecycles.table import Machine
from phaseline.client import Client, with_client
from phaseline.commands.fetching import Fetcher, Item
from phaseline.commands.options import IdleDataDir, Json, Url, client_settings
from phaseline.commands.status_text import Sections, status_lines
from schemas.errors import UserError

_NAMED_BY = {
    "pipelines": ["pipeline"],
    "pools": ["workflow_id"],
    "emulator-runs": ["workflow_id", "run_id", "pipeline"],
    "emulators": ["serial", "name"],
    "leases": ["lease", "holder_workflow_id"],  # A runner's ticket queues before there is a run.
    "hosts": ["host"],
}
_SECTIONS = {
    **{"pipeline": "pipelines", "pool": "pools", "lease": "leases", "emulator_run": "runs"},
    **{"emulator": "emulators", "recording": "recordings", "cleanup": "cleanups", "host": "hosts"},
}
_RUN_NAMES = ("namespace", "workflow_id", "run_id")
_MAX_RUNS = 5  # a serial or a pipeline has thousands


def _open_states(machine: Machine) -> str:
    return ",".join(state for state in machine.sources if state not in machine.closed)


async def _overview(fetcher: Fetcher) -> Sections:
    sections = {
        "pipelines": [each for each in await fetcher.items("pipelines", ready="false") if not each["closed"]],
        "pools": await fetcher.items("pools", state="open,paused"),
        "leases": await fetcher.items("leases", state="active,queued"),
        "runs": await fetcher.items("emulator-runs", state=_open_states(RUN)),
        "emulators": await fetcher.items("emulators", state=_open_states(AVD)),
        "cleanups": await fetcher.items("cleanups", state="retrying,failed,pending,abandoned"),
        "hosts": await fetcher.items("hosts"),
    }
    return {name: [each for each in items if not each["retired"]] for name, items in sections.items()}


async def _matches(fetcher: Fetcher, name: str) -> list[Item]:
    if stream_of(name) and (entity := await fetcher.entity(name)):
        # Lists add what is joined when read, such as a verdict.
        if entity["kind"] == "pipeline":
            return await fetcher.items("pipelines", **{key: entity[key] for key in ("engine", "group", "pipeline")})
        return [entity]
    return [
        each
        for route, fields in _NAMED_BY.items()
        for field in fields
        for each in await fetcher.items(route, **{field: name})
    ]


def _run_of(entity: Item) -> tuple[str, ...] | None:
    names = [entity.get(f"holder_{name}" if entity["kind"] == "lease" else name) for name in _RUN_NAMES]
    return tuple(map(str, names)) if all(names) else None


async def _about(fetcher: Fetcher, matches: list[Item]) -> Sections:
    """What has the name, with the whole of the runs that it is part of: open ones first, and then the newest."""
    matches = sorted(matches, key=lambda each: (not each["closed"], each["opened"]), reverse=True)
    runs = list(dict.fromkeys(filter(None, map(_run_of, matches))))[:_MAX_RUNS]
    found = [each for each in matches if _run_of(each) in (None, *runs)]
    for run in runs:
        names = dict(zip(_RUN_NAMES, run, strict=True))
        for route in ("emulator-runs", "emulators", "recordings", "cleanups"):
            found += await fetcher.items(route, **names)
        found += await fetcher.items("leases", holder_run_id=names["run_id"], holder_namespace=names["namespace"])
    for pool in [each for each in matches if each["kind"] == "pool"]:
        names = {"namespace": pool["namespace"], "workflow_id": pool["workflow_id"]}
        found += await fetcher.items("leases", state="active,queued", **names)
    sections: Sections = {name: [] for name in (*_SECTIONS.values(), "others")}
    for entity in {each["id"]: each for each in found}.values():
        sections[_SECTIONS.get(entity["kind"], "others")].append(entity)
    return sections


def _concerns(finding: Item, ids: list[str], name: str) -> bool:
    evidence = finding["evidence"]
    device = evidence.get("device", {})  # An emulator that no run claims is no entity.
    return name in (device.get("serial"), device.get("name")) or any(
        f"{cited['id']}.".startswith(f"{each}.") for cited in evidence["entities"] for each in ids
    )


async def _status(client: Client, name: str | None) -> tuple[Sections, Item]:
    fetcher = Fetcher(client)
    findings = await fetcher.items("findings")
    if not name:
        return {"findings": findings, **await _overview(fetcher)}, fetcher.freshness
    sections = await _about(fetcher, await _matches(fetcher, name))
    ids = [each["id"] for items in sections.values() for each in items]
    findings = [each for each in findings if each["id"] == name or _concerns(each, ids, name)]
    if not ids and not findings:
        raise UserError(f"{name!r} is no known id, workflow, run, ticket, serial, clone name, host or pipeline")
    return {"findings": findings, **sections}, fetcher.freshness


def status(
    name: Annotated[
        str | None, typer.Argument(help="An id, a workflow, run or ticket id, a serial, a clone, a host or a pipeline.")
    ] = None,
    url: Url = None,
    data_dir: IdleDataDir = None,
    as_json: Json = False,
) -> None:
    """Show findings, pipelines that are not ready, pools, runs and failed cleanups; or all about one NAME."""
    sections, freshness = with_client(client_settings(url, data_dir), lambda client: _status(client, name))
    if as_json:
        print(json.dumps({**sections, "freshness": freshness}))
    else:
        width = max(40, shutil.get_terminal_size().columns)
        print("\n".join(status_lines(sections, freshness, width, in_full=bool(name))))
