"""What `status` shows of Kubernetes workloads and nodes."""

from collections.abc import Collection

from phaseline.commands.shared.fetcher import Fetcher, Item
from phaseline.commands.status.counts import open_counts

_NOTABLE = {"workloads": "stalled,degraded,progressing", "nodes": "unreachable,not_ready,cordoned"}  # by route


async def open_totals(fetcher: Fetcher) -> list[Item]:
    """For each of the two kinds that has any, how many are open in each state."""
    counts = {"workloads": await open_counts(fetcher, "workload"), "nodes": await open_counts(fetcher, "node")}
    return [{"section": route, "totals": totals} for route, totals in counts.items() if totals]


async def notable(fetcher: Fetcher, routes: Collection[str], findings: list[Item]) -> dict[str, list[Item]]:
    """By route, those that are not as usual, the worst first. It leaves out what a finding already stands for."""
    found = {route: await fetcher.items(route, state=_NOTABLE[route]) if route in routes else [] for route in _NOTABLE}
    effects = await fetcher.items("causes", kind="workload") if found["workloads"] else []
    told = {each["id"] for each in findings} | {each["id"] for each in effects if each["caused_by"]["message"]}
    return {
        route: sorted(
            (each for each in items if each["id"] not in told and not each["retired"]),
            key=lambda each: (_NOTABLE[route].index(each["state"]), each["since"]),
        )
        for route, items in found.items()
    }


async def causes_of(fetcher: Fetcher, workloads: list[Item]) -> set[str]:
    """The keys of the findings that explain these workloads' trouble."""
    ids = {each["id"] for each in workloads}
    effects = await fetcher.items("causes", kind="workload") if ids else []
    return {each["caused_by"]["key"] for each in effects if each["id"] in ids}


async def pods_of(fetcher: Fetcher, entity: Item) -> list[Item]:
    """The open pods of an open workload or node, those that are not ready first."""
    if entity["closed"] or entity["kind"] not in ("workload", "node"):
        return []
    if entity["kind"] == "node":
        names = {"node": entity["name"]}
    else:
        field = "owner" if entity["controller"] == "Job" else "workload"
        names = {"namespace": entity["namespace"], field: f"{entity['controller']}/{entity['name']}"}
    pods = await fetcher.items("pods", closed="false", cluster=entity["cluster"], **names)
    return sorted(pods, key=lambda each: (each["detail"]["ready"], each["name"]))


def workload_notes(item: Item, stay: str) -> list[str]:
    detail = item["detail"]
    headline = f"{item['controller']} {item['cluster']}/{item['namespace']}/{item['name']}: {stay}"
    if item["controller"] == "CronJob":
        success, failures = detail["last_success"], detail["consecutive_failures"]
        facts = [f"last success {success[:19]}Z" if success else "no success seen", f"{failures} failed since"]
    elif item["controller"] == "Job":
        facts = []
    else:
        facts = [f"{detail['available']} of {detail['desired']} available", f"{detail['updated']} updated"]
    return [headline, ", ".join([*facts, *detail["images"].values()])]


def node_notes(item: Item, stay: str) -> list[str]:
    return [f"{item['cluster']}/{item['name']}: {stay}"]
