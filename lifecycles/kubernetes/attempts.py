"""A container's restarts and exits, added up over snapshots that each show at most two attempts."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from lifecycles.engine.model import clipped
from lifecycles.kubernetes.snapshot import LOST, Version, is_asked_to_stop, is_failure, moment, version_of
from schemas.records.kubernetes import Container, KubernetesRecord
from schemas.times import format_time

BACK_OFF = "CrashLoopBackOff"
NOT_ITS_OWN = (LOST, "Unknown")  # the reasons of a container that was found gone, as after a reboot
_COUNTED_EXITS = 16
_KEPT_EXITS = 8
_WEIGHTS = {LOST: -2, "Unknown": -1, "OOMKilled": 1}  # how much a reason tells, beside any other


class Exit(Struct, frozen=True, array_like=True, gc=False):
    identity: str
    seen: Version  # the first snapshot that showed it
    attempt: int  # how many restarts came before it
    reason: str
    exit_code: int
    started: int  # this and the next are 0 if they are not known
    finished: int
    backed_off: bool = False  # the kubelet was seen to put off the next attempt
    unasked: bool = False  # by that snapshot, nobody had asked the pod to stop

    @property
    def failed(self) -> bool:
        return is_failure(self.exit_code, self.reason)

    def show(self) -> dict[str, Any]:
        return {"reason": self.reason, "exit_code": self.exit_code, "finished": shown_time(self.finished)}


class ContainerFacts(Struct, frozen=True, array_like=True, gc=False):
    role: str = "app"
    image: str = ""
    restarts: int = 0
    exits: int = 0
    oom_kills: int = 0
    counted: tuple[str, ...] = ()  # the newest exits, so that one seen as `current` and as `last` counts once
    recent: tuple[Exit, ...] = ()  # oldest first
    awaiting_restart: bool = False  # the newest attempt has ended, and `restarts` does not count it yet
    # The newest snapshot that showed it running or with a real exit, and what it showed. Later ones may have lost it.
    told: Version | None = None
    is_down: bool = False
    running_since: int = 0
    ran_when_asked: bool = False  # a snapshot showed it running after the pod was asked to stop

    @property
    def last_exit(self) -> Exit | None:
        return max(reversed(self.recent), key=lambda each: each.reason != LOST, default=None)

    @property
    def final_exit(self) -> Exit | None:
        """The last exit, unless an attempt has followed it."""
        return self.last_exit if self.is_down else None

    def show(self, name: str) -> dict[str, Any]:
        last = self.last_exit
        return {
            "name": name,
            "role": self.role,
            "image": self.image,
            "restarts": self.restarts,
            "oom_kills": self.oom_kills,
            "unseen_attempts": max(0, self.restarts + self.awaiting_restart - self.exits),
            "running_since": shown_time(0 if self.awaiting_restart else self.running_since),
            "last_exit": last and last.show(),
            # Without a restart, they would only repeat the last exit.
            "recent_exits": [
                {
                    **each.show(),
                    "attempt": each.attempt,
                    "started": shown_time(each.started),
                    "backed_off": each.backed_off,
                }
                for each in self.recent
                if self.restarts or each.backed_off
            ],
        }


def shown_time(time: int) -> str | None:
    return format_time(time) if time else None


def _exits_in(container: Container, version: Version, is_asked: bool) -> Iterator[Exit]:
    now, restarts = container.current, container.restart_count
    waits = now is None or now.state == "waiting"
    for each, attempt in ((container.last, restarts if waits else max(0, restarts - 1)), (now, restarts)):
        if each and each.state == "terminated":
            # A lost container has no id, and may have no times.
            identity = each.id[-16:] or f"{each.started} {each.finished or attempt}"
            times = moment(each.started), moment(each.finished)
            backed_off = now is not None and now.reason == BACK_OFF
            yield Exit(identity, version, attempt, each.reason, each.exit_code, *times, backed_off, not is_asked)


def _merged(known: Exit, other: Exit) -> Exit:
    """Of two reports of one exit the more telling stands, and then the first."""
    best = min(known, other, key=lambda each: (-_WEIGHTS.get(each.reason, 0), each.seen))
    first = min(known, other, key=lambda each: (each.seen, not each.unasked))
    return replace(best, seen=first.seen, unasked=first.unasked, backed_off=known.backed_off or other.backed_off)


def _with_exit(known: ContainerFacts, latest: Exit) -> ContainerFacts:
    same = next((each for each in known.recent if each.identity == latest.identity), None)
    if same:
        latest = _merged(same, latest)
    elif latest.identity in known.counted:
        return known
    else:
        known = replace(known, exits=known.exits + 1, counted=(*known.counted, latest.identity)[-_COUNTED_EXITS:])
    # Exit code 137 alone does not prove an OOM kill, so only the reason counts.
    is_new_oom_kill = latest.reason == "OOMKilled" and not (same and same.reason == "OOMKilled")
    recent = [*(each for each in known.recent if each is not same), latest]
    recent.sort(key=lambda each: (each.seen, each.attempt, each.finished))
    return replace(known, oom_kills=known.oom_kills + is_new_oom_kill, recent=tuple(recent[-_KEPT_EXITS:]))


def with_snapshot(
    known: ContainerFacts, container: Container, pod: KubernetesRecord, is_newest: bool
) -> ContainerFacts:
    version, is_asked = version_of(pod), is_asked_to_stop(pod)
    for each in _exits_in(container, version, is_asked):
        known = _with_exit(known, each)
    now = container.current
    newest = container.last if now and now.state == "waiting" else now
    is_running, is_down = (newest is not None and newest.state == state for state in ("running", "terminated"))
    if newest and newest.reason != LOST and (known.told is None or version >= known.told):
        since = (moment(newest.started) or pod.time) if is_running else 0
        known = replace(known, told=version, is_down=is_down, running_since=since)
    return replace(
        known,
        role=container.role,
        image=clipped(container.image) if is_newest else known.image,
        restarts=max(known.restarts, container.restart_count),
        awaiting_restart=is_down if is_newest and now else known.awaiting_restart,
        ran_when_asked=known.ran_when_asked or (is_running and is_asked),
    )
