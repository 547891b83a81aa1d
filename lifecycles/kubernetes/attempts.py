"""A container's restarts and exits, added up over snapshots that each show at most two attempts."""

from typing import Any

from msgspec import Struct

from lifecycles.engine.model import clipped
from lifecycles.kubernetes.snapshot import moment
from schemas.records.kubernetes import Attempt, Container

_KEPT_EXITS = 16


class ContainerFacts(Struct, frozen=True, array_like=True, gc=False):
    role: str = "app"
    image: str = ""
    restarts: int = 0
    exits: int = 0
    oom_kills: int = 0
    counted: tuple[str, ...] = ()  # the newest exits, so that one seen as `current` and as `last` counts once
    last_exit: Attempt | None = None
    awaiting_restart: bool = False  # the newest attempt has ended, and `restarts` does not count it yet

    def show(self, name: str) -> dict[str, Any]:
        last = self.last_exit
        return {
            "name": name,
            "role": self.role,
            "image": self.image,
            "restarts": self.restarts,
            "oom_kills": self.oom_kills,
            "unseen_attempts": max(0, self.restarts + self.awaiting_restart - self.exits),
            "last_exit": last
            and {"reason": last.reason, "exit_code": last.exit_code, "finished": last.finished or None},
        }


def with_snapshot(known: ContainerFacts, container: Container, is_newest: bool) -> ContainerFacts:
    exits, oom_kills, counted, last_exit = known.exits, known.oom_kills, known.counted, known.last_exit
    for attempt in (container.last, container.current):
        if attempt is None or attempt.state != "terminated":
            continue
        # A lost container has no id. Exit code 137 alone does not prove an OOM kill, so only the reason counts.
        identity = attempt.id[-16:] or f"{attempt.started} {attempt.finished}"
        if identity not in counted:
            exits, oom_kills = exits + 1, oom_kills + (attempt.reason == "OOMKilled")
            counted = (*counted, identity)[-_KEPT_EXITS:]
            if last_exit is None or moment(attempt.finished) >= moment(last_exit.finished):
                last_exit = attempt
    now = container.current.state if container.current else None
    ended = now == "terminated" or (now == "waiting" and container.last is not None)
    return ContainerFacts(
        container.role,
        clipped(container.image) if is_newest else known.image,
        max(known.restarts, container.restart_count),
        exits,
        oom_kills,
        counted,
        last_exit,
        ended if is_newest and now else known.awaiting_restart,
    )
