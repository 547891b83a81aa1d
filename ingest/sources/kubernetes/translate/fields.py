"""Read the parts that all kinds of Kubernetes object share."""

import re
import time
from collections.abc import Iterable
from typing import Any

from ingest.json_values import Json
from schemas.errors import BadRecord
from schemas.masking import MASK
from schemas.times import HOUR, SECOND, format_time, parse_time, time_in

# Where the kubelet and container runtimes quote a probe, a hook or an entrypoint. A long message may be cut short.
_COMMANDS = [
    re.compile(rf"({before})(?:.*(?={after})|.*)", re.DOTALL)
    for before, after in (
        (r"hook \(\[", r"\]\) for Container"),
        ("command '", "' exited with"),
        ('command "', '" timed out'),
        (r'exec: \\*"', r": [^:]*not found|: no such file|: permission denied"),
    )
]
# Where the API server refuses a pod template, and quotes a part of it or prints the difference between two.
_TEMPLATES = re.compile(
    r"(\.(?:env|command|args|annotations)\b\S*: \w+ value: |pod updates may not change fields).*", re.DOTALL
)


def field(value: Any, path: str) -> Any:
    """Follow a dotted path, on which any field may be absent or null."""
    for key in path.split("."):
        value = (value or {}).get(key)
    return value


def first(value: Json, *paths: str) -> Any:
    return next(filter(None, (field(value, path) for path in paths)), None)


def time_at(value: Json, path: str) -> str | None:
    """Read a time into one spelling. Kubernetes writes the epoch for a time that it does not have."""
    nanoseconds = time_in(path, text) if (text := field(value, path)) else 0
    return format_time(nanoseconds) if nanoseconds > 0 else None


def first_time(value: Json, *paths: str) -> str | None:
    return next(filter(None, (time_at(value, path) for path in paths)), None)


def without_commands(message: str | None) -> str | None:
    for command in _COMMANDS:
        message = message and command.sub(rf"\1{MASK}", message, count=1)
    return message


def present(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def without_templates(message: str | None) -> str | None:
    return message and _TEMPLATES.sub(rf"\1 {MASK}", without_commands(message) or "", count=1)


def seconds_at(value: Json, path: str) -> float:
    seconds = field(value, path) or 0
    if not isinstance(seconds, int | float):  # Python would repeat text or a list a billion times.
        raise BadRecord(f"`{path}` is not a number")
    return seconds


def latest(times: Iterable[str | None], created: str) -> str:
    """One node's wrong clock must not get this and every later snapshot refused, so a time far ahead is left out."""
    limit = time.time_ns() + HOUR // 2
    return max((each for each in set(times) if each and parse_time(each) < limit), default=created)


def controller_of(value: Json) -> Json:
    """The reference to its controller, or else to its first owner."""
    owners = value.get("ownerReferences") or ()
    return min(owners, key=lambda owner: not owner.get("controller"), default={})


def identity(value: Json, kind: str) -> Json:
    """The fields that every snapshot has from its object's metadata."""
    metadata = value.get("metadata") or {}
    created = time_at(metadata, "creationTimestamp")
    if not metadata.get("uid") or not created:
        raise BadRecord(
            f"the {kind} has no `metadata.uid` or `creationTimestamp`; a manifest is not a {kind} from a cluster"
        )
    version = str(metadata.get("resourceVersion") or 0)
    if not version.isdecimal() or len(version) > 20:
        raise BadRecord("`metadata.resourceVersion` is not a whole number")
    gone_by, grace = time_at(metadata, "deletionTimestamp"), seconds_at(value, "metadata.deletionGracePeriodSeconds")
    owner = controller_of(metadata)
    return {
        "sequence": int(version),
        "uid": metadata["uid"],
        "namespace": metadata.get("namespace"),
        "name": metadata.get("name"),
        "labels": {str(name): str(text) for name, text in (metadata.get("labels") or {}).items()},
        "owner": f"{owner.get('kind')}/{owner.get('name')}" if metadata.get("ownerReferences") else None,
        "created": created,
        "deletion_requested": gone_by and format_time(parse_time(gone_by) - int(grace * SECOND)),
    }
