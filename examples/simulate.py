"""Write the simulated samples of the three declared lifecycles. The seed is fixed, so they come out the same."""

import csv
import json
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random
from typing import Any

HERE = Path(__file__).parent
START = datetime(2026, 1, 5, 8, tzinfo=UTC)


def stamp(seconds: float) -> str:
    return (START + timedelta(seconds=int(seconds))).strftime("%Y-%m-%dT%H:%M:%SZ")


def orders(random: Random) -> Iterator[list[str]]:
    """Three weeks of a shop. Some orders are cancelled or come back, and three are forgotten on the way."""
    hours_before = {"paid": 0.5, "packed": 8, "shipped": 5, "delivered": 40, "returned": 90, "cancelled": 3}
    for number in range(60):
        path = ["placed", "paid", "packed", "shipped", "delivered"]
        if number in (11, 23, 37):
            path = path[: 2 if number == 23 else 3]
        elif (chance := random.random()) < 0.1:
            path = [*path[: random.randint(1, 2)], "cancelled"]
        elif chance < 0.2:
            path.append("returned")
        hour, warehouse = number * 8.3, random.choice(["north", "south"])
        for state in path:
            hour += hours_before.get(state, 1) * random.lognormvariate(0, 0.4)
            if hour < 21 * 24:
                yield [str(1001 + number), state, stamp(hour * 3600), warehouse]


def jobs(random: Random) -> Iterator[dict[str, Any]]:
    """The deliveries of GitHub's `workflow_job` webhook, with only some of their keys."""
    endings = {3: "failure", 6: "skipped", 8: "cancelled", 10: "timed_out", 13: "failure"}
    for number in range(16):
        name, created = ("test", "lint", "test", "deploy")[number % 4], number * 400
        started = created + random.randint(3, 90) + 600 * (name == "deploy")
        conclusion, ended = endings.get(number, "success"), started + random.randint(40, 600)
        job = {"id": 9001 + number, "run_id": 501 + number // 4, "workflow_name": "CI", "name": name}
        job |= {"head_branch": "main", "created_at": stamp(created), "started_at": stamp(created)}
        job |= {"completed_at": None, "conclusion": None, "runner_name": None}
        running = {"started_at": stamp(started), "runner_name": f"runner-{number % 3}"}
        steps: list[tuple[str, dict[str, Any]]] = [("queued", {})]
        if name == "deploy":  # It needs an approval, and is then queued again with the same times.
            steps += [("waiting", {}), ("queued", {})]
        steps += [("in_progress", running), ("completed", {**running, "completed_at": stamp(ended)})]
        if conclusion == "skipped":  # A job that never ran may be dated as ending before it began.
            steps = [("queued", {}), ("completed", {"completed_at": stamp(created - 1)})]
        for action, facts in steps[: 1 if number == 9 else None]:  # No runner ever takes this one.
            told = {**job, "status": action, **facts, "conclusion": conclusion if action == "completed" else None}
            yield {"action": action, "workflow_job": told, "repository": {"full_name": "example/shop"}}


def tills() -> Iterator[dict[str, Any]]:
    """Ten minutes of three stores. One loses a till, one loses three of four, and one falls silent."""
    faults = {("harbour", 2): 200, ("airport", 1): 240, ("airport", 3): 300, ("airport", 4): 420}
    for store in ("harbour", "airport", "station"):
        for till in range(1, 5):
            yield {"time": stamp(till), "type": "online", "store": store, "till": till}
            if second := faults.get((store, till)):
                yield {"time": stamp(second), "type": "offline", "store": store, "till": till, "reason": "no network"}
        for minute in range(4 if store == "station" else 11):
            yield {"time": stamp(minute * 60), "type": "Heartbeat", "store": store, "ttl": 180}


def write_lines(path: str, records: list[dict[str, Any]]) -> None:
    (HERE / path).write_text("".join(json.dumps(record) + "\n" for record in records))


if __name__ == "__main__":
    with (HERE / "orders/orders.csv").open("w") as file:
        rows = sorted(orders(Random(1)), key=lambda row: row[2])
        csv.writer(file, lineterminator="\n").writerows([["Order ID", "Activity", "Timestamp", "Warehouse"], *rows])
    write_lines("github-actions/deliveries.jsonl", list(jobs(Random(1))))
    write_lines("devices/tills.jsonl", sorted(tills(), key=lambda record: record["time"]))
