"""The availability of the entities in a status that have verdicts."""

from collections.abc import Iterable
from contextlib import suppress
from math import floor

from phaseline.client import Client
from phaseline.commands.shared.fetcher import Item
from phaseline.commands.shared.plain_text import span
from phaseline.commands.shared.times import resolved
from schemas.errors import Unavailable, UserError
from schemas.times import SECOND

_MAX_ASKED = 40  # Their ids go in one URL.


async def add_availability(client: Client, sections: Iterable[list[Item]], at: str | None) -> None:
    """Give the first of those that have verdicts their `availability` in the 30 days up to `at`."""
    for items in sections:
        judged = {each["id"]: each for each in items[:_MAX_ASKED] if "live" in each and "ready" in each}
        # The present state matters most while history is down, so the status is shown without this.
        with suppress(Unavailable, UserError):
            asked = {"id": list(judged), **({"to": resolved(at)} if at else {})}
            for row in (await client.page("availability", asked))["items"] if judged else ():
                judged[row["id"]]["availability"] = row


def _percent(share: float) -> str:
    """Rounded down, so that only a perfect record reads 100%."""
    return f"{floor(round(share * 100_000, 6)) / 1000:g}%"


def availability_note(item: Item) -> str:
    """Empty if the entity has none."""
    if not (row := item.get("availability")):
        return ""
    if row["ratio"] is None:
        return "availability in the last 30 days: unknown"
    parts = [f"availability in the last 30 days: {_percent(row['ratio'])}"]
    if outages := row["outages"]:
        longest = span(row["longest_outage_ns"] / SECOND)
        parts.append(f"1 outage of {longest}" if outages == 1 else f"{outages} outages, the longest {longest}")
    if row["unknown_ns"]:
        parts.append(f"unknown for {span(row['unknown_ns'] / SECOND)}")
    if "objective" in row:
        left = row["budget_left"]
        budget = f"{left:.0%} of its budget left" if left > 0 else "its budget spent"
        parts.append(f"objective {row['objective']}%, with {budget}")
    return "; ".join(parts)
