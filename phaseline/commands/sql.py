"""`phaseline sql`."""

import sys

from phaseline.client import with_client
from phaseline.commands.options import IdleDataDir, Json, Url, client_settings


def sql(query: str, url: Url = None, data_dir: IdleDataDir = None, as_json: Json = False) -> None:
    """Query the views events, transitions, entities and dead_letters. --json prints JSON Lines."""
    request = {"query": query, "format": "JSONEachRow" if as_json else "PrettyCompact"}
    response = with_client(client_settings(url, data_dir), lambda client: client.call("/private/sql", json=request))
    sys.stdout.buffer.write(response.content)
