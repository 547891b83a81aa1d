"""`phaseline rebuild`."""

import json
import sys

import typer

from phaseline.client import Client, with_client
from phaseline.commands.shared.fetcher import Item
from phaseline.commands.shared.options import IdleDataDir, Json, Url, client_settings


async def _rebuild(client: Client) -> Item:
    number = (await client.call("/private/rebuild")).json()["rebuild"]
    while not (progress := (await client.call(f"/private/rebuild/{number}")).json()).pop("done"):
        hint = "" if progress["rebuilt_streams"] else "; it needs a running worker"
        print("{rebuilt_streams} of {streams} streams so far".format(**progress) + hint, file=sys.stderr)
    return {"rebuild": number, **progress}


def rebuild(url: Url = None, data_dir: IdleDataDir = None, as_json: Json = False) -> None:
    """Remake all derived state from the stored events. Once asked for, it finishes even if this command does not."""
    report = with_client(client_settings(url, data_dir), _rebuild)
    if as_json:
        print(json.dumps(report))
    else:
        for stream in report["not_rebuilt"]:
            print(f"{stream}: the base snapshot that retention left cannot be read; restore a backup")
        if report["set_aside"]:
            print("{set_aside} stored records were unreadable or misfiled, and are dead letters".format(**report))
        print("rebuild {rebuild}: {rebuilt_streams} of {streams} streams rebuilt".format(**report))
    raise typer.Exit(1 if report["not_rebuilt"] else 0)
