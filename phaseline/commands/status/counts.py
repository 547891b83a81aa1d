"""Count a kind's entities by state. A list's own totals include the retired, which `status` leaves out."""

from collections import Counter
from collections.abc import Mapping

from phaseline.commands.shared.fetcher import Fetcher, Item
from schemas.keys import lifecycle_name


async def less_retired(fetcher: Fetcher, kind: str, filters: Item, totals: Mapping[str, int]) -> Mapping[str, int]:
    """A list's totals by state, without the open entities that are retired."""
    lifecycle = (await fetcher.catalog()).kinds[kind][0].name
    retirements = await fetcher.items("retirements", state="retired")
    if not any(lifecycle_name(each["entity"]) == lifecycle for each in retirements):
        return totals
    listed = await fetcher.items("entities", kind=kind, closed="false", **filters)
    return Counter(totals) - Counter(each["state"] for each in listed if each["retired"])


async def open_counts(fetcher: Fetcher, kind: str) -> Mapping[str, int]:
    page = await fetcher.page("entities", {"kind": kind, "closed": False, "total": True, "limit": 1})
    return await less_retired(fetcher, kind, {}, page["totals"])
