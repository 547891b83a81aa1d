"""The API server's audit log. Only an answer says what was stored, so the objects of requests are never read."""

import re
from typing import Any
from urllib.parse import parse_qs

from ingest.files.wrappers import Lacking, lists
from ingest.json_values import Json, at

_RESOURCES = ("pods", "events")
_WRITES = ("create", "update", "patch", "delete", "deletecollection")
_NO_OBJECTS = (
    "the audit log holds no Pods, since its level is below RequestResponse;"
    " set `level: RequestResponse` for `pods` and `pods/status` in the audit policy"
)


def is_entry(value: Json) -> bool:
    return "auditID" in value or str(value.get("apiVersion")).startswith("audit.k8s.io/")


def lists_objects(start: Json) -> bool:
    """Whether the entry that starts so answers with a list that stands by itself, and so can be read item by item."""
    return is_entry(start) and start.get("verb") == "list" and at(start, "objectRef", "resource") in _RESOURCES


def _option(entry: Json, name: str) -> Any:
    """Read an option of the request, which may be in its query or, for a deletion, in its body."""
    in_body = at(entry, "requestObject", name)
    in_query = parse_qs(str(entry.get("requestURI")).partition("?")[2]).get(name, [None])[0]
    return in_query if in_body is None else in_body


def _is_gone(pod: Json, entry: Json) -> bool:
    """Whether this write removed the pod. Otherwise a kubelet or a finalizer's owner does that with a later one."""
    if at(pod, "metadata", "finalizers"):
        return False
    if entry["verb"] == "deletecollection":  # Its answer shows the pods as they were before.
        asked = _option(entry, "gracePeriodSeconds")
        grace = at(pod, "spec", "terminationGracePeriodSeconds") if asked is None else asked
        has_ended = at(pod, "status", "phase") in ("Succeeded", "Failed")
        return grace in (0, "0") or has_ended or not at(pod, "spec", "nodeName")
    if at(pod, "metadata", "deletionTimestamp"):
        return not at(pod, "metadata", "deletionGracePeriodSeconds")
    return bool(entry["verb"] == "delete")


def _after_write(found: Json, entry: Json) -> Json:
    """Give an object as a watch would have shown it."""
    if found["kind"] != "Pod" or not isinstance(metadata := found.get("metadata"), dict) or not _is_gone(found, entry):
        return found
    if not metadata.get("deletionTimestamp"):
        asked = re.sub(r"\.\d+", "", str(entry.get("requestReceivedTimestamp")))  # Objects hold whole seconds.
        metadata = {**metadata, "deletionTimestamp": asked, "deletionGracePeriodSeconds": 0}
    return {"type": "DELETED", "object": {**found, "metadata": metadata}}


def objects(entry: Json) -> list[Any]:
    """Give the Pods and Events that an entry shows to have existed. Raises Lacking."""
    code, answer = at(entry, "responseStatus", "code"), entry.get("responseObject")
    resource = at(entry, "objectRef", "resource")
    was_refused = isinstance(code, int) and code >= 300
    if was_refused or _option(entry, "dryRun") or resource not in (None, *_RESOURCES):
        return []
    if not isinstance(answer, dict):
        if resource == "pods" and entry.get("level") in ("Metadata", "Request"):
            raise Lacking(_NO_OBJECTS)
        return []
    found = lists.items(answer) if lists.is_list(answer) else [answer]
    found = [each for each in found if at(each, "kind") in ("Pod", "Event")]
    return [_after_write(each, entry) for each in found] if entry.get("verb") in _WRITES else found
