"""The API server's audit log. An answer shows what was stored, and `audit_replay` applies the writes without one."""

import re
from contextlib import suppress
from typing import Any, Literal, NamedTuple
from urllib.parse import parse_qs

from ingest.files.wrappers import Lacking, lists
from ingest.json_values import Json, at
from ingest.sources.kubernetes.resources import EVENTS, NODES, PODS, WORKLOADS
from ingest.sources.kubernetes.translate.kinds import GROUPS
from schemas.times import parse_time

SET_THE_LEVEL = "set `level: RequestResponse` for `pods` and `pods/*` in the audit policy"
_KINDS = {f"{each.name}s": each.kind for each in (PODS, EVENTS, NODES, *WORKLOADS)}
_USUAL_GRACE = 30
_WRITES = ("create", "update", "patch", "delete", "deletecollection")
NO_OBJECTS = f"no answer in the audit log holds a Pod; {SET_THE_LEVEL}"


class Step(NamedTuple):
    """What an entry says of one object: its whole form, or a change to it."""

    cluster: Any
    kind: Any
    namespace: Any
    name: Any
    time: int
    action: Literal["answer", "status", "binding", "removal"]
    body: Any  # the object, a status patch, a binding's node, or a removal's grace (Pods) or uid (other kinds)
    asked: str  # when the request arrived, in whole seconds, as objects hold times


def is_entry(value: Json) -> bool:
    return "auditID" in value or str(value.get("apiVersion")).startswith("audit.k8s.io/")


def _kind(entry: Json) -> str | None:
    is_built_in = (at(entry, "objectRef", "apiGroup") or "") in GROUPS
    return _KINDS.get(str(at(entry, "objectRef", "resource"))) if is_built_in else None


def lists_objects(start: Json) -> bool:
    """Whether the entry that starts so answers with a list that stands by itself, and so can be read item by item."""
    return is_entry(start) and start.get("verb") == "list" and bool(_kind(start))


def _option(entry: Json, name: str) -> Any:
    """Read an option of the request, which may be in its query or, for a deletion or an eviction, in its body."""
    in_body = at(at(entry, "requestObject", "deleteOptions") or entry.get("requestObject"), name)
    in_query = parse_qs(str(entry.get("requestURI")).partition("?")[2]).get(name, [None])[0]
    return in_query if in_body is None else in_body


def _asked(entry: Json) -> str:
    return re.sub(r"\.\d+", "", str(entry.get("requestReceivedTimestamp") or entry.get("stageTimestamp")))


def grace_of(form: Json, asked: Any) -> Any:
    """The seconds that a deletion gives a pod's kubelet to stop it. Other kinds get none."""
    if form.get("kind") != "Pod":
        return 0
    own = at(form, "spec", "terminationGracePeriodSeconds")
    has_ended = at(form, "status", "phase") in ("Succeeded", "Failed")
    has_node = at(form, "spec", "nodeName") or at(form, "status", "startTime")
    return next(each for each in (asked, own, _USUAL_GRACE) if each is not None) if has_node and not has_ended else 0


def _is_gone(form: Json, entry: Json) -> bool:
    """Whether this write removed the object. Otherwise a kubelet or a finalizer's owner does that with a later one."""
    if at(form, "metadata", "finalizers"):
        return False
    if entry["verb"] == "deletecollection":  # Its answer shows the pods as they were before.
        return grace_of(form, _option(entry, "gracePeriodSeconds")) in (0, "0")
    if at(form, "metadata", "deletionTimestamp"):
        return not at(form, "metadata", "deletionGracePeriodSeconds")
    return bool(entry["verb"] == "delete")


def deleted(form: Json, asked: str) -> Json:
    """Give an object's removal as a watch would have shown it."""
    metadata = form["metadata"]
    if not metadata.get("deletionTimestamp"):
        metadata = {**metadata, "deletionTimestamp": asked, "deletionGracePeriodSeconds": 0}
    return {"type": "DELETED", "object": {**form, "metadata": metadata}}


def _step(entry: Json, kind: Any, names: Any, action: Any, body: Any) -> Step:
    time = 0  # Entries with no time keep the file's order.
    with suppress(ValueError):
        time = parse_time(str(entry.get("stageTimestamp") or entry.get("requestReceivedTimestamp")))
    return Step(
        entry.get("clusterName"), kind, at(names, "namespace"), at(names, "name"), time, action, body, _asked(entry)
    )


def _of_answer(entry: Json, found: Json) -> list[Any]:
    has_state = found["kind"] != "Event" and isinstance(found.get("metadata"), dict)
    is_gone = has_state and entry.get("verb") in _WRITES and _is_gone(found, entry)
    shown = deleted(found, _asked(entry)) if is_gone else found
    is_step = has_state and entry.get("verb") != "list"
    steps = [_step(entry, found["kind"], found["metadata"], "answer", shown)] if is_step else []
    return [{"clusterName": entry.get("clusterName"), **shown}, *steps]


def _of_request(entry: Json, kind: str) -> list[Step]:
    """The change to an object that a granted request made, if it is one that bears on the object's state."""
    names, verb, request = entry["objectRef"], entry.get("verb"), entry.get("requestObject")
    match verb, names.get("subresource"):
        case "patch", "status":
            return [_step(entry, kind, names, "status", request)]
        case "update", "status":
            whole = {**request, "$patch": "replace"} if isinstance(request, dict) else None
            return [_step(entry, kind, names, "status", whole)]
        case "create", "binding":
            return [_step(entry, kind, names, "binding", at(request, "target", "name"))]
        case "delete", None if kind != "Pod":  # The answer to most of these is a Status, which has only the names.
            return [_step(entry, kind, names, "removal", at(entry, "responseObject", "details", "uid"))]
        case ("create", "eviction") | ("delete", None):
            return [_step(entry, kind, names, "removal", _option(entry, "gracePeriodSeconds"))]
    return []


def _sent_whole(entry: Json, kind: str) -> Json | None:
    """A controller writes a status by sending the whole object, with the version that this write replaces."""
    request = entry.get("requestObject")
    version = str(at(request, "metadata", "resourceVersion"))
    is_status = entry.get("verb") == "update" and at(entry, "objectRef", "subresource") == "status"
    if kind == "Pod" or not is_status or not version.isdecimal() or len(version) > 20:
        return None
    written = {"resourceVersion": str(int(version) + 1), "managedFields": [{"time": _asked(entry)}]}
    return {**entry["requestObject"], "kind": kind, "metadata": entry["requestObject"]["metadata"] | written}


def objects(entry: Json) -> list[Any]:
    """Give the objects that an entry shows to have existed, with a Step for each but Events. May give Lacking."""
    code, answer, kind = at(entry, "responseStatus", "code"), entry.get("responseObject"), _kind(entry)
    was_refused = isinstance(code, int) and code >= 300
    if was_refused or _option(entry, "dryRun") or (at(entry, "objectRef", "resource") and not kind):
        return []
    found: list[Any] = lists.items(answer) if isinstance(answer, dict) and lists.is_list(answer) else [answer]
    found = [{"kind": kind, **each} for each in found if at(each, "metadata")]
    if found := [each for each in found if each["kind"] in _KINDS.values()]:
        return [record for each in found for record in _of_answer(entry, each)]
    if not kind or kind == "Event":
        return []
    if code and (whole := _sent_whole(entry, kind)):
        return _of_answer(entry, whole)
    if code and (steps := _of_request(entry, kind)):  # An earlier stage has no code.
        return steps
    return [Lacking(NO_OBJECTS)] if kind == "Pod" and entry.get("level") in ("Metadata", "Request") else []
