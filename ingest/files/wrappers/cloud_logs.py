"""Audit entries as the logging services of AWS, Azure and Google export them."""

from typing import Any

from ingest.files.wrappers import Lacking, audit
from ingest.json_values import Json, at, parse_json

_BATCHES = ("logEvents", "records", "events")  # of a CloudWatch subscription, Azure's Event Hubs, and `aws logs`
_TEXTS = [("message",), ("@message",), ("properties", "log"), ("log_s",), ("log",)]  # where a line holds its text
_SIGNS = ("logStreamName", "ingestionTime", "@timestamp", "resourceId", "ResourceId", "insertId")
_NO_ENTRIES = "the log holds no entries of the API server's audit log; export `kube-apiserver-audit` or `kube-audit`"
# The columns of Azure's AKSAudit table.
_TEXT_COLUMNS = {
    "AuditId": "auditID",
    "Level": "level",
    "RequestUri": "requestURI",
    "Verb": "verb",
    "RequestReceivedTime": "requestReceivedTimestamp",
    "StageReceivedTime": "stageTimestamp",
}
_OBJECT_COLUMNS = ("ObjectRef", "ResponseStatus", "RequestObject", "ResponseObject")


def _text(line: Any) -> Any:
    return next(filter(None, (at(line, *path) for path in _TEXTS)), None)


def _holds_entry(text: Any) -> bool:
    return audit.is_entry(text) if isinstance(text, dict) else str(text).startswith("{") and '"auditID"' in str(text)


def _lines(value: Json) -> list[Any]:
    return next((value[name] for name in _BATCHES if isinstance(value.get(name), list)), [value])


def is_log(value: Json) -> bool:
    """Whether this is a line of such a log, or a batch of lines."""
    return any(
        _holds_entry(_text(line)) or at(line, "protoPayload") or at(line, "AuditId") or _is_other_line(line)
        for line in _lines(value)
    )


def _is_other_line(line: Any) -> bool:
    return bool(_text(line)) and (line.keys() >= {"id", "timestamp"} or any(sign in line for sign in _SIGNS))


def _parsed(value: Any) -> Any:
    return parse_json(value) if isinstance(value, str) and value.startswith("{") else value


def _of_azure(row: Json) -> Json:
    texts = {name: row.get(column) for column, name in _TEXT_COLUMNS.items()}
    return texts | {column[0].lower() + column[1:]: _parsed(row.get(column)) for column in _OBJECT_COLUMNS}


def _of_google(line: Json) -> Json:
    """Google renames an entry's parts. A method is like `io.k8s.core.v1.pods.create`."""
    payload = line["protoPayload"]
    group, *path = str(at(payload, "resourceName")).split("/")  # like `apps/v1/namespaces/shop/deployments/web`
    within = path[2:] if path[1:2] == ["namespaces"] else [None, *path[1:]]
    names = dict(zip(("apiGroup", "namespace", "resource", "name", "subresource"), [group, *within], strict=False))
    method, request, answer = (at(payload, name) for name in ("methodName", "request", "response"))
    return {
        "auditID": line.get("insertId"),
        "clusterName": at(line, "resource", "labels", "cluster_name"),
        "level": "RequestResponse" if answer else "Request",
        "verb": str(method).rpartition(".")[2],
        "requestURI": "?dryRun=All" if at(line, "labels", "command.gke.io/dryRun") else "",
        "objectRef": names,
        "responseStatus": {"code": 400 if at(payload, "status", "code") else 200},  # gRPC's code for success is 0.
        "requestObject": request,
        "responseObject": answer,
        "stageTimestamp": line.get("timestamp"),
    }


def entries(value: Json) -> list[Any]:
    """Give a batch's lines, or a line's audit entry. Raises BadRecord."""
    if (lines := _lines(value)) != [value]:
        return lines
    if value.get("protoPayload"):
        return [_of_google(value)]
    if value.get("AuditId"):
        return [_of_azure(value)]
    if not _holds_entry(_text(value)):
        raise Lacking(_NO_ENTRIES)
    return [_parsed(_text(value))]
