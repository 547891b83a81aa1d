"""`phaseline verify`."""

import json

import typer

from phaseline.client import with_client
from phaseline.commands.shared.options import IdleDataDir, Json, Url, client_settings


def verify(url: Url = None, data_dir: IdleDataDir = None, as_json: Json = False) -> None:
    """Fold the stored events afresh, and compare the result with SQL and the API."""
    report = with_client(client_settings(url, data_dir), lambda client: client.call("/private/verify")).json()
    if as_json:
        print(json.dumps(report))
    else:
        for each in report["differences"]:
            print("{stream}: {where}: {difference}".format(**each))
        if report["busy_streams"]:
            print(
                "{busy_streams} streams kept changing or are being refolded, so were not checked in full".format(
                    **report
                )
            )
        if report["different_streams"]:
            print("`phaseline rebuild` remakes all of this from the stored events")
        print(
            "{events} events, {transitions} transitions and {entities} entities in {streams} streams:"
            " {different_streams} streams differ".format(**report)
        )
    raise typer.Exit(1 if report["different_streams"] else 0)
