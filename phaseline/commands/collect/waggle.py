"""`phaseline collect waggle`"""

import re
import time
from functools import partial
from typing import Annotated

import typer

from ingest.sources.waggle.client import QUERY_ROUTE, STREAM_ROUTE
from ingest.sources.waggle.collector import Scope, collect
from phaseline.commands.collect.arguments import check_interval, service_url
from phaseline.commands.collect.running import PositionDir, ToKafka, ToUrl, collector_settings, run_collector
from phaseline.commands.shared.options import Prefix
from schemas.errors import WrongCall
from schemas.times import SECOND, YEAR_2000, parse_query_time


def _time(flag: str, text: str, now: int) -> int:
    try:
        moment = parse_query_time(f"{text}T00:00:00Z" if re.fullmatch(r"\d{4}-\d\d-\d\d", text) else text, now)
    except ValueError as error:
        raise WrongCall(f"{flag}: {error}; a date or an age such as -6h also works") from None
    if moment < YEAR_2000:
        raise WrongCall(f"{flag} is before 2000; write a date, an RFC 3339 time or an age such as -6h")
    return moment


def waggle(
    api: Annotated[str, typer.Argument(metavar="URL", help="The data API, such as https://data.sagecontinuum.org.")],
    since: Annotated[str, typer.Option(help="A date, an RFC 3339 time, or an age such as -6h.")] = "-1h",
    until: Annotated[str | None, typer.Option(help="Stop just before this time.", show_default="never")] = None,
    vsn: Annotated[list[str] | None, typer.Option(help="A node. Give it once for each.", show_default="all")] = None,
    once: Annotated[bool, typer.Option("--once", help="Stop on reaching the present.")] = False,
    interval: Annotated[float, typer.Option(help="Seconds between queries when following.")] = 30,
    overlap: Annotated[int, typer.Option(min=0, help="Minutes to read again, for nodes that upload late.")] = 60,
    url: ToUrl = None,
    kafka: ToKafka = None,
    topic_prefix: Prefix = None,
    data_dir: PositionDir = None,
) -> None:
    """Read Waggle's plugin runs from the Sage data API, and follow them."""
    check_interval(interval)
    root = service_url(api, f"/api/v1|{QUERY_ROUTE}|{STREAM_ROUTE}", "https://data.sagecontinuum.org")
    now = time.time_ns()
    start, end = _time("--since", since, now), None if until is None else _time("--until", until, now)
    if start > now:
        raise WrongCall("--since is in the future")
    if end is not None and end <= start:
        raise WrongCall(f"--until must be after --since, which is {since}")
    vsns = sorted({name.upper() for name in vsn or ()})
    if not all(re.fullmatch(r"[A-Z0-9_-]{1,64}", name) for name in vsns):
        raise WrongCall("--vsn takes one node, such as W023; give it once for each")
    settings = collector_settings(url, kafka, topic_prefix, data_dir)
    scope = Scope(start, end, vsns, once, interval, overlap * 60 * SECOND)
    identity = ["waggle", str(root.copy_with(userinfo=b"")), since, until, vsns]
    run_collector(settings, identity, partial(collect, root, scope))
